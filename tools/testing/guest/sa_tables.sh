# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# rhfi-sm's SA beside OpenSM's on one fabric: whole tables, and osmtest's slow flows.
#
# long: --topology Documentation/examples/two-leaves.net --sm none

set_up() {
	cd "$(mktemp -d)" || return
	export OSM_CACHE_DIR=$PWD OSM_TMP_DIR=$PWD
}

tear_down() {
	stop_sm
	tail -n 20 ./*sm.log
}

# start_sm opensm|rhfi-sm OPTION...
start_sm() {
	local log=(--log_file stdout)
	[[ $1 == opensm ]] || log=(--connect-roots)
	stdbuf -oL "$@" "${log[@]}" &>"$1.log" &
	sm_pid=$!
	eventually grep -q 'SUBNET UP' "$1.log"
}

stop_sm() {
	[[ -z ${sm_pid-} ]] || { kill -KILL "$sm_pid" && wait "$sm_pid"; } || true
	sm_pid=
}

test_osmtest_passes_all_its_flows_against_opensms_inventory() {
	local sm flow
	for sm in opensm rhfi-sm; do
		start_sm $sm
		[[ $sm != opensm ]] || shows 'TEST .* PASS' osmtest -f c -l osmtest.log
		for flow in a s; do shows 'TEST .* PASS' osmtest -f $flow -l osmtest.log; done
		stop_sm
	done
}

# table QUERY...: prints each record on a line, in a fixed order. A switch's records name the port that
# the SM came in by. For the far leaf alone that is 3 or 4, whichever route is answered first.
table() {
	saquery -C hfi1_1 -t "${PATIENCE}000" "$@" | grep -Ev 'ActCount|MulticastFDBTop' |
		awk '/^[A-Za-z]/ && NR > 1 { print "" } { gsub(/[ \t.]+/, " "); printf "%s;", $0 } END { print "" }' |
		sed -E 's/(LocalPort:|port_num) [34];/\1 3 or 4;/' | sort
}

tables() {
	local query
	for query in NR PIR VLAR LR GIR SWIR SMIR MCMR PR 'PR --sl 1 --numb_path 1' 'PR --pkey 0x8012'; do
		# shellcheck disable=SC2086 # The query is words.
		table $query
	done
	# OpenSM swaps the bytes of the other blocks' numbers.
	table PKTR --smkey 1 | grep ' Block 0;'
	# It knows only the tables that it has set, which leaves out those of a switch's port 0.
	table SL2VL | grep -v ' OutPort 0;'
}

test_saquery_gets_the_tables_that_opensm_gives() {
	local sm
	printf '%s\n' 'lmc 1' 'qos TRUE' 'qos_sl2vl 0,1,2,15,0,0,0,0,0,0,0,0,0,0,0,0' >opensm.conf
	cat >partitions.conf <<-EOF
		Default=0x7fff, ipoib: ALL=full;
		blue=0x12, ipoib, sl=2, mtu=5: ALL_CAS=limited, SELF=full;
		red=0x13, ipoib: SELF=full;
	EOF
	for sm in opensm rhfi-sm; do
		start_sm $sm -F opensm.conf --Pconfig partitions.conf
		tables >"$sm.tables"
		stop_sm
	done
	diff opensm.tables rhfi-sm.tables
}
