# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# libpsm2 between two guests. The run with hfi1 at both ends proves the emulator.
#
# long: --psm --guests 2 --driver c
# long: --psm --guests 2 --driver c,rust
# long: --psm --guests 2

# shellcheck source=tools/testing/lib_psm.sh
. /rhfi/src/tools/testing/lib_psm.sh

tear_down() {
	end_ranks
	labctl loss guest0
}

test_messages_cross_by_pio() { exchange_by pio; }

test_messages_cross_by_sdma() { exchange_by sdma; }

test_messages_cross_by_expected_receives() {
	exchange_by expected
	have_grown '.suppressed_headers > 0'
}

test_small_messages_cross_by_expected_receives_too() {
	settings=(PSM2_MQ_RNDV_HFI_THRESH=1)
	exchange_by expected -s 10241,12288,16385,40001 -w 8
}

test_two_processes_share_each_context() {
	ranks=4 settings=(PSM2_RANKS_PER_CONTEXT=2)
	exchange_by expected -s 0,9,4097,20000,1048579,2097152
	# There are two ranks at each end, and they name one context.
	is 2 eval "grep -ho 'on context .*' /tmp/rank-* | sort -u | wc -l"
}

test_an_ordinary_user_needs_8_mib_of_locked_memory() {
	wrapper=(prlimit --memlock=$((8 << 20)) setpriv --reuid 1000 --regid 1000 --clear-groups)
	exchange_by expected
	# These are more than can be pinned at once.
	exchange_by expected -s 4194304 -w 4
}

test_fi_pingpong_passes() {
	local run=(timeout $((2 * PATIENCE)) fi_pingpong -p psm2 -e rdm -c -I 2 -S)
	local size
	for size in 64 1048576; do
		mark
		on 1 "${run[@]}" $size &
		eventually shows LISTEN on 1 ss -Hltn 'sport = 47592'
		"${run[@]}" $size guest1
		wait $!
		have_grown ".kdeth_eager_packets >= 2 and .bytes_received >= 2 * $size"
	done
	have_grown '.kdeth_expected_packets >= 200'
}

test_a_transfer_survives_lost_packets() {
	local way
	labctl loss guest0 --drop 2
	for way in pio sdma expected; do
		exchange_by $way -s 8,4097,20000,1048579 -n 4
		# The counts of the two ends are not taken at the same moment.
		has_lost 5
	done
}

# has_lost PACKETS: the two ports have sent so many more than they have received since `mark`.
has_lost() {
	local now
	now=$(counts 0 && counts 1)
	holds "$(jq -s 'map(select(.packets_sent) | .packets_sent - .packets_received) | .[2] + .[3] - .[0] - .[1]' \
		<<<"${marks[*]}$now") >= $1"
}

test_a_transfer_survives_a_pulled_cable() {
	start_transfer
	labctl link guest0 down
	await DOWN
	labctl link guest0 up
	await_both
	mark
	eventually have_grown '.kdeth_expected_packets > 300'
	rm /tmp/go-on
	finish_ranks
}

# overflow COUNT OPTION...: the far rank reads nothing until that count of its port has grown.
overflow() {
	# By default a sender stops long before the queue is full.
	settings=(PSM2_FLOW_CREDITS=8192 PSM2_NUM_SEND_DESCRIPTORS=8192)
	mark
	start_ranks -z "${@:2}"
	eventually has_grown 1 ".$1 > 0"
	signal_rank 1 CONT
	finish_ranks
	have_grown ".bytes_received >= $bytes"
}

test_a_transfer_survives_a_full_rcvhdrq() { overflow rcvhdrq_full_drops -s 8 -w 3000; }

test_a_transfer_survives_full_eager_buffers() { overflow eager_full_drops -s 60000 -w 160; }

test_nothing_stays_pinned() {
	local guest
	for guest in 0 1; do
		is 0 on $guest bash -c '. /rhfi/src/tools/testing/lib.sh && pinned_pages'
		is 4 on $guest cat /sys/class/infiniband/hfi1_0/nfreectxts
	done
}
