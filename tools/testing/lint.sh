# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Static checks. They run in the build root.

test_rustfmt() {
	cargo fmt --all --check
	rustfmt --check --edition 2021 lib/dim/module.rs rust/*/lib.rs drivers/infiniband/hw/*/rhfi.rs \
		Documentation/examples/*.rs tools/testing/fuzz/src/bin/*.rs
}

test_clippy_on_the_host() {
	cargo clippy --release --locked --all-targets -- -D warnings
	cargo clippy --release --locked --no-default-features --manifest-path tools/testing/fuzz/Cargo.toml -- -D warnings
}

test_clippy_in_the_kernel() {
	make -j"$(nproc)" modules KDIR=/rhfi/kernel/build O=/rhfi/modules/clippy CLIPPY=1 RHFI_TESTS=m \
		RHFI_RUSTFLAGS=-Dwarnings
}

# rustc does not warn of large frames, and a kernel stack has 16 KiB.
test_stack_frames_are_small() {
	local size name
	while read -r size name; do
		((size <= 2048)) || fail "$name takes $((size)) bytes of stack"
	done < <(objdump -dC /rhfi/modules/build/{dimlib,rhfi}.ko |
		awk '/>:$/ { name = $0 } /sub +\$0x...(.|..)?,%rsp/ { sub(/.*\$/, ""); sub(/,.*/, ""); print $0, name }')
}

sources() {
	find .cargo .ci .shellcheckrc Cargo.toml Documentation Kbuild Makefile README.md drivers lib ruff.toml rust \
		scripts tools -type f ! -name Cargo.lock ! -name '*.svg' ! -name '*.json' ! -name '*.pyc' "$@"
}

test_shellcheck() {
	sources -exec grep -lE '^(#!/bin/(ba)?sh|# shellcheck shell=)' {} + |
		xargs shellcheck
}

test_python() {
	local files ruff=/rhfi/build/ruff-0.17.8
	mapfile -t files < <(sources -name '*.py')
	# Debian has no package of it.
	[[ -x $ruff/bin/ruff ]] || pip install --cert "$SSL_CERT_FILE" --target $ruff "ruff==${ruff##*-}"
	$ruff/bin/ruff check --no-cache "${files[@]}"
	$ruff/bin/ruff format --no-cache --check "${files[@]}"
	mypy --strict --cache-dir /rhfi/build/mypy "${files[@]}"
}

test_the_manual_is_well_formed() {
	local page
	for page in Documentation/*.rst; do
		rst2html --strict "$page" >/dev/null
	done
}

test_every_file_names_its_licence() {
	is '' sources ! -exec grep -q 'SPDX-License-Identifier: ' {} ';' -print
}

test_the_driver_has_no_unsafe_code() {
	is '' find drivers lib -name '*.rs' -exec grep -qw unsafe {} ';' -print
}
