# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What users install.
#
# simulator: rhfi

set_up() { cd "$(mktemp -d)" || return; }

test_the_package_has_working_tools_and_their_manuals() {
	local tool
	/rhfi/src/scripts/build-deb .
	dpkg-deb --extract rhfi_*_amd64.deb root
	for tool in rhfi-{fabric,lab,portstate,sm} labctl; do
		shows "$tool" sh -c "root/usr/bin/$tool --help || true"
		shows '^\.SH NAME' zcat "root/usr/share/man/man1/$tool.1.gz"
		bash -n "root/usr/share/bash-completion/completions/$tool"
		test -s "root/usr/share/zsh/vendor-completions/_$tool"
	done
	shows topology zcat root/usr/share/man/man1/rhfi-lab-run.1.gz
}
