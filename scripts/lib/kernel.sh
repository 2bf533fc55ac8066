# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034,SC2154 # These files share their variables.
#
# The test kernels, built in the root. The source is Debian's package, unless $kernel_source names
# a tarball or a tree.

kernel_series=7.3
kernel_flavour=fast
kernel_source=${RHFI_KERNEL_SOURCE-}

fetch_kernel_source() {
	local package=linux-source-$kernel_series
	# shellcheck disable=SC2016 # The root's shell expands the arguments.
	"${enter[@]}" --chdir "$(inside "$source_dir")" bash -euc '
		rm -f ./*.deb
		apt-get download "$1" || {
			echo "Debian has no $1 to offer: set RHFI_KERNEL_SOURCE to a tarball of that series"
			exit 1
		}
		mkdir -p tree
		dpkg-deb --fsys-tarfile ./*.deb | tar -xO "./usr/src/$1.tar.xz" |
			tar -xJ --no-same-owner --strip-components=1 -C tree
		rm ./*.deb' bash "$package"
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
	"${enter[@]}" --chdir /rhfi/src scripts/build-kernel "$(inside "$source_dir")/tree" \
		"$(inside "$kernel_dir")" "$@"
}

# Sets $kernel_dir, which holds the object tree in build/ and the stock modules in lib/modules/.
ensure_kernel() {
	local configs=(scripts/config/kernel-fast) key
	case $kernel_flavour in
	fast) ;;
	debug) configs+=(scripts/config/kernel-debug) ;;
	*) die "invalid value '$kernel_flavour' for --kernel: it is fast or debug" ;;
	esac

	kernel_state=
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

	# Modules must be built by the rustc that built the kernel, so it is one of the inputs.
	key=$({
		echo "${source_dir##*/}"
		(cd "$src" && grep -hE '^(# )?CONFIG_' "${configs[@]}")
		cat "$root/usr/bin/rustc"
	} | digest)
	kernel_dir=$cache/kernel-$key
	step "$kernel_dir/built$kernel_state" \
		"building the $kernel_flavour kernel, 15 to 30 minutes on 2 cores the first time" \
		build_kernel "${configs[@]}"
}
