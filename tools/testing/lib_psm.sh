# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034,SC2154 # lib.sh and the suites share the variables.
#
# What the suites of PSM2 share. libpsm2 takes another way without a word, so each transfer is
# judged by the counters of both ports too.

# The variables that each rank gets, and the command that it runs under.
settings=() wrapper=() ranks=2 rank_jobs=()
ports=(guest0 guest1) devices=(hfi1_0 hfi1_0)
if [[ -e /sys/class/infiniband/hfi1_1 ]]; then
	ports=(hfi1_0 hfi1_1) devices=(hfi1_0 hfi1_1)
fi

# at N COMMAND...: runs a command at this end of the cable if N is even, and else at the far one.
at() { if (($1 % 2)); then far "${@:2}"; else "${@:2}"; fi; }

run_rank() {
	local rank=$1 status=0 host=guest0 local_settings=()
	# Within a guest, libpsm2 would go through shared memory.
	[[ ${ports[0]} == guest0 ]] || host=localhost local_settings=('PSM2_DEVICES=self,hfi' "HFI_UNIT=$((rank % 2))")
	((ranks == 2)) || local_settings+=("MPI_LOCALNRANKS=$((ranks / 2))" "MPI_LOCALRANKID=$((rank / 2))")
	at "$rank" env PATIENCE="$PATIENCE" "${local_settings[@]}" "${settings[@]}" "${wrapper[@]}" \
		psm_check "${@:2}" "$rank" $ranks $host "$tcp" || status=$?
	echo "rank $rank has ended with $status"
}

# start_ranks OPTION...: starts psm_check at both ends. Rank N writes to /tmp/rank-N.
start_ranks() {
	local rank
	tcp=$((20000 + RANDOM % 10000)) rank_jobs=()
	rm -f /tmp/rank-*
	for ((rank = 0; rank < ranks; rank++)); do
		run_rank $rank "$@" &>/tmp/rank-$rank &
		rank_jobs+=($!)
	done
}

pid_of() { sed -n 's/^rank .* is process \([0-9]*\).*/\1/p' "/tmp/rank-$1"; }

# signal_rank RANK SIGNAL: waits until the rank is connected, and signals it.
signal_rank() {
	eventually grep -q "^rank $1 is process" "/tmp/rank-$1"
	at "$1" env kill -s "$2" "$(pid_of "$1")"
}

# Waits until every rank has succeeded. Sets $bytes to what those at one end have checked.
finish_ranks() {
	local rank
	wait "${rank_jobs[@]}"
	cat /tmp/rank-*
	for ((rank = 0; rank < ranks; rank++)); do
		matches 'has ended with 0$' "$(</tmp/rank-$rank)" || fail "rank $rank has failed"
	done
	bytes=$(awk '/^rank [0-9]*[02468] has checked/ { sum += $5 } END { print sum }' /tmp/rank-*)
}

# Kills the ranks that are still there.
end_ranks() {
	local rank pid
	rm -f /tmp/go-on
	for rank in "${!rank_jobs[@]}"; do
		pid=$(pid_of "$rank")
		[[ -z $pid ]] || grep -q 'has ended' "/tmp/rank-$rank" || at "$rank" env kill -s KILL "$pid" || true
	done
}

# counts END: prints the emulator's counts of a port, and the bytes that the port itself has counted.
counts() {
	local words
	words=$(at "$1" cat "/sys/class/infiniband/${devices[$1]}/ports/1/hw_counters/RxWords") || return
	echo "{\"bytes_received\": $((4 * words))}" && labctl stats "${ports[$1]}"
}

mark() { marks=("$(counts 0)" "$(counts 1)"); }

# has_grown END CONDITION: the jq expression is true of what the end's counts have gained since `mark`.
has_grown() {
	local now
	now=$(counts "$1") || return
	jq -cse "(.[0] + .[1]) as \$old | .[2] + .[3] | with_entries(select(.value | numbers) | .value -= \$old[.key]) |
		($2) or (debug | false)" <<<"${marks[$1]}$now" >/dev/null || fail "not true of ${ports[$1]}: $2"
}

# have_grown CONDITION: the same of both ends.
have_grown() { has_grown 0 "$1" && has_grown 1 "$1"; }

# has_crossed pio|sdma|expected: $bytes have come to each end in that way, but for a few small messages.
has_crossed() {
	local way packets=$((bytes * 95 / 100 / $(port hfi1_0 vl2mtu/0)))
	local pio=.kdeth_pio_packets sdma=.kdeth_sdma_packets eager=.kdeth_eager_packets expected=.kdeth_expected_packets
	holds "$packets > 0"
	case $1 in
	pio) way="$pio >= $packets and $eager >= $packets and $sdma + $expected == 0" ;;
	sdma) way="$sdma >= $packets and $eager >= $packets and $expected == 0" ;;
	expected) way="$sdma >= $packets and $expected >= $packets" ;;
	esac
	have_grown ".bytes_received >= $bytes and $way"
}

# exchange_by pio|sdma|expected OPTION...: checked messages cross in that way. The last way is libpsm2's default.
exchange_by() {
	local settings=("${settings[@]}")
	case $1 in
	pio) settings+=(PSM2_SDMA=0 PSM2_TID=0) ;;
	sdma) settings+=(PSM2_SDMA=2 PSM2_TID=0) ;;
	esac
	mark
	start_ranks "${@:2}"
	finish_ranks
	has_crossed "$1"
}

# Starts large messages that go on until /tmp/go-on is removed, and waits until they flow.
start_transfer() {
	touch /tmp/go-on
	mark
	start_ranks -f /tmp/go-on -s 8,5000,20000,1048579 -w 2
	eventually have_grown '.kdeth_expected_packets > 300'
}
