# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# User contexts on the Rust driver: stock libpsm2, and what a process cannot do to others.
#
# lab: --psm --sm rhfi --append rhfi.dyndbg
# long: --kernel debian --psm --sm rhfi --iommu --append rhfi.dyndbg

# shellcheck source=tools/testing/lib_psm.sh
. /rhfi/src/tools/testing/lib_psm.sh

signal_sm() { kill -s "$1" "$(pgrep --exact rhfi-sm)"; }

tear_down() {
	[[ ! -v hog ]] || kill -KILL "$hog" 2>/dev/null || true
	end_ranks
	[[ ! -v silenced ]] || signal_sm CONT
}

# These checks count every packet that the port sends.
with_a_silent_sm() {
	silenced=1
	signal_sm STOP
	"$@"
}

test_messages_cross_by_pio() { exchange_by pio; }

test_messages_cross_by_sdma() { exchange_by sdma; }

test_messages_cross_by_expected_receives() { exchange_by expected; }

test_a_context_says_what_it_offers() { context_check info; }

test_all_contexts_can_be_taken_and_no_more() {
	is 4 get /sys/class/infiniband/hfi1_0/nctxts
	context_check all_contexts
	is 4 get /sys/class/infiniband/hfi1_0/nfreectxts
}

test_a_forged_pio_packet_halts_only_its_context() { with_a_silent_sm context_check pio_forgeries; }

test_a_context_sends_only_with_a_pkey_of_its_port() { with_a_silent_sm context_check pkeys; }

test_a_forged_sdma_header_is_refused() {
	with_a_silent_sm context_check sdma_forgeries
	shows "refusing a process: the job key is not the context's" dmesg
}

test_a_malformed_sdma_request_is_refused() { with_a_silent_sm context_check sdma_requests; }

test_only_the_offered_mappings_can_be_made() { context_check mappings; }

test_a_context_has_pages_of_its_own() { context_check own_pages; }

test_a_context_shows_nothing_of_its_last_user() { context_check fresh_pages; }

test_the_packets_of_another_uid_are_not_delivered() { context_check job_keys; }

test_only_the_same_uid_and_uuid_share_a_context() { context_check sharing; }

test_a_tid_reaches_only_its_owners_writable_pages() {
	context_check tids
	holds "$(cat /sys/class/infiniband/*/hw_counters/RxTIDInvalid,32 | paste -sd +) > 0"
}

test_pinned_pages_count_against_the_limit() {
	context_check pin_limit
	context_check requests_in_flight
	is 0 pinned_pages
}

test_a_process_cannot_stall_others() {
	mark
	context_check misbehave >/tmp/hog &
	hog=$!
	eventually test -s /tmp/hog
	has_grown 1 '.rcvhdrq_full_drops > 0'
	shows '^[0-9]+ [0-9]+ 1024 [0-9]+ [1-9][0-9]* [0-9]+ 0x[0-9a-f]{4} 1$' cat "$debugfs/hfi1_1/user_contexts"
	mark
	checked_ping_pong rc 4 -s 16384 --chk
	shows '^LinkState:.*Active' smpquery portinfo "$(lid hfi1_1)" 1
	shows '^PortRcvPkts' perfquery "$(lid hfi1_1)"
	context_check exchange
	has_grown 1 '.rcvhdrq_full_drops > 0'
	kill -KILL $hog
	wait $hog || true
	eventually is 0 pinned_pages
	context_check all_contexts
}

test_a_request_ends_when_its_engine_is_stuck() {
	context_check stuck_engine
	shows 'SDMA engine [0-9]+ is stuck' dmesg
}

test_a_pulled_cable_is_an_event_of_each_context() { context_check link_down; }

test_unbinding_revokes_everything_at_once() {
	# The SM's own port is about to go.
	signal_sm KILL
	context_check unbind
	is 0 pinned_pages
}
