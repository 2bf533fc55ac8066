# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2016,SC2034 # Other shells and the suites use the variables.
#
# What the test suites and the demo share.
#
# Bash turns errexit off in a function whose status is tested, as `is`, `shows` and `eventually` do.
# So a function that they run passes on each failure itself, with && or `|| return`.

: "${PATIENCE:=60}"
debugfs=/sys/kernel/debug/hfi1
load=/sys/module/rhfi_load/parameters

# In an emulated guest, to start a program takes a twentieth of a second, and longer with a locale.
export LC_ALL=C

# Makes errexit name the command that failed, and hold in subshells too. Bash drops the status of
# <(...), and of $(...) in an argument, so a subshell that fails sends a signal.
end_at_any_failure() {
	shopt -s inherit_errexit
	set -E
	trap 'exit 1' USR1
	trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2; ((BASHPID == $$)) || kill -USR1 $$' ERR
}

# pause SECONDS
exec {silence}<> <(:)
pause() { read -rt "$1" -u "$silence" || true; }

# matches REGEX TEXT: some line of the text does.
matches() {
	local line lines
	mapfile -t lines <<<"$2"
	for line in "${lines[@]}"; do
		[[ ! $line =~ $1 ]] || return 0
	done
	return 1
}

fail() {
	echo "$*" >&2
	return 1
}

# is WANTED COMMAND...: the command prints just that.
is() {
	local wanted=$1 got
	shift
	got=$("$@") || fail "$* failed" || return
	[[ $got == "$wanted" ]] || fail "$*: expected '$wanted', got '$got'"
}

# shows REGEX COMMAND...: the command works, and prints a line that matches.
shows() {
	local pattern=$1 got
	shift
	got=$("$@" 2>&1) || fail "$* failed: $got" || return
	matches "$pattern" "$got" || fail "$*: no /$pattern/ in: $got"
}

# refuses REGEX COMMAND...: the command fails, and prints a line that matches.
refuses() {
	local pattern=$1 got status=0
	shift
	got=$("$@" 2>&1) || status=$?
	((status != 0)) || fail "$* did not fail: $got" || return
	((status != 126 && status != 127)) || fail "$* cannot be run: $got" || return
	matches "$pattern" "$got" || fail "$*: no /$pattern/ in: $got"
}

# lacks REGEX COMMAND...: the command works and prints something, but no line that matches.
lacks() {
	local pattern=$1 got
	shift
	got=$("$@") || fail "$* failed" || return
	[[ -n $got ]] || fail "$* printed nothing" || return
	! matches "$pattern" "$got" || fail "$*: /$pattern/ in: $(grep -E -- "$pattern" <<<"$got")"
}

# lines_after REGEX: prints the input that follows the first line that matches. Fails if none does.
lines_after() {
	pattern=$1 awk 'found; $0 ~ ENVIRON["pattern"] { found = 1 } END { exit !found }' ||
		fail "no line matches /$1/"
}

# holds EXPRESSION: the arithmetic expression is true.
holds() { (($1)) || fail "not true: $1"; }

# eventually COMMAND...: the command works within $PATIENCE seconds.
eventually() {
	local deadline=$((SECONDS + PATIENCE))
	until "$@" 2>/dev/null; do
		((SECONDS < deadline)) || { "$@" && return; } || return
		pause 0.1
	done
}

# keeps_release LIST COMMAND...: the command prints every line of release/LIST.txt, and maybe more.
keeps_release() {
	local released today lost
	released=$(grep -v '^#' "/rhfi/src/tools/testing/release/$1.txt") || return
	today=$("${@:2}") || fail "${*:2} failed" || return
	lost=$(comm -23 <(sort -u <<<"$released") <(sort -u <<<"$today")) || return
	[[ -z $lost ]] || fail $'The release had these:\n'"$lost"
}

# put FILE TEXT
put() { echo "$2" >"$1"; }

# get FILE: prints a file of one line, without starting a program.
get() {
	local line
	read -r line <"$1" && echo "$line"
}

# port DEVICE FILE: prints a file of the device's port in sysfs.
port() { get "/sys/class/infiniband/$1/ports/1/$2"; }

# counter DEVICE NAME
counter() { port "$1" "hw_counters/$2"; }

has_sent() { holds "$(counter hfi1_0 TxPkt) > $1"; }

# Waits until the port has sent so many more packets.
sends() { eventually has_sent $(($(counter hfi1_0 TxPkt) + $1)); }

lid() {
	local hex
	hex=$(port "$1" lid) && echo $((hex))
}

in_state() { [[ $(port "$1" state) == *$2 ]] || fail "$1 is $(port "$1" state), not $2"; }

# await STATE: waits until every port is in the state.
await() {
	local device
	for device in /sys/class/infiniband/*; do
		eventually in_state "${device##*/}" "$1"
	done
}

# figure PORT FILTER: prints a value from `labctl stats`.
figure() { labctl stats "$1" | jq -r "$2"; }

