# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2016 # Other shells expand the variables.
#
# The lab as its users call it. These tests run on the host.

lab=$PWD/scripts/lab

set_up() {
	scratch=$(mktemp -d)
	mkdir "$scratch/a, b"
	cd "$scratch/a, b" || return
}

tear_down() { rm -rf "$scratch"; }

test_a_command_has_its_streams_status_and_directory() {
	local status=0
	echo host >file
	head -c 1000000 /dev/urandom >input
	"$lab" run --driver none -- sh -c 'cat; echo "$1" >&2; echo guest >>file; pwd >dir; exit 7' \
		sh '$(a  b)' <input >output 2>errors || status=$?
	holds "$status == 7"
	cmp input output
	is '$(a  b)' cat errors
	is $'host\nguest' cat file
	is "$(pwd -P)" cat dir
}

test_a_kernel_warning_fails_the_run() {
	refuses 'kernel reported a fault' "$lab" run --driver none -- \
		sh -c 'echo "<4>WARNING: made up by a test" >/dev/kmsg; sleep 1'
}

test_a_broken_rule_fails_only_a_strict_run() {
	# This reads CceIntMap, which nothing has written.
	local script='cd /sys/bus/pci/devices/0000:01:00.0; echo 1 >enable; read -r bar _ <resource
		busybox devmem $((bar + 0x110500)) 64 >/dev/null; labctl stats hfi1_0 | jq -r .violations[].rule'
	is uninitialized-memory "$lab" run --driver none -- sh -ec "$script"
	refuses 'hfi1_0: uninitialized-memory .1, first CceIntMap.0.' "$lab" run --driver none --strict -- sh -ec "$script"
}

test_mistakes_are_named() {
	refuses "invalid value 'java'" "$lab" run --driver java -- true
	refuses 'names 2 drivers' "$lab" run --driver rust,c -- true
	refuses 'does not answer opensm' "$lab" run --driver c --sm opensm -- true
	refuses "unknown parameter 'pcie_preset'" "$lab" run --params pcie_preset=1 -- true
	refuses "unknown parameter 'pio_treshold'" "$lab" run --append rhfi.pio_treshold=1 -- true
	refuses "no command 'walk'" "$lab" walk
	refuses 'memory 64 is too little: the fast kernel needs 384 MiB' "$lab" run --memory 64 -- true
	refuses "invalid value '17' for '--cpus" "$lab" run --cpus 17 -- true
	refuses 'ipoib needs a subnet manager' "$lab" run --ipoib --sm none -- true
	refuses "shell takes no option '--guests'" "$lab" shell --guests 2 -- true
}

test_every_command_has_help() {
	local command
	for command in demo run start exec gdb stop list sim shell setup clean; do
		shows '^Usage: ' "$lab" $command --help
	done
}

test_the_end_of_the_emulator_ends_a_simulation() {
	refuses 'the emulator has crashed' "$lab" sim --topology "${lab%/*}/../Documentation/examples/two-leaves.net" -- \
		sh -c 'pkill -KILL -P $PPID rhfi-fabric; sleep 100000'
}

test_the_shell_has_the_tools() {
	"$lab" shell -- sh -ec 'rhfi-fabric --version; python3 --version; command -v ibsim; touch made'
	test -e made
}

test_an_interrupt_leaves_no_process() {
	local pid tree
	# shellcheck source=scripts/lib/common.sh
	. "${lab%/*}/lib/common.sh"
	env --default-signal=INT "$lab" run --driver none -- sh -c 'touch up; sleep 600' &
	pid=$!
	eventually test -e up
	mapfile -t tree < <(process_tree $pid)
	holds "${#tree[@]} >= 4"
	kill -INT $pid
	wait $pid || true
	for pid in "${tree[@]}"; do
		# A container's first process may never reap what it inherits.
		eventually eval "! grep -s '^State:.[^Z]' /proc/$pid/status"
	done
}

test_wireshark_decodes_a_capture() {
	"$lab" run --capture "$scratch/cable.pcap" -- sh -ec \
		'perfquery 2; saquery -C hfi1_1 -p; modprobe rhfi_load; echo 5 >/sys/module/rhfi_load/parameters/burst'
	mv "$scratch/cable.pcap" .
	"$lab" shell -- tshark -r cable.pcap >packets
	shows 'InfiniBand.* SubnGetResp\(NodeInfo\)' cat packets
	shows 'InfiniBand.* SubnSet\(PortInfo\)' cat packets
	shows 'InfiniBand.* PERF' cat packets
	is 5 grep -c 'UD Send Only Immediate' packets
	is '' "$lab" shell -- tshark -r cable.pcap -Y '_ws.malformed || !infiniband'
}

test_a_killed_guest_looks_like_a_pulled_cable() {
	local run pid
	# shellcheck source=scripts/lib/common.sh
	. "${lab%/*}/lib/common.sh"
	"$lab" run --guests 2 -- sh -ec 'touch up
		timeout 60 sh -c "until ibstat | grep -q Polling; do :; done"
		labctl stats guest1 | jq -r .link >far' &
	run=$!
	eventually test -e up
	for pid in $(process_tree $run); do
		! grep -qsa 'qemu.*-- 1 2' "/proc/$pid/cmdline" || kill -KILL "$pid"
	done
	wait $run
	is Offline cat far
}

test_the_demo_tells_its_story() {
	local policy
	env -u RHFI_KERNEL_SOURCE make -s -C "${lab%/*}/.." demo >story 2>progress
	cat progress story
	shows '^lab: the demo takes ' head -n 1 progress
	shows '^Two emulated adapters .* Linux 7\.3\..*-amd64' cat story
	shows '^  hfi1_0 .* 8.0 GT/s .* preset 2$' cat story
	shows '^  hfi1_1 .* 8.0 GT/s .* preset 6$' cat story
	for policy in classic probing; do
		shows '^ +128 +[1-9][0-9]* ' grep -A 6 "^ The policy $policy$" story
	done
	shows '^  1X +1000 +8000 ' cat story
	shows 'faults rx:0 faults: tx:3' cat story
	shows 'faults rx:2 faults: tx:0' cat story
}
