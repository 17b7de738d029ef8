# Builds the shim, for 32-bit programs too where the toolchain allows, and the recorder.
CPU := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
include $(firstword $(wildcard preload/wire/arch/$(CPU).mk) preload/wire/arch/unknown.mk)

# The files of wire/ that both sides link, and those that only one does.
BOTH_WIRE := environment executable listener producer
SHIM_WIRE := $(BOTH_WIRE) connection arch/cpu_$(ARCH)
RECORDER_WIRE := $(BOTH_WIRE) consumer arch/instructions_$(ARCH) arch/stopped_$(ARCH)
SHIM_SOURCES := $(call sources_in,preload/shim schema) $(SHIM_WIRE:%=preload/wire/%.c)
RECORDER_SOURCES := $(call sources_in,preload/recorder) $(RECORDER_WIRE:%=preload/wire/%.c)
RECORDER_LIBS := $(call package_libs,libdw) $(COMMON_LIBS) $(LIBDECODER)

# The shim's functions must neither call each other by their exported names nor be rewritten into
# calls of malloc. Sanitizers and stack probes have no place in it. Packing two fields that were just stored into
# one vector stalls the load.
SHIM_CFLAGS := $(BASE_CFLAGS) -fPIC -fvisibility=hidden -fno-plt -fno-builtin-malloc \
	-fno-builtin-calloc -fno-builtin-free -fasynchronous-unwind-tables -fno-tree-slp-vectorize
SHIM_USER_FLAGS = $(filter-out -fsanitize% -D_FILE_OFFSET_BITS% -D_TIME_BITS% -fPIE -pie,$(1))

# It needs libc alone: any other library would displace one of that name that a plugin brings.
SHIM_LDFLAGS := -shared -static-libgcc -Wl,-soname,libfragtrace.so,-z,now,-z,initfirst,-z,defs,-z,noexecstack

# $(1): object folder, $(2): library, $(3): compiler flag
define shim_rules
programs: $(2)

$(2): $(SHIM_SOURCES:%.c=$(1)/%.o)
	@mkdir -p $$(@D)
	$$(CC) $(3) $$(call SHIM_USER_FLAGS,$$(CFLAGS) $$(LDFLAGS)) $$(SHIM_LDFLAGS) -o $$@ $$^

$(1)/%.o: %.c
	@mkdir -p $$(@D)
	$$(CC) $(3) $$(call SHIM_USER_FLAGS,$$(CPPFLAGS) $$(CFLAGS)) $$(SHIM_CFLAGS) -fno-lto -MMD -MP \
		-c -o $$@ $$<
endef

$(eval $(call shim_rules,$(BUILD)/obj/shim,$(BUILD)/lib/libfragtrace.so,))

SHIM32 ?= $(shell echo 'int main(void) { return 0; }' | \
	$(CC) -m32 -x c -include errno.h - -o /dev/null 2>/dev/null \
	&& echo yes)
ifeq ($(SHIM32),yes)
$(eval $(call shim_rules,$(BUILD)/obj/shim32,$(BUILD)/lib/fragtrace/libfragtrace32.so,-m32))
endif

programs: $(BUILD)/lib/fragtrace/fragtrace-recorder

$(BUILD)/lib/fragtrace/fragtrace-recorder: $(RECORDER_SOURCES:%.c=$(BUILD)/obj/recorder/%.o) $(COMMON)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(RECORDER_LIBS)

$(BUILD)/obj/recorder/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(COMMON_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<