# register OFFSET [VALUE]: reads or writes a register of hfi1_0 behind its driver's back.
register() {
	local bar
	read -r bar _ </sys/class/infiniband/hfi1_0/device/resource
	busybox devmem $((bar + $1)) 64 "${@:2}"
}

# field NAME COMMAND...: prints the value of a line "NAME:....VALUE" of the diagnostic tools.
field() {
	local value
	value=$("${@:2}" | sed -n "s/^$1:\.*//p") || return
	[[ -n $value ]] || fail "${*:2}: no field $1" || return
	echo "$value"
}

# Fails if the kernel has logged a warning or worse since the last `dmesg --clear`.
log_is_clean() { is '' dmesg --level warn+; }

# kunit MODULE: runs the KUnit tests in a module.
kunit() {
	dmesg --clear
	modprobe "$1"
	rmmod "$1"
	dmesg --notime
	shows ': pass:[1-9][0-9]* fail:0 skip:0' dmesg
	lacks 'not ok' dmesg
}

# Prints a count of the load module.
count() { get "$load/$1"; }

has_received() { holds "$(count received) >= $1"; }

# burst N: sends N messages, and waits until they have all arrived.
burst() {
	local total=$(($(count received) + $1))
	put "$load/burst" "$1"
	eventually is $total count received
	is 0 count damaged
}

stop_load() { [[ ! -d $load ]] || rmmod rhfi_load; }

# receive_cq DEVICE: prints "COUNT USEC CHANGES" of the newest CQ, which the load receives on.
receive_cq() { awk 'END { print $3, $4, $5 }' "$debugfs/$1/cq_moderation"; }

# interrupts DEVICE: prints how often the guest has handled the interrupt of completion vector 0.
interrupts() {
	local address
	address=$(realpath "/sys/class/infiniband/$1/device")
	awk -v name="rhfi-receive1@${address##*/}" \
		'$NF == name { for (i = 2; $i ~ /^[0-9]+$/; i++) sum += $i; print sum } END { exit !i }' /proc/interrupts
}

# inject DEVICE DIRECTION OPCODES TIMES: faults the next packets with these opcodes.
inject() {
	local dir=$debugfs/$1/fault
	put "$dir/direction" "$2"
	put "$dir/opcodes" "-1,$3"
	put "$dir/times" "$4"
	put "$dir/opcode_mode" Y
	put "$dir/probability" 100
	put "$dir/enable" Y
}

# far COMMAND...: runs a command where the far adapter is.
far() { if [[ -e /sys/class/infiniband/hfi1_1 ]]; then "$@"; else on 1 "$@"; fi; }

# Sets $far_device and $far_host to those at the other end of hfi1_0's cable.
find_far_end() {
	far_device=hfi1_0 far_host=guest1
	[[ ! -e /sys/class/infiniband/hfi1_1 ]] || far_device=hfi1_1 far_host=localhost
}

# listens PORT: something here waits for TCP connections.
listens() { matches ":$(printf %04X "$1") 0*:0000 0A" "$(</proc/net/tcp)"$'\n'"$(</proc/net/tcp6)"; }

# Without this, perftest fails if a wait for the host spoils its estimate of the CPU's frequency.
perftest_options=(--CPU-freq)

# pair PROGRAM ARGUMENT...: runs a stock client against its server at the other end of the cable,
# or else on the two devices that $device names.
pair() {
	local server tcp=$((20000 + RANDOM % 10000))
	[[ $1 != ib_* ]] || set -- "$1" "${perftest_options[@]}" "${@:2}"
	find_far_end
	far timeout $((4 * PATIENCE)) "$@" -d "${device:-$far_device}" -p $tcp &
	server=$!
	far bash -c "PATIENCE=$PATIENCE && . /rhfi/src/tools/testing/lib.sh && eventually listens $tcp" ||
		fail "$1 does not listen" || return
	timeout $((4 * PATIENCE)) "$@" -d "${device:-hfi1_0}" -p $tcp "$far_host" && wait $server
}

# reconfigure_opafm SCRIPT: restarts opa-fm with its configuration edited by sed.
reconfigure_opafm() {
	pkill --exact --signal KILL sm
	sed -i "$1" /etc/opa-fm/opafm.xml
	setsid --fork /usr/lib/opa-fm/runtime/sm -e sm_0 &>/dev/null
}

# checked_ping_pong KIND COUNT ARGUMENT...: both ends finish, and neither finds a wrong byte.
checked_ping_pong() {
	local output
	output=$(pair "ibv_$1_pingpong" -n "${@:2}")
	holds "$(grep -c "^$2 iters" <<<"$output") == 2"
	[[ $output != *invalid* ]] || fail "$output"
}

# ping_pongs ARGUMENT...: runs the ping-pong of each QP type, and the one with an SRQ.
ping_pongs() {
	local kind
	for kind in rc uc ud srq; do checked_ping_pong $kind 32 "$@"; done
}

