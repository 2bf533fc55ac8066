# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # simulators.sh sets the variables.
#
# rhfi-sm's SA, with OpenSM as the control. A simulator carries only the first segment of a table, so
# each query here is for one record. The guest suites osmtest and sa_tables have the rest.
#
# simulator: ibsim
# simulator: rhfi

# shellcheck source=tools/testing/simulators.sh
. tools/testing/simulators.sh

# bring_up opensm|rhfi-sm OPTION...
bring_up() {
	local log=(--log_file stdout)
	[[ $1 == opensm ]] || log=()
	background "$1.log" ibsim-run stdbuf -oL "$@" "${log[@]}"
	eventually grep -q 'SUBNET UP' "$1.log"
}

# Prints the SA's answers to H3. Each must have a record, unless its query starts with "none".
answers() {
	local query answer pair="--slid $full --dlid $own"
	while read -r query; do
		# shellcheck disable=SC2086 # The query is words.
		answer=$(at H3 sim saquery ${query#none } </dev/null 2>&1) || [[ $query == none* ]] || fail "$query: $answer"
		if [[ $query == none* ]]; then [[ $answer != *dump* ]]; else [[ $answer == *dump* ]]; fi || fail "$query: $answer"
		echo "$query"$'\n'"$answer" | awk '!/ActCount|MulticastFDBTop|^ibwarn/'
	done <<-EOF
		NR $((full + 1))
		NR $leaf
		none NR $limited
		PIR $((full + 1))
		PIR $leaf/3
		SL2VL $own
		SL2VL $leaf/1/3
		VLAR $leaf/3/1
		VLAR $own/1/3
		PKTR $own/1/0 --smkey 1
		none PKTR $own/1/0
		LR $((full + 1))
		GIR $own/0
		SWIR $leaf
		SMIR
		MCMR --mgid ff12:401b:8012::ffff:ffff
		none MCMR --mgid ff12:401b:8013::ffff:ffff
		none MCMR --mgid ff12:401b:8012::ffff:ffff --hop_limit 1
		none SR
		none IIR
		PR $pair
		PR $pair --sl 1
		PR $pair --pkey 0x8012 --mtu $((0x44))
		PR --slid $full --dlid $((full + 1))
		PR --slid $full --dgid fe80::10:7 --numb_path 1
		PR --dgid ff12:401b:8013::ffff:ffff
		none PR $pair --sl 3
		none PR $pair --pkey 0xffff
		none PR $pair --dgid fe80::10:3
		none PR --slid $own --dlid $limited
	EOF
}

test_saquery_gets_the_answers_that_opensm_gives() {
	local sm own full limited leaf
	printf '%s\n' 'lmc 1' 'qos TRUE' 'qos_sl2vl 0,1,2,15,0,0,0,0,0,0,0,0,0,0,0,0' >opensm.conf
	cat >partitions.conf <<-EOF
		Default=0x7fff, ipoib: ALL=limited, SELF=full, ALL_SWITCHES=full;
		blue=0x12, ipoib, sl=2, mtu=5: ALL_CAS=limited, 0x100003=full;
		red=0x13, ipoib, rate=7: SELF=full;
	EOF
	for sm in opensm rhfi-sm; do
		start_tree --radix 4
		bring_up $sm -F opensm.conf --Pconfig partitions.conf
		# A switch's records name the port that the SM came in by. Only its own leaf has no other.
		own=$(lid_of H3) full=$(lid_of H1) limited=$(lid_of H2) leaf=$(lid_of L0)
		answers >"$sm.answers"
		stop_all
	done
	diff -U 12 opensm.answers rhfi-sm.answers
}

# Its other flows need whole tables or timeouts, and do not pass here under OpenSM either.
test_osmtest_passes_its_inventory_and_event_flows() {
	local sm flow
	for sm in opensm rhfi-sm; do
		start_tree --radix 4
		bring_up $sm
		for flow in c e; do
			# Under ibsim's library, osmtest may hang after its verdict.
			SIM_HOST=H3 background "$sm-$flow.log" ibsim-run stdbuf -oL osmtest -f $flow
			eventually grep -q 'OSMTEST: TEST' "$sm-$flow.log"
			shows 'OSMTEST: TEST .* PASS' cat "$sm-$flow.log"
		done
		stop_all
	done
}
