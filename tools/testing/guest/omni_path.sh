# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# opa-fm and the Omni-Path tools on the Rust driver.
#
# lab: --sm opafm

far=$(lid hfi1_1)

# pma NAME ARGUMENT...: prints a counter of hfi1_1, and then that of each VL asked for.
pma() { opapmaquery -l "$far" "${@:2}" | sed -n "s/^ *$1  *\([0-9]*\)\$/\1/p" | xargs; }

test_the_sm_logs_no_error() { opafm_logs_no_error; }

test_opainfo_shows_both_ports() {
	is 2 eval 'opainfo | grep -c "PortState: *Active"'
	shows 'Link Quality: 5' opainfo -h 2
}

test_ibv_devinfo_shows_the_board() { shows 'board_id:.*Omni-Path Host Fabric Interface' ibv_devinfo -d hfi1_1; }

test_an_sl_that_has_no_vl_is_refused() { verbs_check sl; }

test_packets_fill_omni_paths_mtus() {
	is 10240 port hfi1_0 vl2mtu/0
	shows 'active_mtu:.*4096' ibv_devinfo -d hfi1_0
	is 6 verbs_check path_mtu
	verbs_check large_datagram
}

test_the_only_vl_has_every_engine_and_each_engine_a_vector() {
	local engine irq cpu0 cpu1
	pair ib_write_bw -q 16 -n 10
	for engine in {0..15}; do
		holds "$(get "/sys/class/infiniband/hfi1_0/hw_counters/SDEDscFdCn$engine,32") >= 320"
		read -r irq cpu0 cpu1 _ < <(grep "rhfi-sdma$engine@$(pci_address hfi1_0)" /proc/interrupts)
		holds "$cpu0 + $cpu1 > 0"
		is $((engine % 2)) get "/proc/irq/${irq%:}/smp_affinity_list"
	done
}

test_opasmaquery_reads_every_attribute() {
	local name pattern
	while read -r name pattern; do
		shows "$pattern" opasmaquery -l "$far" -o "$name"
	done <<-END
		nodeinfo DeviceId: 0x24f1
		nodeaggr guest0 hfi1_1
		portinfo NeighborNodeGuid: *0x0011750101000001
		pstateinfo NeighborNormal: True
		pkey 0x8001 +0x7fff +0xffff
		slsc SC: 00 15
		scsl SL: 00 15
		scvlt VLT: 00 01
		scvlnt VLNT: 00 01
		bfrctrl VL 0 *: D: +[1-9]
		vlarb Low Priority
		ledinfo LedInfo: 0
		conginfo Capacity: 0
	END
	shows 'DeviceId: 0x24f1' opasmaquery -o nodeinfo 1
	shows 'QSFP Copper' opasmaquery -l "$far" -o cableinfo
}

test_a_trap_tells_the_sa_of_a_new_description() {
	printf 'renamed node' >/sys/class/infiniband/hfi1_1/node_desc
	eventually shows 'renamed node' opasaquery -o node -l "$far"
}

test_infiniband_management_answers_too() {
	is Active field LinkState smpquery portinfo "$far"
}

test_datagrams_flow_and_are_counted_by_vl() {
	modprobe rhfi_load
	opapmaquery -l "$far" -o clearportstatus -n 0x2
	burst 100
	stop_load
	shows '^1[0-9][0-9] 10[0-9] 0$' pma 'Rcv Pkts' -o getdatacounters -n 0x2 -w 0x3
}

test_transmit_waits_are_flit_times_and_clear_by_counter() {
	opapmaquery -l "$far" -o clearportstatus -n 0x2
	labctl stall hfi1_1 --vl 0 --cycles 1000
	labctl stall hfi1_1 --vl 15 --cycles 10
	is '2020 2000 0 20' pma 'Xmit Wait' -o getportstatus -m 1 -w 0x8003
	opapmaquery -l "$far" -o clearportstatus -n 0x2 -e 0xfdffffe0
	is '2020 20' pma 'Xmit Wait' -o getdatacounters -n 0x2 -w 0x8000
	opapmaquery -l "$far" -o clearportstatus -n 0x2 -e 0x02000000
	is '0 0 0' pma 'Xmit Wait' -o getportstatus -m 1 -w 0x8001
	refuses 'Bad Status|[Ff]ailed' opapmaquery -l "$far" -o getportstatus -m 1 -w 0x100
}

test_errors_are_counted() {
	modprobe rhfi_load
	inject hfi1_0 1 0x65 3
	put "$load/burst" 3
	eventually is 3 pma 'Rcv Rmt Phys. Errors' -o geterrorcounters -n 0x2
	is 3 pma 'Error Counter Summary' -o getdatacounters -n 0x2
	shows 'Rcv Constraint Info +N/A' opapmaquery -l "$far" -o geterrorinfo -n 0x2
	opapmaquery -l "$far" -o clearerrorinfo -n 0x2
	stop_load
}

test_opaportconfig_sets_the_led_and_the_width() {
	opaportconfig -l "$far" ledon
	shows 'LedEnabled: On' opasmaquery -l "$far" -o portinfo
	opaportconfig -h 2 -w 4
	opaportconfig -h 2 bounce
	eventually shows 'LinkWidth +Act: 3 ' opaportinfo -h 2
	opaportconfig -h 2 -w 15
	opaportconfig -h 2 disable
	eventually shows Disabled opainfo -h 2
	opaportconfig -h 2 enable
	await ACTIVE
}

test_no_physical_lanes_is_a_link_down() {
	dmesg --clear
	labctl fault hfi1_1 no-lanes
	shows '02:00.0: link down' dmesg
	await ACTIVE
}

test_a_width_outside_the_policy_bounces_the_link() {
	reconfigure_opafm 's|<MaxDroppedLanes>3<|<MaxDroppedLanes>1<|'
	eventually shows 'LinkWidthDnGrd.* En: 3,4 ' opainfo -h 2
	dmesg --clear
	labctl width hfi1_1 3
	in_state hfi1_1 ACTIVE
	labctl width hfi1_1 2
	shows 'link down: WidthPolicy' dmesg
	await ACTIVE
	shows 'ActTx: 4 ' opainfo -h 2
}

test_an_m_key_locks_others_out() {
	reconfigure_opafm 's|<LidStrategy>|<MKey>0x1234</MKey>&|'
	eventually is 0x0000000000001234 field Mkey smpquery -K -y 0x1234 portinfo "$far"
	shows 'M_KEY: +0x0+ ' opasmaquery -l "$far" -o portinfo
	refuses 'iberror: failed' ibportstate -t 200 "$far" 1 reset
	# This tool ends with status 0 whatever has happened.
	shows 'Unable to send port information' opaportconfig -l "$far" bounce
	in_state hfi1_1 ACTIVE
	holds "$(field MkeyViolations smpquery portinfo "$far") >= 2"
}
