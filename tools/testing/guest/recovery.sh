# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# The faults of the chip that hfi1 recovers from. That it does so here shows that they are fair.
#
# lab:
# long: --driver c

cce_status=0x18 err_en_8051=0x6020f0

set_up() {
	await ACTIVE
	dmesg --clear
}

tear_down() {
	labctl fault hfi1_0 none
}

is_rust() { [[ -d /sys/module/rhfi ]]; }

bounce() {
	labctl link hfi1_0 down
	await DOWN
	labctl link hfi1_0 up
	await ACTIVE
}

carries_traffic() { checked_ping_pong rc 10 -s 16384 --chk; }

# freezes COUNT: the log has that many freezing errors, and the last freeze has ended.
freezes() { is "$1" grep -cE 'Pio reports the errors 0x8$|PIO Error: PioSbMemFifo0' <(dmesg) && holds "$(register $cce_status) == 0"; }

# The traffic is one connection that ends at any failed WR or wrong byte. In a ping-pong, a freeze
# could take the last ACK of an end that then exits.
test_the_same_freezing_error_is_survived_three_times_under_traffic() {
	local count traffic status=0
	verbs_check traffic >/dev/null &
	traffic=$!
	for count in 1 2 3; do
		sends 200
		labctl fault hfi1_0 freeze
		eventually freezes $count
	done
	sends 200
	kill $traffic
	wait $traffic || status=$?
	holds "$status == 128 + $(kill -l TERM)"
}

test_a_freeze_that_never_shows_is_survived() {
	labctl fault hfi1_0 timeout freeze
	bounce
	shows 'Time out waiting for SPC freeze|timed out waiting for the SPC freeze' dmesg
	carries_traffic
}

test_an_sdma_halt_that_never_shows_is_survived() {
	local engine=0x1a00000
	labctl fault hfi1_0 timeout sdma-halt
	# A tail beyond the descq halts the engine.
	register $((engine + 0x20)) 0xffff
	eventually shows 'timeout waiting for engine to halt|timed out waiting for an SDMA engine to halt' dmesg
	eventually shows '9$' register $engine
	carries_traffic
}

test_a_logical_state_that_stays_up_is_forced_down() {
	labctl fault hfi1_0 timeout logical-down
	bounce
	shows 'logical state forced to LINK_DOWN|timed out waiting for the port to go Down' dmesg
	carries_traffic
}

test_a_failed_send_context_is_started_again() {
	# hfi1 gives its kernel contexts the highest numbers.
	local context=158
	! is_rust || context=0
	register $((0x2000000 + context * 0x10000 + 0xffc0)) 0
	eventually shows "SendContext.$context. reports|Send Context [0-9]+.$context. Error" dmesg
	eventually is 0x0000000000000000 register $((0x1900040 + context * 0x100))
	eventually is 0x0000000000000000 register $((0x1900008 + context * 0x100))
	carries_traffic
}

test_a_lost_heartbeat_is_reported_and_masked() {
	labctl fault hfi1_0 heartbeat
	eventually shows 'Lost 8051 heartbeat|lost its heartbeat' dmesg
	eventually shows '[D9]$' register $err_en_8051
	carries_traffic
}
