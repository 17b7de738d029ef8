# Builds the archive that the recorder and the analyzer both link.
COMMON_PACKAGES := glib-2.0 libelf libzstd zlib libxxhash
COMMON_CFLAGS := $(BASE_CFLAGS) -pthread $(call package_cflags,$(COMMON_PACKAGES))
COMMON_LIBS := $(call package_libs,$(COMMON_PACKAGES)) -lm -pthread
COMMON_SOURCES := $(call sources_in,common schema)
COMMON := $(BUILD)/obj/common.a

$(COMMON): $(COMMON_SOURCES:%.c=$(BUILD)/obj/%.o)
	rm -f $@
	$(AR) rcs $@ $^

$(COMMON_SOURCES:%.c=$(BUILD)/obj/%.o): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(COMMON_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<
