# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# A process that is killed, or loses its adapter, in the middle of a transfer. The IOMMU stops any
# DMA to a page that has been given back, and the debug kernel reports what else goes wrong.
#
# long: --psm --sm rhfi --iommu --append kmemleak=on

# shellcheck source=tools/testing/lib_psm.sh
. /rhfi/src/tools/testing/lib_psm.sh

address=0000:02:00.0

set_up() {
	await ACTIVE
	dmesg --clear
}

tear_down() { end_ranks; }

pins_of() { awk '$1 == "VmPin:" { print $2 }' "/proc/$(pid_of "$1")/status"; }

is_stopped() { matches '^State:.T' "$(<"/proc/$(pid_of "$1")/status")"; }

# Stops the rank at a moment when it has pages pinned, if this is one.
stops_with_pins() {
	signal_rank "$1" STOP && eventually is_stopped "$1" && (($(pins_of "$1") > 0)) && return
	signal_rank "$1" CONT
	return 1
}

is_tidy() {
	wait "${rank_jobs[@]}"
	eventually is 0 pinned_pages
	is $'4\n4' cat /sys/class/infiniband/hfi1_{0,1}/nfreectxts
	is '' eval "dmesg | sed -n '/DMAR.*fault/p'"
	exchange_by expected -s 9,1048579
}

test_a_process_is_killed() {
	local victim
	for victim in 0 1; do
		start_transfer
		eventually stops_with_pins $victim
		signal_rank $victim KILL
		# Its peer goes on sending to the context that has gone.
		eventually shows 'has ended with 137$' cat /tmp/rank-$victim
		end_ranks
		is_tidy
	done
}

# Neither has stopped first, so both have packets in flight.
test_both_processes_are_killed() {
	for _ in 1 2 3; do
		start_transfer
		end_ranks
		is_tidy
	done
}

test_the_driver_is_unbound_under_a_process_that_cannot_run() {
	start_transfer
	eventually stops_with_pins 1
	put /sys/bus/pci/drivers/rhfi/unbind $address
	is 0 pins_of 1
	signal_rank 0 KILL
	eventually is 0 pinned_pages
	put /sys/bus/pci/drivers/rhfi/bind $address
	signal_rank 1 CONT
	eventually shows "has ended with $((128 + $(kill -l BUS)))\$" cat /tmp/rank-1
	await ACTIVE
	is_tidy
}

test_the_driver_is_unbound_under_a_running_process() {
	start_transfer
	put /sys/bus/pci/drivers/rhfi/unbind $address
	# It may see a failed call first. The status 3 would mean wrong data.
	eventually shows 'has ended with (1|134|135)$' cat /tmp/rank-1
	end_ranks
	put /sys/bus/pci/drivers/rhfi/bind $address
	await ACTIVE
	is_tidy
}

test_nothing_has_leaked() {
	rmmod rhfi
	nothing_has_leaked
}
