# Builds fragtrace under $(BUILD), laid out as it is installed.
VERSION := 0.3.0
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 $(WERROR)
BASE_CFLAGS := -std=c11 -D_GNU_SOURCE -DFRAGTRACE_VERSION='"$(VERSION)"' -I. $(WARNINGS)

# Libraries' headers are system headers, so that warnings and linters speak of this project alone.
package_cflags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1)))
package_libs = $(shell $(PKG_CONFIG) --libs $(1))
sources_in = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))

# `programs` leaves out what is made by running them, and so can be built for another CPU.
.PHONY: all programs clean
all: programs

include common/build.mk preload/build.mk analyzer/build.mk tests/build.mk scripts/install.mk

clean:
	rm -rf $(BUILD)

-include $(patsubst %.o,%.d,$(shell find $(BUILD) -name '*.o' 2>/dev/null))
