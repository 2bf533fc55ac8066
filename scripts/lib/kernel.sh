# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034,SC2154 # These files share their variables.
#
# The kernels. A test kernel is built in the root, from Debian's source package unless $kernel_source
# names a tarball or a tree. Debian's binary kernel is only unpacked, and prepared for Rust modules.

kernel_series=7.3
kernel_flavour=fast
kernel_source=${RHFI_KERNEL_SOURCE-}
# The lines of the user's --kconfig files.
kernel_options=
debs=$cache/debs-$kernel_series

# fetch_kernel source|all COMMAND...: runs the command in the root once the packages are in $debs.
fetch_kernel() {
	local name variables=()
	for name in RHFI_SNAPSHOT RHFI_SNAPSHOT_URI; do
		variables+=(--setenv "$name" "${!name-}")
	done
	mkdir -p "$debs"
	exec {debs_lock}>"$debs/lock"
	flock "$debs_lock"
	"${enter[@]}" "${variables[@]}" /rhfi/src/scripts/fetch-kernel "$(inside "$debs")" "$kernel_series" "$1"
	"${enter[@]}" "${@:2}"
}

fetch_kernel_source() {
	mkdir -p "$source_dir/tree"
	# shellcheck disable=SC2016 # The root's shell expands the arguments.
	fetch_kernel source bash -o pipefail -ec 'dpkg-deb --fsys-tarfile "$0"/linux-source-*.deb |
		tar -xO --wildcards "*/linux-source-*.tar.xz" | tar -xJ --no-same-owner --strip-components=1 -C "$1"' \
		"$(inside "$debs")" "$(inside "$source_dir")/tree"
}

unpack_kernel_tarball() {
	mkdir -p "$source_dir/tree"
	"${enter[@]}" --ro-bind "$kernel_source" /tmp/linux.tar \
		tar -xf /tmp/linux.tar --no-same-owner --strip-components=1 -C "$(inside "$source_dir")/tree"
}

# Brings the user's tree into the root, read-only, and sets $kernel_state to a digest of its files.
borrow_kernel_tree() {
	local version
	kernel_source=$(realpath -- "$kernel_source")
	[[ -e $kernel_source/Kbuild && -d $kernel_source/drivers/infiniband ]] ||
		die "$kernel_source is not a Linux source tree"
	version=$(sed -n 's/^\(VERSION\|PATCHLEVEL\) = //p' "$kernel_source/Makefile" | paste -sd .)
	[[ $version == "$kernel_series" ]] || die "$kernel_source is Linux $version; the lab needs $kernel_series"
	[[ ! -e $kernel_source/.config ]] ||
		die "$kernel_source has been built in place; the lab needs a clean tree, such as a git worktree"
	source_dir=$cache/linux-$(digest <<<"$kernel_source")
	mkdir -p "$source_dir/tree"
	enter+=(--ro-bind "$kernel_source" "$(inside "$source_dir")/tree")
	kernel_state=-$(find "$kernel_source" -name .git -prune -o -type f -printf '%p %s %T@\n' | sort | digest)
}

build_kernel() {
	rm -f "$kernel_dir"/built-????????????
	printf %s "$kernel_options" >"$kernel_dir/fragment"
	"${enter[@]}" --chdir /rhfi/src scripts/build-kernel "$(inside "$source_dir")/tree" \
		"$(inside "$kernel_dir")" "$@" "$(inside "$kernel_dir")/fragment"
}

ensure_kernel_source() {
	if [[ -z $kernel_source ]]; then
		source_dir=$cache/linux-$kernel_series
		step "$source_dir/unpacked" "fetching Linux $kernel_series" fetch_kernel_source
	elif [[ -d $kernel_source ]]; then
		borrow_kernel_tree
	else
		[[ -r $kernel_source ]] || die "cannot read the kernel source $kernel_source"
		source_dir=$cache/linux-$(stat -Lc '%s %Y' "$kernel_source" | digest)
		step "$source_dir/unpacked" "unpacking $kernel_source" unpack_kernel_tarball
	fi
}

ensure_test_kernel() {
	local configs=(scripts/config/kernel-fast) key
	[[ $kernel_flavour == fast ]] || configs+=(scripts/config/kernel-debug)
	ensure_toolchain
	ensure_kernel_source
	scope=all ensure_software
	# Modules must be built by the rustc that built the kernel, so it is one of the inputs.
	key=$({
		echo "${source_dir##*/}"
		(cd "$src" && grep -hE '^(# )?CONFIG_' "${configs[@]}")
		printf %s "$kernel_options"
		cat "$root/usr/bin/rustc"
	} | digest)
	kernel_dir=$cache/kernel-$key
	step "$kernel_dir/built$kernel_state" \
		"building the $kernel_flavour kernel, 10 to 30 minutes on 2 cores the first time" \
		build_kernel "${configs[@]}"
}

# Prints the directory of Debian's kernel.
debian_kernel_dir() {
	echo "$cache/kernel-$({
		echo "$kernel_series ${root_dir##*/}"
		cat "$src"/scripts/{build,prepare}-debian-kernel "$src/tools/rhfi-lab/guest/initramfs"
	} | digest)"
}

ensure_debian_kernel() {
	local script=/rhfi/src/scripts/build-debian-kernel paths
	kernel_dir=$(debian_kernel_dir)
	paths=("$(inside "$debs")" "$(inside "$kernel_dir")")
	step "$kernel_dir/unpacked" "fetching Debian's kernel" fetch_kernel all $script unpack "${paths[@]}"
	ensure_toolchain
	step "$kernel_dir/prepared" "preparing Debian's kernel" "${enter[@]}" $script prepare "${paths[@]}"
}

# Has $enter show a patched hfi1.ko in the place of the kernel's own.
ensure_patched_hfi1() {
	local name stock=("$kernel_dir"/lib/modules/*/kernel/drivers/infiniband/hw/hfi1/hfi1.ko)
	[[ -e ${stock[0]} ]] || die '--psm with the C driver needs a kernel that has hfi1 as a module'
	name=hfi1-$({ echo "$kernel_state" && cat "$src"/scripts/{build-hfi1,patches/hfi1-eager-mmap.patch}; } | digest)
	step "$kernel_dir/$name/built" 'building hfi1 with its patch for PSM2' \
		"${enter[@]}" /rhfi/src/scripts/build-hfi1 "$(inside "$kernel_dir")" "$(inside "$kernel_dir")/$name"
	# The link is for lab-symbols.
	enter+=(--ro-bind "$kernel_dir/$name/hfi1.ko" "$(inside "${stock[0]}")" --symlink "kernel/$name/hfi1.ko" /rhfi/hfi1.ko)
}

# Sets $kernel_dir, which holds the tree to build against in build/ and the stock modules in lib/modules/.
ensure_kernel() {
	kernel_state=
	if [[ $kernel_flavour == debian ]]; then ensure_debian_kernel; else ensure_test_kernel; fi
}
