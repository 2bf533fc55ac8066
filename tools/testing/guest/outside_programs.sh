# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# libfabric, UCX and qperf over the verbs, on Debian's kernel, with hfi1 as the control. Guest 1 serves.
#
# long: --kernel debian --guests 2 --ipoib --packages qperf,libfabric-bin,ucx-utils
# long: --kernel debian --guests 2 --ipoib --packages qperf,libfabric-bin,ucx-utils --driver c

# with_server PORT SERVER CLIENT: runs two command lines that meet at a TCP port.
with_server() {
	on 1 timeout $((4 * PATIENCE)) sh -c "$2" &
	eventually shows LISTEN on 1 ss -Hltn "sport = $1"
	timeout $((4 * PATIENCE)) sh -c "$3"
	wait $!
}

test_fi_pingpong() {
	local type run
	for type in msg rdm dgram; do
		run="fi_pingpong -p verbs -e $type -c -I 20 -S 2000"
		crosses 40000 with_server 47592 "$run" "$run guest1"
	done
}

# Debian's build finds its peer through MPI.
test_ucx_perftest_over_rc() {
	crosses 200000 mpirun -H guest0,guest1 ucx_perftest -d hfi1_0:1 -x rc_verbs -t am_lat -D bcopy -s 1000 -n 200 -w 10
}

# Documentation/verbs.rst says why this is not a test of UCT.
test_ucx_perftest_over_ud() {
	crosses 200000 mpirun -H guest0,guest1 -x UCX_TLS=ud_verbs ucx_perftest -t tag_lat -s 1000 -n 200 -w 10
}

test_qperf() {
	crosses 100000 with_server 19765 qperf 'qperf guest1 -t 1 -to 60 rc_lat uc_lat ud_lat rc_bw rc_rdma_read_bw rc_rdma_write_bw ver_rc_fetch_add quit'
}
