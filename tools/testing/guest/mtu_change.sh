# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# opa-fm lowers a VL's MTU under traffic. The retries take most of a minute.
#
# long: --sm opafm

test_a_lowered_mtu_fails_only_the_qps_that_are_above_it() {
	local sent discards server write=(ib_write_bw "${perftest_options[@]}" --rdma_cm -p 7175 --run_infinitely)
	start_ipoib
	"${write[@]}" -d hfi1_1 &
	server=$!
	eventually shows 'LISTEN.*:7175' rdma resource show cm_id
	sent=$(counter hfi1_0 TxPkt) discards=$(counter hfi1_0 XmitDscd)
	refuses 'Failed status 12' "${write[@]}" -d hfi1_0 --bind_source_ip 10.1.0.1 10.1.0.2 &
	eventually has_sent $((sent + 1000))
	reconfigure_opafm 's|<MaxMTU>Unlimited<|<MaxMTU>4096<|; s|<Name>Admin</Name>|&<MaxMTU>4096</MaxMTU>|'
	eventually is 4096 port hfi1_0 vl2mtu/0
	wait $!
	kill $server
	holds "$(counter hfi1_0 XmitDscd) > $discards"
	ping_pongs -s 4096
}
