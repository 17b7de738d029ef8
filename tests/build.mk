# `make fuzz` runs the fuzzers of traces, rings and cores under ASan and UBSan;
# fuzz-NAME runs one. What they find goes under $(BUILD)/fuzz. `make fuzz-replay`
# runs just each one's corpus, and the traces in $(FUZZ_INPUTS).
FUZZ_CC ?= clang
FUZZ_SECONDS ?= 600
FUZZ_FLAGS := -O1 -g -DFRAGTRACE_ASSERTIONS -fsanitize=fuzzer,address,undefined \
	-fno-sanitize-recover=all
FUZZERS := reader rings core
fuzz_objects = $(patsubst %.c,$(BUILD)/fuzz/obj/%.o,$(COMMON_SOURCES) $(1))
# GLib's own allocator would hide errors from ASan, and its warnings are errors here.
FUZZ = G_SLICE=always-malloc G_DEBUG=fatal-warnings $< -artifact_prefix=$(BUILD)/fuzz/ -timeout=20

.PHONY: fuzz fuzz-replay $(FUZZERS:%=fuzz-%) $(FUZZERS:%=fuzz-replay-%)
fuzz: $(FUZZERS:%=fuzz-%)
fuzz-replay: $(FUZZERS:%=fuzz-replay-%)

$(FUZZERS:%=fuzz-%): fuzz-%: $(BUILD)/fuzz/fuzz_%
	@mkdir -p $(BUILD)/fuzz/$*_corpus
	$(FUZZ) -max_total_time=$(FUZZ_SECONDS) -max_len=$(if $(filter core,$*),131072,16384) \
		$(BUILD)/fuzz/$*_corpus tests/fuzz/$*_corpus

$(FUZZERS:%=fuzz-replay-%): fuzz-replay-%: $(BUILD)/fuzz/fuzz_%
	$(FUZZ) tests/fuzz/$*_corpus/* $(if $(filter reader,$*),$(FUZZ_INPUTS))

$(BUILD)/fuzz/fuzz_reader: $(BUILD)/obj/resources.o \
	$(call fuzz_objects,$(call sources_in,analyzer/store analyzer/symbols))
$(BUILD)/fuzz/fuzz_rings $(BUILD)/fuzz/fuzz_core: \
	$(call fuzz_objects,$(filter-out preload/recorder/launch/%,$(RECORDER_SOURCES)))
$(FUZZERS:%=$(BUILD)/fuzz/fuzz_%): $(BUILD)/fuzz/%: $(BUILD)/fuzz/obj/tests/fuzz/%.o
	$(FUZZ_CC) $(FUZZ_FLAGS) -o $@ $^ $(ANALYZER_LIBS) $(LIBDECODER)

$(BUILD)/fuzz/obj/%.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) $(ANALYZER_CFLAGS) $(FUZZ_FLAGS) -MMD -MP -c -o $@ $<

# `make sanitized` copies the built tree to $(BUILD)/sanitized, with a recorder under ASan and UBSan,
# for `BUILD=build/sanitized pytest tests/recorder`. The recorder often has neither standard error nor
# its environment, so it writes its findings to a fixed folder; UBSan traps, for ASan to report.
# Its runtime is static, since it may be started with another allocator preloaded.
SANITIZED := $(BUILD)/sanitized
SANITIZED_CC := gcc -O1 -g -DFRAGTRACE_ASSERTIONS -fsanitize=address,undefined \
	-fsanitize-undefined-trap-on-error -static-libasan
SANITIZED_SOURCES := $(RECORDER_SOURCES) $(COMMON_SOURCES) tests/recorder/sanitizer_options.c

.PHONY: sanitized
sanitized: all $(SANITIZED_SOURCES:%.c=$(SANITIZED)/obj/%.o)
	cp -R $(BUILD)/bin $(BUILD)/lib $(SANITIZED)
	mkdir -p $(SANITIZED)/findings
	$(SANITIZED_CC) -o $(SANITIZED)/lib/fragtrace/fragtrace-recorder $(filter %.o,$^) $(RECORDER_LIBS)

$(SANITIZED)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(SANITIZED_CC) $(COMMON_CFLAGS) -DFINDINGS='"$(abspath $(SANITIZED))/findings"' -MMD -MP -c -o $@ $<

# `make bench` measures every speed and memory target; BENCH="fixed threads" picks sections.
.PHONY: bench
bench: all
	BUILD=$(BUILD) tests/bench/run $(BENCH)

# `make units` builds the C unit tests, against sanitized copies of the code that they test.
UNIT_FLAGS := -O1 -g -DFRAGTRACE_ASSERTIONS -fsanitize=address,undefined -fno-sanitize-recover=all
UNITS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,\
	$(filter-out %/ring_test.c %/order_test.c,$(wildcard tests/unit/*_test.c)))
UNIT_SOURCES := $(COMMON_SOURCES) $(filter preload/wire/% preload/recorder/stop/% %/trim_pace.c,$(RECORDER_SOURCES)) \
	$(patsubst %,analyzer/diagnosis/%.c,moments causes cgroup ranking)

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
