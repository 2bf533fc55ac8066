# SPDX-License-Identifier: MIT

KDIR ?= /lib/modules/$(shell uname -r)/build
O ?= build

# Modules must be built by the compiler that built their kernel.
compiler = $(if $(shell grep -sx CONFIG_CC_IS_CLANG=y '$(KDIR)/.config'),$(if $(LLVM),,CC=clang))

.PHONY: help demo test modules clean distclean

help:
	@echo 'make demo              set up whatever is missing, then show the main job'
	@echo 'make test              set up whatever is missing, then run every check and test'
	@echo 'make test ONLY=NAME    run some of them: lint, host, lab or a guest suite such as dim'
	@echo 'make modules KDIR=DIR  build the modules into build/, against a built kernel tree'
	@echo 'make clean             delete build/'
	@echo 'make distclean         also delete the cache that holds the build root and the kernel'

demo:
	@scripts/lab demo

test:
	@tools/testing/run $(ONLY)

# O means the kernel's own object tree to Kbuild, so it must not be passed down.
modules: MAKEOVERRIDES := $(filter-out O=%,$(MAKEOVERRIDES))
modules:
	@test -e '$(KDIR)/rust/libkernel.rmeta' || { \
		echo 'KDIR=$(KDIR) is not a kernel tree that was built with CONFIG_RUST=y' >&2; exit 1; }
	env -u O $(MAKE) $(compiler) -C '$(KDIR)' M='$(CURDIR)' MO='$(abspath $(O))' modules

clean:
	rm -rf build

distclean: clean
	scripts/lab clean
