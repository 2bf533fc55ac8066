# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034,SC2154 # These files share their variables.
#
# The project's own tools and modules, built in the root. Each checkout has a directory for them
# in the cache, which is /rhfi/build in the sandbox.

# refresh NAME TITLE PATH...: runs `scripts/build NAME` unless it has run on the PATHs as they are.
refresh() {
	local name=$1 title=$2 stamp
	shift 2
	stamp=$build_dir/$name-$(cd "$src" && find "$@" scripts/build -type f -printf '%p %s %T@\n' | sort | digest)
	step "$stamp" "$title" rebuild "$name" "$stamp.log"
}

rebuild() {
	find "$build_dir" -maxdepth 1 -name "$1-*" ! -path "$2" -delete
	"${enter[@]}" --chdir /rhfi/src scripts/build "$1"
}

# Builds what is missing or stale, and adds it to $enter.
ensure_project() {
	build_dir=$cache/build-$(digest <<<"$src $kernel_dir")
	mkdir -p "$build_dir" || die "cannot write to the cache in $cache; set RHFI_CACHE"
	enter+=(--bind "$build_dir" /rhfi/build --symlink "$(inside "$kernel_dir")" /rhfi/kernel
		--setenv PATH /rhfi/build/bin:/usr/sbin:/usr/bin
		--setenv CARGO_HOME /rhfi/cache/cargo --setenv CARGO_TARGET_DIR /rhfi/build/cargo)
	refresh tools "building the tools" Cargo.toml Cargo.lock lib tools/rhfi-{fabric,lab} tools/testing/programs
	refresh modules "building the modules" Kbuild drivers lib rust tools/testing/modules
}

# Adds to $enter the current directory, writable at its own path and at /rhfi/shared.
share_directory() {
	local dir parent entry
	dir=$(pwd -P)
	case $dir in
	/ | /bin | /lib | /lib64 | /sbin | /run | /proc | /proc/* | /sys | /sys/* | /dev | /dev/* | /rhfi*) dir= ;;
	/usr* | /etc* | /var*) [[ $dir == /var/tmp || -z $(ls -A "$root$dir" 2>/dev/null) ]] || dir= ;;
	esac
	if [[ -z $dir ]]; then
		say "$PWD is not shared, because the lab has a directory of that name; starting in /tmp"
		enter+=(--tmpfs /rhfi/shared --chdir /tmp)
		return
	fi

	# A mount point cannot be made in the read-only root, so its parent is put together anew.
	parent=$dir
	until [[ -d $root$parent ]]; do parent=${parent%/*}; done
	if [[ $parent != "$dir" && $parent =~ ^/(usr|etc|var)(/|$) ]]; then
		enter+=(--tmpfs "$parent")
		for entry in "$root$parent"/*; do
			enter+=(--ro-bind-try "$entry" "${entry#"$root"}")
		done
	fi
	enter+=(--bind "$dir" "$dir" --bind "$dir" /rhfi/shared --chdir "$dir")
}
