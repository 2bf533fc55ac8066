# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# The rules of the verbs, for the kernel and for processes, with freed memory poisoned.
#
# lab: --append slab_debug=ZP

tear_down() { stop_load; }

test_the_verbs_keep_their_rules() { kunit rhfi_verbs_test; }

test_full_rings_lose_nothing() {
	local before
	before=$(counter hfi1_1 PktDrop)
	modprobe rhfi_load size=4096
	# This is twice the eager buffers of a receive context.
	burst 512
	is "$before" counter hfi1_1 PktDrop
}

test_every_data_vl_carries_traffic() {
	local sl
	for sl in {0..7}; do
		modprobe rhfi_load from=hfi1_1 to=hfi1_0 "sl=$sl"
		burst 5
		stop_load
	done
}

# Each change of the VLs in use gives most QPs another SDMA engine.
test_packets_keep_their_order_when_the_engines_are_shared_anew() {
	local naks vls sent
	naks=$(counter hfi1_0 SeqNak) sent=$(counter hfi1_0 TxPkt)
	pair ib_write_bw -q 16 -t 4 -n 200 &
	for vls in 1 4 2 4; do
		eventually has_sent $((sent += 1000))
		ibportstate -C hfi1_0 -D 0 1 vls $vls
	done
	wait $!
	is "$naks" counter hfi1_0 SeqNak
}

test_a_forbidden_access_touches_no_memory() { verbs_check access; }

test_a_packet_needs_the_whole_qpn() { verbs_check qpn; }

test_advertised_limits_hold() { verbs_check limits; }

test_a_process_may_rewrite_its_rings() { verbs_check rings; }

test_events_reach_a_process() { verbs_check events; }

test_an_overrun_takes_every_qp_of_the_cq_to_error() { verbs_check overrun; }

test_inline_data_is_refused_at_the_post() { verbs_check inline; }

test_a_uc_send_that_is_too_long_is_dropped() { verbs_check uc_length; }

test_the_last_byte_of_a_write_lands_last() { verbs_stress last_byte; }

test_deep_queues_keep_their_order() { verbs_stress deep_queues; }

test_a_process_is_charged_for_its_queues() {
	local cgroup=/tmp/cgroup/verbs
	mkdir /tmp/cgroup
	mount -t cgroup2 none /tmp/cgroup
	put /tmp/cgroup/cgroup.subtree_control +memory
	mkdir $cgroup
	coproc { put $cgroup/cgroup.procs $BASHPID && exec verbs_stress deep_qps; }
	read -r <&"${COPROC[0]}"
	# The SGEs alone are 15 times 7.5 MiB in the send queues, and 60 MiB in the SRQ.
	holds "$(get $cgroup/memory.current) > 172 << 20"
	kill $!
}

test_every_member_of_a_multicast_group_gets_a_copy() { verbs_check multicast; }

test_a_large_group_gets_its_copies_over_several_budgets() { verbs_stress large_group; }

test_sge_lists_are_gathered_and_scattered() { verbs_check lists; }

test_a_path_mtu_is_cut_to_that_of_infiniband() { is 5 verbs_check path_mtu; }

test_a_port_reaches_itself() {
	device=hfi1_0 pair ib_read_bw -n 20 -s 1M
}

# Prints the verbs objects of each device, and the number of pinned pages.
holdings() { rdma resource && pinned_pages; }

test_a_killed_process_leaves_nothing() {
	local before verb server client sent
	before=$(holdings)
	for verb in write read; do
		sent=$(counter hfi1_0 TxPkt)
		"ib_${verb}_bw" "${perftest_options[@]}" -d hfi1_1 -q 4 -s 64K -n 1000000 &
		server=$!
		eventually shows LISTEN ss -Hltn 'sport = 18515'
		"ib_${verb}_bw" "${perftest_options[@]}" -d hfi1_0 -q 4 -s 64K -n 1000000 localhost &
		client=$!
		eventually has_sent $((sent + 200))
		shows "type RC state RTS .* pid $client comm ib_" rdma resource show qp
		kill -KILL $server $client
		wait $server $client || true
		eventually is "$before" holdings
	done
}
