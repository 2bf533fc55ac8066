# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# The kernel's own hfi1 driver on the emulator, at its default parameters.
#
# lab: --guests 2 --driver c

# The driver's warnings since the link came up, apart from the one about the SM's LID.
complaints() { on "$1" dmesg --level warn+ | lines_after 'SubnSet.OPA_PortInfo. smlid' | sed '/smlid 0x/d'; }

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
	# The driver does not enable its IPoIB contexts again after the freeze that a link-down brings.
	on 0 ip link set ib0 down
	on 1 ip link set ib0 down
	start_ipoib
}

test_the_kernel_logs_are_clean() {
	is '' complaints 0
	is '' complaints 1
}

test_what_is_not_modelled_has_a_name() {
	shows RcvPartitionKey figure guest0 .unmodelled
	is '' figure guest0 '.unmodelled[] | select(contains(" "))'
}

# misdirect ADDRESS ERROR: has SDMA engine 15 fetch a descriptor from there, and then recover.
misdirect() {
	local engine=$((0x1a00000 + 15 * 0x100)) ring
	ring=$(register $((engine + 0x10)))
	register $((engine + 0x10)) "$1"
	register $((engine + 0x20)) $(($(register $((engine + 0x28))) + 1))
	eventually shows "SDMA \(15\) engine error: $2" dmesg
	register $((engine + 0x10)) "$ring"
	eventually shows '9$' register $engine
}

test_a_ring_outside_memory_raises_the_engines_error() { misdirect $((1 << 40)) 0x60; }

test_a_bad_descriptor_raises_the_engines_error() {
	# The kernel keeps out of the first megabyte. This descriptor is not marked as a first one.
	busybox devmem 0x80000 64 0
	busybox devmem 0x80008 64 0
	misdirect 0x80000 0x50
}

test_a_wrong_length_raises_the_send_contexts_error() {
	local context=158 word block blocks sent
	blocks=$(($(register $((0x1900000 + context * 0x100))) >> 48))
	sent=$(($(register $((0x1900018 + context * 0x100))) >> 32))
	block=$((0x3000000 + context * 0x10000 + sent % blocks * 64))
	# The PBC says 16 dwords, and the packet's LRH none.
	for word in {0..7}; do
		register $((block + 8 * word)) $((word ? 0 : 16))
	done
	eventually shows "Send Context [0-9]+\($context\) Error: DisallowedPacket" dmesg
}

test_the_other_guest_has_noticed_nothing() {
	pair ibv_rc_pingpong -n 20 --chk
	is '' complaints 1
}

test_a_faulted_packet_is_counted_and_sent_again() {
	inject hfi1_0 1 0x0-0x4 2
	pair ibv_rc_pingpong -n 20 --chk
	put "$debugfs/hfi1_0/fault/enable" N
	is 2 on 1 cat /sys/class/infiniband/hfi1_0/hw_counters/DcRmtPhyErr
}

# The ping-pongs refuse to start, because this driver shows a long LID as 0.
test_extended_lids_bring_16b_packets() {
	extend_lid 0
	extend_lid 1
	pair ib_write_bw -x 1 -n 20 -s 8192
	is true figure guest1 '.packets_16b >= 40'
}
