# `make fuzz` runs the reader's fuzzer under ASan and UBSan, starting from tests/fuzz/corpus.
# What it finds goes under $(BUILD)/fuzz. `make fuzz-replay` runs just the corpus and $(FUZZ_INPUTS).
FUZZ_CC ?= clang
FUZZ_SECONDS ?= 600
FUZZ_FLAGS := -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZ_SOURCES := tests/fuzz/fuzz_reader.c \
	$(call sources_in,common analyzer/store analyzer/symbols)
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.c=$(BUILD)/fuzz/obj/%.o)
# GLib's own allocator would hide errors from ASan, and its warnings are errors here.
FUZZ := G_SLICE=always-malloc G_DEBUG=fatal-warnings $(BUILD)/fuzz/fuzz_reader \
	-artifact_prefix=$(BUILD)/fuzz/ -timeout=20

.PHONY: fuzz fuzz-replay
fuzz: $(BUILD)/fuzz/fuzz_reader
	@mkdir -p $(BUILD)/fuzz/corpus
	$(FUZZ) -max_total_time=$(FUZZ_SECONDS) -max_len=16384 $(BUILD)/fuzz/corpus tests/fuzz/corpus

fuzz-replay: $(BUILD)/fuzz/fuzz_reader
	$(FUZZ) tests/fuzz/corpus/* $(FUZZ_INPUTS)

$(BUILD)/fuzz/fuzz_reader: $(FUZZ_OBJECTS) $(BUILD)/obj/resources.o
	$(FUZZ_CC) $(FUZZ_FLAGS) -o $@ $^ $(ANALYZER_LIBS)

$(FUZZ_OBJECTS): $(BUILD)/fuzz/obj/%.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) $(ANALYZER_CFLAGS) $(FUZZ_FLAGS) -MMD -MP -c -o $@ $<

# `make bench` measures every speed and memory target; BENCH="fixed threads" picks sections.
.PHONY: bench
bench: all
	BUILD=$(BUILD) tests/bench/run $(BENCH)

# `make units` builds the C unit tests, against sanitized copies of common/ and wire/.
UNIT_FLAGS := -O1 -g -DFRAGTRACE_ASSERTIONS -fsanitize=address,undefined -fno-sanitize-recover=all
UNITS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,\
	$(filter-out %/ring_test.c,$(wildcard tests/unit/*_test.c)))
UNIT_SOURCES := $(COMMON_SOURCES) $(filter preload/wire/%,$(RECORDER_SOURCES))

.PHONY: units
units: $(UNITS)

$(UNITS): $(BUILD)/unit/%: $(BUILD)/unit/obj/tests/unit/%.o $(BUILD)/unit/tested.a
	$(CC) $(UNIT_FLAGS) -o $@ $^ $(COMMON_LIBS)

$(BUILD)/unit/tested.a: $(UNIT_SOURCES:%.c=$(BUILD)/unit/obj/%.o)
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/unit/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(COMMON_CFLAGS) $(UNIT_FLAGS) -MMD -MP -c -o $@ $<
