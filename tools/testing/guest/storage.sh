# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# The kernel's own clients on the Rust driver: IPoIB, and NVMe over RDMA.
#
# lab: --guests 2

test_ipoib_carries_tcp() {
	start_ipoib
	head -c 2M /dev/urandom >/tmp/data
	on 1 sh -c 'busybox nc -l -p 5001 -e sha256sum' &
	eventually shows LISTEN on 1 ss -Hltn 'sport = 5001'
	is "$(sha256sum </tmp/data)" busybox nc 10.1.0.2 5001 </tmp/data
	wait $!
}

profile_changes() { awk '{ sum += $5 } END { print sum }' "$debugfs/hfi1_0/cq_moderation"; }

# read_rate DEPTH: reads for three seconds, and prints how many reads there were in each.
read_rate() {
	fio --name vary --filename /dev/nvme0n1 --direct 1 --ioengine libaio --rw randread --iodepth "$1" \
		--time_based --runtime 3 --output-format terse | cut -d ';' -f 8
}

# DIM rounds its rates up to whole numbers a millisecond, so it cannot move in a guest that stays below
# 1000 a second, as on the debug kernel or a busy host. moderation.sh has a load that is faster.
dim_moves_if_it_can() {
	local depth rate
	for depth in 1 64 1 64 1 64; do
		rate=$(read_rate $depth)
		holds "$rate > 0"
		(($(profile_changes) == 0)) || return 0
	done
	((rate < 1000)) || fail "DIM has not moved at $rate reads a second"
}

test_nvme_keeps_data_and_dim_tunes_its_queues() {
	start_nvme
	verify_disk --size 8M
	shows '"adaptive-moderation":"?(on|true)' rdma -j -d resource show cq
	dim_moves_if_it_can
}

test_nvme_keeps_data_with_one_packet_in_a_hundred_faulted() {
	local guest
	for guest in 0 1; do
		on $guest sh -ec "cd $debugfs/hfi1_0/fault
			echo 1 >direction; echo 1 >probability; echo -1 >times; echo 0 >verbose; echo Y >enable"
	done
	verify_disk --size 8M
	for guest in 0 1; do
		on $guest sh -c "echo N >$debugfs/hfi1_0/fault/enable"
		shows 'tx:[1-9]' on $guest cat "$debugfs/hfi1_0/fault/fault_stats"
	done
	holds "$(counter hfi1_0 RcResend) > 0"
}

test_nvme_keeps_data_across_a_link_bounce() {
	local before
	before=$(counter hfi1_0 TxPkt)
	verify_disk --size 16M &
	eventually has_sent $((before + 500))
	labctl link hfi1_0 down
	await DOWN
	kill -0 $!
	labctl link hfi1_0 up
	wait $!
}

test_nvme_lets_go_of_everything() {
	nvme disconnect --nqn lab
	is '' eval "rdma resource show qp | sed -n '/type RC/p'"
	is '' rdma resource show mr
}
