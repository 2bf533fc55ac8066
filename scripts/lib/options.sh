# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034,SC2154 # These files share their variables.
#
# The options that concern the host. The lab's programs read the rest.

packages=()
firmware=standin
drivers=
max_kconfig_bytes=$((1 << 20))

add_packages() {
	local name names
	IFS=', ' read -ra names <<<"$1"
	((${#names[@]})) || die '--packages names no package'
	for name in "${names[@]}"; do
		[[ $name =~ ^[a-z0-9][a-z0-9+.-]*[a-z0-9+](/[a-z-]+)?$ ]] || die "--packages: '$name' is not a package's name"
		packages+=("$name")
	done
}

# Adds the options in a fragment to $kernel_options, each as Kconfig writes it.
add_kconfig() {
	local text line number=0 LC_ALL=C
	[[ -r $1 && ! -d $1 ]] || die "--kconfig: cannot read $1"
	text=$(head -c $((max_kconfig_bytes + 1)) -- "$1" | tr '\0' '?' && echo .)
	((${#text} <= max_kconfig_bytes + 1)) || die "--kconfig: $1 is larger than 1 MiB"
	text=${text%.} text=${text#$'\xef\xbb\xbf'} text=${text//$'\r\n'/$'\n'}
	local off='^#[[:space:]]*(CONFIG_[A-Za-z0-9_]+)[[:space:]]+is not set' comment='[[:space:]]*(#.*)?$'
	local set='^(CONFIG_[A-Za-z0-9_]+)[[:space:]]*=[[:space:]]*("([^"\\]|\\.)*"|[-A-Za-z0-9]+)'$comment
	while read -r line; do
		number=$((number + 1))
		if [[ ${line//$'\xc2\xa0'/ } =~ $off ]] || [[ $line =~ $set && ${BASH_REMATCH[2]} == n ]]; then
			kernel_options+="# ${BASH_REMATCH[1]} is not set"$'\n'
		elif [[ $line =~ $set ]]; then
			kernel_options+="${BASH_REMATCH[1]}=${BASH_REMATCH[2]}"$'\n'
		elif [[ ! $line =~ ^$comment ]]; then
			die "--kconfig: line $number of $1 is not CONFIG_NAME=VALUE, nor a comment"
		fi
	done <<<"${text//$'\r'/$'\n'}"
}

# Takes note of those options. Sets $arguments to what the program gets, and $files to the options
# for bubblewrap that bring in the files which they name. Sets $named to the options' names.
read_options() {
	local valued='--(append|capture|driver|firmware|kconfig|kernel|kernel-source|packages|params|qemu-arg|topology)'
	arguments=() files=() named=' '
	while (($#)) && [[ $1 != -- ]]; do
		if [[ $1 =~ ^($valued)=(.*) ]]; then
			set -- "${BASH_REMATCH[1]}" "${BASH_REMATCH[3]}" "${@:2}"
		fi
		named+="$1 "
		if [[ ! $1 =~ ^$valued$ ]]; then
			arguments+=("$1") && shift && continue
		fi
		[[ ${2---} != -- ]] || mistake "a value is required for $1"
		case $1 in
		--kernel) kernel_flavour=$2 && arguments+=("$1=$2") ;;
		--driver) drivers+=,$2 && arguments+=("$1=$2") ;;
		--firmware) firmware=$2 && arguments+=("$1=$2") ;;
		--kernel-source) kernel_source=$2 ;;
		--kconfig) add_kconfig "$2" ;;
		--packages) add_packages "$2" ;;
		--capture)
			: >>"$2" || die "--capture: cannot write to $2"
			files+=(--bind "$(realpath -- "$2")" /rhfi/capture)
			arguments+=("$1" /rhfi/capture)
			;;
		--topology)
			[[ -r $2 && ! -d $2 ]] || die "--topology: cannot read $2"
			# It may be a pipe. Files that it includes are looked for in the shared directory.
			exec {topology}<"$2"
			files+=(--ro-bind-data "$topology" "/rhfi/topology/${2##*/}")
			arguments+=("$1" "/rhfi/topology/${2##*/}")
			;;
		*) arguments+=("$1=$2") ;;
		esac
		shift 2
	done
	arguments+=("$@")

	[[ $kernel_flavour =~ ^(fast|debug|debian)$ ]] ||
		die "invalid value '$kernel_flavour' for --kernel: it is fast, debug or debian"
	if [[ $kernel_flavour == debian ]] && given --kconfig --kernel-source; then
		die "--kernel debian is not built here, so it takes neither --kconfig nor --kernel-source"
	fi
}

# Whether one of these options was given.
given() {
	local name
	for name; do
		[[ $named != *" $name "* ]] || return 0
	done
	return 1
}

# Ends as the lab's programs do after a usage error.
mistake() {
	say "$@"
	exit 2
}

# takes_only COMMAND OPTION...: refuses any other option.
takes_only() {
	local name names
	read -ra names <<<"$named"
	for name in "${names[@]}"; do
		[[ " ${*:2} " == *" $name "* ]] || die "$1 takes no option '$name'"
	done
}
