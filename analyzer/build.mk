# Builds $(BUILD)/bin/fragtrace from every C file under analyzer/. The replayer's child is a
# program of its own, with rules in its folder's or its parent's build.mk.
ANALYZER_PACKAGES := jansson sqlite3 libdw
ANALYZER_CFLAGS := $(COMMON_CFLAGS) $(call package_cflags,$(ANALYZER_PACKAGES))
ANALYZER_LIBS := $(call package_libs,$(ANALYZER_PACKAGES)) -liberty $(COMMON_LIBS)
ANALYZER_SOURCES := $(filter-out analyzer/whatif/child/%,$(call sources_in,analyzer))
ANALYZER_OBJECTS := $(ANALYZER_SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/resources.o

RESOURCE_FOLDERS := schema $(shell find schema/views analyzer/query/sql analyzer/web -type d)
RESOURCES := schema/tables.sql $(sort $(wildcard schema/views/*.sql)) \
	$(sort $(shell find analyzer/query/sql analyzer/web -name node_modules -prune -o -type f -print))

programs: $(BUILD)/bin/fragtrace

$(BUILD)/bin/fragtrace: $(ANALYZER_OBJECTS) $(COMMON)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(ANALYZER_LIBS)

$(ANALYZER_SOURCES:%.c=$(BUILD)/obj/%.o): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ANALYZER_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# A folder's time changes when a file is added to it or removed.
$(BUILD)/obj/resources.c: analyzer/embed.sh $(RESOURCE_FOLDERS) $(RESOURCES)
	@mkdir -p $(@D)
	sh analyzer/embed.sh $(RESOURCES) >$@.part && mv $@.part $@

# Link-time optimisation can part top-level assembly from the code that names its labels.
$(BUILD)/obj/resources.o: $(BUILD)/obj/resources.c analyzer/store/resources.h
	$(CC) $(ANALYZER_CFLAGS) $(CPPFLAGS) $(CFLAGS) -fno-lto -c -o $@ $<

include analyzer/whatif/build.mk

# These have the version in them.
$(patsubst %,$(BUILD)/obj/analyzer/%.o,cli/main page/contents store/load store/store): Makefile
