# SPDX-License-Identifier: MIT
# shellcheck shell=bash source=tools/testing/lib.sh
#
# The kernel's own hfi1 driver on the emulator, at its default parameters.
#
# lab: --guests 2 --driver c

# SDMA engine 15 carries VL7, which opa-fm leaves unused.
engine=$((0x1a00000 + 15 * 0x100))

# register OFFSET [VALUE]: reads or writes a register behind the back of guest 0's driver.
register() {
	local bar
	read -r bar _ </sys/class/infiniband/hfi1_0/device/resource
	busybox devmem $((bar + $1)) 64 "${@:2}"
}

# The driver's warnings since the link came up, apart from two that it gives at every training.
complaints() {
	on "$1" dmesg --level warn+ | sed '1,/SubnSet(OPA_PortInfo) smlid/d; /smlid 0x\|Unknown port type/d'
}

test_it_reaches_gen3() {
	is '8.0 GT/s PCIe' cat /sys/class/infiniband/hfi1_0/device/current_link_speed
	is '3 2' figure guest0 '"\(.pcie_generation) \(.pcie_pset)"'
	is '3 6' figure guest1 '"\(.pcie_generation) \(.pcie_pset)"'
}

test_ping_pongs_cross_the_cable() {
	pair ibv_rc_pingpong -n 50 --chk
	pair ibv_ud_pingpong -n 50
}

test_perftest_writes_and_reads() {
	pair ib_write_bw -n 200
	pair ib_read_bw -n 200
	is true figure guest0 '.sdma_packets > 3000 and ([.receive_contexts[] | select(.packets > 0)] | length) >= 3'
}

test_ipoib_is_steered_to_its_own_contexts() {
	start_ipoib
	ping -c 5 -i 0.05 -s 1900 10.1.0.2
	is true figure guest1 '.rsm_packets >= 5'
}

test_traffic_resumes_after_a_pulled_cable() {
	labctl link hfi1_0 down
	await DOWN
	labctl link hfi1_0 up
	await_both
	pair ib_write_bw -n 50
	eventually ping -c 1 -W 1 10.1.0.2
}

test_the_kernel_logs_are_clean() {
	is '' complaints 0
	is '' complaints 1
}

test_what_is_not_modelled_has_a_name() {
	shows RcvTidFlowTable figure guest0 .unmodelled
	is '' figure guest0 '.unmodelled[] | select(contains(" "))'
}

test_a_spoiled_packet_is_counted_and_sent_again() {
	inject hfi1_0 1 0x0-0x4 2
	pair ibv_rc_pingpong -n 20 --chk
	put "$debugfs/hfi1_0/fault/enable" N
	is 2 on 1 cat /sys/class/infiniband/hfi1_0/hw_counters/DcRmtPhyErr
}

test_a_bad_descriptor_ring_raises_the_engines_error() {
	local base
	base=$(register $((engine + 0x10)))
	# Descriptors outside the guest's memory, and then one that is all zeros.
	register $((engine + 0x10)) $((1 << 40))
	register $((engine + 0x20)) 1
	eventually shows 'SDMA \(15\) engine error: 0x60' dmesg
	register $((engine + 0x10)) "$base"
	eventually shows '[9BDF]$' register $engine
	register $((engine + 0x20)) 1
	eventually shows 'SDMA \(15\) engine error: 0x50' dmesg
}

test_a_wrong_length_raises_the_contexts_error() {
	local context=0 word block
	# The last context in use has sent nothing, so it expects a packet in its first block.
	while (($(register $((0x1900000 + (context + 1) * 0x100))) & 1)); do context=$((context + 1)); done
	block=$((0x3000000 + context * 0x10000))
	for word in {0..7}; do
		register $((block + 8 * word)) $((word ? 0 : 16))
	done
	eventually shows "Send Context [0-9]+\($context\) Error: DisallowedPacket" dmesg
}

test_the_other_guest_has_noticed_nothing() {
	pair ibv_rc_pingpong -n 20 --chk
	is '' eval 'complaints 1 | sed /receive.context/d'
}

test_extended_lids_bring_16b_packets() {
	pkill --exact --signal KILL sm
	sed -i 's|<LID>0<|<LID>0x10001<|; s|<LidStrategy>|<MaximumLID>0x10100</MaximumLID>&|' /etc/opa-fm/opafm.xml
	setsid --fork /usr/lib/opa-fm/runtime/sm -e sm_0 &>/dev/null
	eventually is 0x10001 port hfi1_0 lid
	eventually is 0x10001 on 1 cat /sys/class/infiniband/hfi1_0/ports/1/sm_lid
	eventually shows 'NodeGuid: 0x0011750101000001' on 1 opasmaquery -l 0x10001
	is true figure guest0 '.packets_16b > 0'
}