# cm_pair PORT SERVER CLIENT: runs two command lines that meet through the RDMA CM.
cm_pair() {
	far timeout $((4 * PATIENCE)) sh -c "$2" &
	eventually shows "LISTEN.*:$1" far rdma resource show cm_id
	timeout $((4 * PATIENCE)) sh -c "$3"
	wait $!
}

# crosses BYTES COMMAND...: the command works, and hfi1_0 sends that much, most of it not for IPoIB.
crosses() {
	local words ip
	words=$(counter hfi1_0 TxWords) ip=$(get /sys/class/net/ib0/statistics/tx_bytes)
	"${@:2}"
	holds "4 * ($(counter hfi1_0 TxWords) - $words) - ($(get /sys/class/net/ib0/statistics/tx_bytes) - $ip) >= $1"
}

# Waits until both ends of hfi1_0's cable are Active.
await_both() {
	find_far_end
	await ACTIVE
	eventually shows ACTIVE far cat "/sys/class/infiniband/$far_device/ports/1/state"
}

# Brings IPoIB up at the two ends of the cable, at 10.1.0.1 and 10.1.0.2.
start_ipoib() {
	local start='modprobe ib_ipoib; modprobe rdma_ucm; ip address replace 10.1.0.$0/24 dev $1; ip link set $1 up'
	find_far_end
	sh -ec "$start" 1 ib0
	far sh -ec "$start" 2 "ib${far_device#hfi1_}"
	eventually is 1 cat /sys/class/net/ib0/carrier
	eventually is 1 far cat "/sys/class/net/ib${far_device#hfi1_}/carrier"
	eventually ping -c 1 -W 1 10.1.0.2
}

connect_nvme() {
	nvme connect --transport rdma --traddr 10.1.0.2 --host-traddr 10.1.0.1 --nqn lab \
		--reconnect-delay 1 --queue-size 128
	eventually test -b /dev/nvme0n1
}

# Has the far end serve a disk in memory, as /dev/nvme0n1 here.
start_nvme() {
	far /rhfi/src/Documentation/examples/nvme-target 10.1.0.2
	modprobe nvme_rdma
	connect_nvme
}

# The target stops listening for good when its device goes.
reopen_nvme_port() {
	local target=/sys/kernel/config/nvmet
	rm $target/ports/1/subsystems/lab
	ln -s $target/subsystems/lab $target/ports/1/subsystems
}

# subnet_tables [OPTION...]: prints what an SM has set at each port, but for the routes and for what
# depends on where the SM runs. $runner, if set, runs the tools.
subnet_tables() {
	local lid port attribute
	${runner-} ibnetdiscover "$@" -p | awk '{ print $2, $3 }' | sort -n | while read -r lid port; do
		for attribute in PortInfo PKeyTable SL2VLTable VLArbitration; do
			${runner-} smpquery "$@" $attribute "$lid" "$port" || return
		done
	done | grep -Ev '^(SMLid|CapMask|ClientReregister|LocalPort|.keyViolations)|IsSM$'
}

# pci_address DEVICE
pci_address() { basename "$(realpath "/sys/class/infiniband/$1/device")"; }

# A bus reset that no driver has prepared takes the links back to 5 GT/s.
power_cycle() {
	local device
	for device in /sys/bus/pci/devices/0000:0[12]:00.0; do
		put "$device/reset_method" bus
		put "$device/reset" 1
	done
}

pinned_pages() {
	put /proc/sys/vm/stat_refresh 1 || return
	awk '/^nr_foll_pin_acquired/ { pins += $2; found++ } /^nr_foll_pin_released/ { pins -= $2; found++ }
		END { print pins; exit found != 2 }' /proc/vmstat
}

nothing_has_leaked() {
	# An object is reported once it is five seconds old and two scans have found it unchanged.
	put /sys/kernel/debug/kmemleak scan
	sleep 5
	put /sys/kernel/debug/kmemleak scan
	is '' cat /sys/kernel/debug/kmemleak
}

# verify_disk FIO_OPTION...: writes blocks of many sizes to the NVMe disk, or to $disk, and checks them.
verify_disk() {
	fio --name verify --filename "${disk:-/dev/nvme0n1}" --direct 1 --ioengine libaio --iodepth 32 --rw randwrite \
		--bssplit 4k/80:16k/15:128k/5 --verify crc32c --verify_fatal 1 --verify_state_save 0 \
		--randseed $RANDOM "$@"
}

# The kernel asks the SA for its ClassPortInfo again every 300 ms, under one TID. If opa-fm finds two
# of those waiting, is_duplicate() in ib_umad refuses the second reply before any driver sees it.
opafm_logs_no_error() {
	lacks 'WARN|ERROR' sed -e '/send failed; Invalid argument, .* MClass 0x3 method 0x81 attrId 0x1 /d' \
		-e "/can't send reply to CLASSPORTINFO request/d" /var/log/opafm.log
}

# extend_lid GUEST: gives a guest a LID that needs 16B packets. Debian's opa-fm assigns none, and
# would undo this.
extend_lid() {
	pkill --exact --signal KILL sm || true
	on "$1" opaportconfig -L $((0x10011 + $1))
}
