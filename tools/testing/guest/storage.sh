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

# DIM rounds its rates up to whole numbers a millisecond, so it sees no change below 1000 completions
# a second. Batches lift a slow guest above that.
dim_has_moved() {
	local batch
	for batch in 1 64; do
		(($(profile_changes) == 0)) || return 0
		fio --name vary --filename /dev/nvme0n1 --direct 1 --ioengine libaio --rw randread --size 2M \
			--iodepth $batch --iodepth_batch $batch --iodepth_batch_complete $batch >/dev/null
	done
	holds "$(profile_changes) > 0"
}

test_nvme_keeps_data_and_dim_tunes_its_queues() {
	start_nvme
	verify_disk --size 8M
	shows '"adaptive-moderation":"?(on|true)' rdma -j -d resource show cq
	# Under lockdep and KASAN this disk does under 100 requests a second. There, it is moderation.sh
	# that makes DIM move.
	[[ -e /proc/lockdep ]] || eventually dim_has_moved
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
