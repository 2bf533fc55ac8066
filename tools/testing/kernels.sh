# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# `make modules` and `make modules_install` for a user's kernel. These run in the build root.

set_up() { cd "$(mktemp -d)" || return; }

# tree RELEASE SED: makes enough of a tree that differs from the lab's.
tree() {
	mkdir -p linux/{include/config,rust}
	echo "$1" >linux/include/config/kernel.release
	sed "$2" /rhfi/kernel/build/.config >linux/.config
	touch linux/rust/libkernel.rmeta
}

test_an_unfit_kernel_is_refused_with_the_reason() {
	refuses 'no .config' make -C /rhfi/src modules KDIR="$PWD"
	tree 7.30.1 ''
	refuses 'is Linux 7.30.1; the modules need 7.3' make -C /rhfi/src modules KDIR="$PWD/linux"
	tree 7.3.0-rc1 /^CONFIG_RUST=/d
	refuses 'lacks Rust' make -C /rhfi/src modules KDIR="$PWD/linux"
}

test_the_modules_are_installed_as_kbuild_does_it() {
	cp -a /rhfi/modules/build objects
	make -C /rhfi/src modules_install KDIR=/rhfi/kernel/build O="$PWD/objects" INSTALL_MOD_PATH="$PWD/root"
	test -s root/lib/modules/*/updates/rhfi.ko -a -s root/lib/modules/*/updates/dimlib.ko
}

test_the_driver_is_built_alone_where_dim_is_built_in() {
	tree 7.3.0 s/^CONFIG_DIMLIB=m/CONFIG_DIMLIB=y/
	shows 'DIM built in' /rhfi/src/scripts/check-kernel linux
	cp -a /rhfi/modules/build objects
	make -C /rhfi/src modules KDIR=/rhfi/kernel/build O="$PWD/objects" CONFIG_DIMLIB=y
	is rhfi.o cat objects/modules.order
}
