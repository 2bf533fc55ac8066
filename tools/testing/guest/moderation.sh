# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# DIM's choices on their way from ib_core to the chip, with either dimlib.
#
# lab: --dimlib rust
# long: --dimlib c

tear_down() {
	stop_load
	rdma dev set hfi1_1 adaptive-moderation on
}

# Stops the load, and says whether the CQ is left with some moderation.
rests_moderated() {
	local count
	put "$load/depth" 64 && sleep 0.2 && put "$load/depth" 0 &&
		eventually is "$(count sent)" count received &&
		read -r count _ < <(receive_cq hfi1_1) && holds "$count > 1"
}

follows_dim() {
	local count usec changes steps
	modprobe rhfi_load "poll=$1"
	is '1 0 0' receive_cq hfi1_1
	eventually rests_moderated
	read -r count usec changes < <(receive_cq hfi1_1)
	holds "$changes > 0"
	# A step of the chip's timer is 64 cycles of 1242 ps.
	steps=$((usec * 1000000 / (64 * 1242)))
	is "$count $((steps > 255 ? 255 : steps))" figure hfi1_1 \
		'.receive_contexts[1] | "\(.moderation_packets) \(.moderation_steps)"'
	# The timer delivers what is too few for the count.
	burst 1

	stop_load
	is 1 figure hfi1_1 '.receive_contexts[1].moderation_packets'
}

test_the_chip_follows_a_softirq_cq() { follows_dim softirq; }

test_the_chip_follows_a_workqueue_cq() { follows_dim workqueue; }

test_a_cq_without_dim_does_not_hold_back_one_with_it() {
	modprobe ib_ipoib
	follows_dim softirq
	rmmod ib_ipoib
}

# Prints the line of cq_profiles for the CQ that the load receives on.
receive_cq_profiles() { tail -n 1 "$debugfs/hfi1_1/cq_profiles"; }

# context_gets [PACKETS]: once the CQ asks for moderation, its context is set to that, or to PACKETS.
context_gets() {
	local count context
	eventually rests_moderated
	read -r count _ < <(receive_cq hfi1_1)
	read -r _ context _ < <(receive_cq_profiles)
	is "${1:-$count}" figure hfi1_1 ".receive_contexts[$context].moderation_packets"
}

# Two vectors and four spares make six contexts for CQs with DIM.
test_idle_cqs_do_not_hold_back_a_busy_one() {
	modprobe rhfi_load idle=5
	context_gets
}

test_thousands_of_qps_of_a_process_do_not_hold_back_a_busy_cq() {
	coproc { exec verbs_stress many_qps; }
	read -r <&"${COPROC[0]}"
	modprobe rhfi_load
	context_gets
	kill "$COPROC_PID"
}

test_cqs_share_a_context_when_none_is_left() {
	modprobe rhfi_load idle=6
	context_gets 1
	burst 1
	stop_load
	modprobe rhfi_load
	shows '^[0-9]+ 1 1/0 ' receive_cq_profiles
}

test_a_cq_shows_its_completions_and_its_time_at_each_profile() {
	local count usec profile completions events per_event times start=${EPOCHREALTIME/./} made read
	modprobe rhfi_load
	made=${EPOCHREALTIME/./}
	shows '^[0-9]+ 1 1/0 0 0 - 1/0:[0-9]+$' receive_cq_profiles
	burst 1
	shows ' 1/0 1 1 1.00 1/0:' receive_cq_profiles

	eventually rests_moderated
	read -r count usec _ < <(receive_cq hfi1_1)
	read=${EPOCHREALTIME/./}
	read -r _ _ profile completions events per_event times < <(receive_cq_profiles)
	is "$count/$usec" echo "$profile"
	is "$completions" count received
	holds "$events < $completions && ${per_event/./} == 100 * $completions / $events"
	shows ",$profile:[0-9]" echo "$times"
	# The times, each rounded down, add up to the age of the CQ.
	times=$(tr , '\n' <<<"$times" | awk -F : '{ sum += $2 } END { print sum }')
	holds "$times >= ($read - $made) / 1000 - 16 && $times <= (${EPOCHREALTIME/./} - $start) / 1000"
}

test_a_fixed_setting_overrides_dim() {
	local file=$debugfs/hfi1_1/fixed_moderation
	modprobe rhfi_load
	put "$file" '7 4'
	refuses 'Invalid argument' put "$file" '7 soon'
	is '7 4' cat "$file"
	is '[1,7]' figure hfi1_1 '[.receive_contexts[0, 1].moderation_packets] | tostring'
	burst 1
	put "$file" off
	is 1 figure hfi1_1 '.receive_contexts[1].moderation_packets'
}

test_adaptive_moderation_can_be_switched_off() {
	shows 'adaptive-moderation on' rdma -d dev show hfi1_1
	rdma dev set hfi1_1 adaptive-moderation off
	shows 'adaptive-moderation off' rdma -d dev show hfi1_1
	modprobe rhfi_load depth=16
	eventually has_received 5000
	is '1 0 0' receive_cq hfi1_1
}
