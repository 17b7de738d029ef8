# `make install`, `uninstall`, `deb`, `portable` and `dist`, and the files under $(BUILD)/share that they need.
# PREFIX and DESTDIR may hold spaces, so they appear in recipes only, and quoted.
PREFIX ?= /usr/local
DEB_DIR ?= $(BUILD)

quote = '$(subst ','\'',$(1))'
# Some shells leave the ~ of PREFIX=~/.local to make.
with_home = $(if $(filter ~/%,$(firstword $(1))),$(subst ~/,$(HOME)/,$(1)),$(1))
TREE = $(call quote,$(call with_home,$(DESTDIR))$(call with_home,$(PREFIX)))

MANUAL := share/man/man1/fragtrace.1
BASH_COMPLETION := share/bash-completion/completions/fragtrace
ZSH_COMPLETION := share/zsh/site-functions/_fragtrace
PKG_CONFIG_FILE := lib/pkgconfig/fragtrace.pc
HEADER := include/fragtrace.h
SHIM32_FILE := lib/fragtrace/libfragtrace32.so
PLUGIN_FOLDER := lib/fragtrace/site-packages
PYTEST_PLUGIN := $(PLUGIN_FOLDER)/fragtrace_pytest.py

PROGRAMS := bin/fragtrace lib/fragtrace/fragtrace-recorder lib/fragtrace/fragtrace-replay
DATA := lib/libfragtrace.so $(if $(filter yes,$(SHIM32)),$(SHIM32_FILE)) $(HEADER) \
	$(PYTEST_PLUGIN) $(PKG_CONFIG_FILE) $(MANUAL) $(BASH_COMPLETION) $(ZSH_COMPLETION)
DOCUMENTS := README.md LICENSE $(sort $(shell find docs -type f))
DOCUMENT_FOLDER := share/doc/fragtrace

.PHONY: install uninstall deb portable dist
all: $(addprefix $(BUILD)/,$(DATA))

# A 32-bit shim left by an earlier version would not match the new recorder.
install: all
	rm -f $(TREE)/$(SHIM32_FILE)
	for file in $(PROGRAMS); do install -D -m 755 $(BUILD)/$$file $(TREE)/$$file || exit; done
	for file in $(DATA); do install -D -m 644 $(BUILD)/$$file $(TREE)/$$file || exit; done
	@for file in $(DOCUMENTS); do \
		install -D -m 644 $$file $(TREE)/$(DOCUMENT_FOLDER)/$$file || exit; done

uninstall:
	for file in $(PROGRAMS) $(sort $(DATA) $(SHIM32_FILE)); do rm -f $(TREE)/$$file || exit; done
	rm -rf $(TREE)/$(DOCUMENT_FOLDER) $(TREE)/$(PLUGIN_FOLDER)
	[ ! -d $(TREE)/lib/fragtrace ] || rmdir --ignore-fail-on-non-empty $(TREE)/lib/fragtrace

deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) -s install DESTDIR=$(BUILD)/deb PREFIX=/usr
	scripts/package/make-deb $(VERSION) $(BUILD)/deb $(call quote,$(DEB_DIR))

portable:
	scripts/package/make-portable $(VERSION) $(BUILD)

dist:
	@[ -e .git ] || { echo "make dist packs the last commit, so it needs a git clone" >&2; exit 1; }
	@git diff --quiet HEAD || echo "make dist: changes that are not committed are left out" >&2
	@mkdir -p $(BUILD)
	git archive --prefix=fragtrace-$(VERSION)/ -o $(BUILD)/fragtrace-$(VERSION).tar.gz HEAD

$(BUILD)/$(HEADER): preload/$(HEADER)
	install -D -m 644 $< $@

$(BUILD)/$(PYTEST_PLUGIN): analyzer/gate/pytest/fragtrace_pytest.py
	install -D -m 644 $< $@

$(BUILD)/$(PKG_CONFIG_FILE): scripts/package/fragtrace.pc.in Makefile
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< >$@

# The manual page and the completions take their commands and options from the tool itself.
FILL := $(BUILD)/obj/package/fill
FILL_OBJECTS := $(patsubst %.c,$(BUILD)/obj/package/%.o,$(notdir $(call sources_in,scripts/package)))

$(FILL): $(FILL_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(call package_libs,glib-2.0 jansson)

$(FILL_OBJECTS): $(BUILD)/obj/package/%.o: scripts/package/%.c
	@mkdir -p $(@D)
	$(CC) $(ANALYZER_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# $(1): the file to make, $(2): its language, $(3): its template
define fill_rule
$(BUILD)/$(1): scripts/package/$(3) $(FILL) $(BUILD)/bin/fragtrace
	@mkdir -p $$(@D)
	$(BUILD)/bin/fragtrace help --json | $(FILL) $(2) $$< >$$@.part && mv $$@.part $$@
endef

$(eval $(call fill_rule,$(MANUAL),roff,fragtrace.1.in))
$(eval $(call fill_rule,$(BASH_COMPLETION),bash,completion.bash))
$(eval $(call fill_rule,$(ZSH_COMPLETION),zsh,completion.zsh))
