# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034,SC2154 # These files share their variables.
#
# The test kernel, built in the root from Debian's source package or from $RHFI_KERNEL_TARBALL.

kernel_series=7.3

fetch_kernel_source() {
	local package=linux-source-$kernel_series
	# shellcheck disable=SC2016 # The root's shell expands the arguments.
	"${enter[@]}" --chdir "$(inside "$source_dir")" bash -euc '
		rm -f ./*.deb
		apt-get download "$1" || {
			echo "Debian has no $1 to offer: set RHFI_KERNEL_TARBALL to a tarball of that series"
			exit 1
		}
		mkdir -p tree
		dpkg-deb --fsys-tarfile ./*.deb | tar -xO "./usr/src/$1.tar.xz" |
			tar -xJ --no-same-owner --strip-components=1 -C tree
		rm ./*.deb' bash "$package"
}

unpack_kernel_tarball() {
	mkdir -p "$source_dir/tree"
	"${enter[@]}" --ro-bind "$RHFI_KERNEL_TARBALL" /tmp/linux.tar \
		tar -xf /tmp/linux.tar --no-same-owner --strip-components=1 -C "$(inside "$source_dir")/tree"
}

# Sets $kernel_dir, which holds the object tree in build/ and the stock modules in lib/modules/.
ensure_kernel() {
	local config=scripts/config/kernel-fast key
	if [[ -n ${RHFI_KERNEL_TARBALL-} ]]; then
		[[ -r $RHFI_KERNEL_TARBALL ]] || die "RHFI_KERNEL_TARBALL: cannot read $RHFI_KERNEL_TARBALL"
		source_dir=$cache/linux-$(stat -Lc '%s %Y' "$RHFI_KERNEL_TARBALL" | digest)
		step "$source_dir/unpacked" "unpacking $RHFI_KERNEL_TARBALL" unpack_kernel_tarball
	else
		source_dir=$cache/linux-$kernel_series
		step "$source_dir/unpacked" "fetching Linux $kernel_series" fetch_kernel_source
	fi

	# Modules must be built by the rustc that built the kernel, so it is one of the inputs.
	key=$({
		echo "${source_dir##*/}"
		grep -E '^(# )?CONFIG_' "$src/$config"
		cat "$root/usr/bin/rustc"
	} | digest)
	kernel_dir=$cache/kernel-$key
	step "$kernel_dir/built" "building the test kernel, about 15 minutes on 2 cores" \
		"${enter[@]}" --chdir /rhfi/src scripts/build-kernel "$(inside "$source_dir")/tree" \
		"$config" "$(inside "$kernel_dir")"
}
