# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034,SC2154 # These files share their variables.
#
# The little that the lab needs of the host.

debian_keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# Installs the given packages, or prints the command that does.
host_install() {
	local sudo=() log=$cache/host-install.log
	((EUID == 0)) || sudo=(sudo -n)
	if command -v apt-get >/dev/null && "${sudo[@]}" true 2>/dev/null; then
		say "installing $* (log: $log)"
		mkdir -p "$cache"
		{
			# One unreachable third-party source must not stop the installation.
			"${sudo[@]}" apt-get update || true
			"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
				apt-get install -y --no-install-recommends "$@"
		} >"$log" 2>&1 </dev/null && return
	fi
	die "the lab needs $*. Run: sudo apt-get install $*"
}

# Checks for bubblewrap, and for mmdebstrap if the build root is still to be made.
ensure_host() {
	local missing=() error
	[[ $(uname -m) == x86_64 ]] || die "the lab needs an x86-64 host, not $(uname -m)"
	command -v bwrap >/dev/null || missing+=(bubblewrap)
	if [[ ! -e $root_dir/extracted ]]; then
		command -v mmdebstrap >/dev/null || missing+=(mmdebstrap)
		[[ -e $debian_keyring ]] || missing+=(debian-archive-keyring)
		[[ -e /etc/ssl/certs/ca-certificates.crt ]] || missing+=(ca-certificates)
	fi
	((${#missing[@]} == 0)) || host_install "${missing[@]}"

	error=$(bwrap --unshare-user --unshare-pid --ro-bind / / --proc /proc true 2>&1) && return
	say "bubblewrap cannot make a sandbox: $error"
	if [[ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]]; then
		die "Run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
	fi
	die "the lab needs user namespaces; in a container, run it with --privileged"
}
