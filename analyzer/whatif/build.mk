# The replayer runs on whichever allocator is preloaded, so it links libc alone and never takes a
# sanitizer, which would bring an allocator of its own.
REPLAYER := $(BUILD)/lib/fragtrace/fragtrace-replay
REPLAYER_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources_in,analyzer/whatif/child))
REPLAYER_CFLAGS := $(filter-out -fsanitize%,$(CFLAGS)) -pthread -fno-builtin

programs: $(REPLAYER)

$(REPLAYER): $(REPLAYER_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(REPLAYER_CFLAGS) $(filter-out -fsanitize%,$(LDFLAGS)) -o $@ $^

$(REPLAYER_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) $(CPPFLAGS) $(REPLAYER_CFLAGS) -MMD -MP -c -o $@ $<
