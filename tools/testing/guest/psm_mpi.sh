# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# Open MPI over PSM2 on four guests under two leaves, with NVMe-oF beside it.
#
# long: --psm --guests 4 --topology Documentation/examples/two-leaves.net --ipoib

# The bytes of a round in allreduce.c.
round=$((65536 * 8))
guests=(0 1 2 3)

tear_down() { rm -f /tmp/go-on; }

# has_expected GUEST PACKETS
has_expected() { holds "$(figure "guest$1" .kdeth_expected_packets) >= $2"; }

# Waits until each guest has had a further round's worth of expected packets.
await_a_round() {
	local guest before=()
	for guest in "${guests[@]}"; do before[guest]=$(figure "guest$guest" .kdeth_expected_packets); done
	for guest in "${guests[@]}"; do
		eventually has_expected "$guest" $((before[guest] + round / $(port hfi1_0 vl2mtu/0)))
	done
}

spine_packets() { echo $(($(figure leaf0:3 .packets_sent) + $(figure leaf0:4 .packets_sent))); }

test_the_program_builds() {
	local guest
	mpicc -Wall -Werror -O -o /tmp/allreduce /rhfi/src/Documentation/examples/allreduce.c
	for guest in 1 2 3; do on $guest sh -c 'cat >/tmp/allreduce; chmod +x /tmp/allreduce' </tmp/allreduce; done
}

test_the_lab_chooses_psm2_as_the_manual_says() {
	local before
	before=$(spine_packets)
	shows '^4 ranks agree on every sum' mpirun -H guest0,guest1,guest2,guest3 /tmp/allreduce
	for guest in "${guests[@]}"; do has_expected "$guest" $((round / $(port hfi1_0 vl2mtu/0))); done
	holds "$(spine_packets) - $before >= $round / $(port hfi1_0 vl2mtu/0)"
}

test_a_job_and_a_disk_share_the_fabric() {
	local job
	start_nvme
	touch /tmp/go-on
	mpirun --mca pml cm --mca mtl psm2 -H guest0,guest1,guest2,guest3 /tmp/allreduce /tmp/go-on >/tmp/output &
	job=$!
	await_a_round
	verify_disk --size 4M
	await_a_round
	rm /tmp/go-on
	wait $job
	shows '^4 ranks agree on every sum' cat /tmp/output
}
