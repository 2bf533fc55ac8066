# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# The sources of the platform configuration, damaged data, and the two HFIs of one ASIC. The HFIs'
# losses differ, so one that took the other's would not train over a long cable.
#
# lab: --driver none --asic discrete
# long: --driver none --asic integrated

addresses=(0000:01:00.0 0000:02:00.0)

set_up() {
	labctl board hfi1_0
	labctl module hfi1_0 copper --loss 25
	labctl module hfi1_1 optical
	dmesg --clear
}

tear_down() {
	modprobe --remove rhfi
	rm -f /lib/firmware/hfi1_platform.dat
	put /sys/bus/pci/drivers_autoprobe 1
}

board() { cat "$debugfs/$1/board"; }

short_cables() {
	labctl module hfi1_0 copper
	labctl module hfi1_1 copper
}

test_both_hfis_are_probed_at_once() {
	local address probes
	put /sys/bus/pci/drivers_autoprobe 0
	modprobe rhfi pcie_force=1
	dmesg --clear
	for _ in 1 2; do
		probes=()
		for address in "${addresses[@]}"; do
			put /sys/bus/pci/drivers/rhfi/bind "$address" &
			probes+=($!)
		done
		wait "${probes[@]}"
		await INIT
		is $'8.0 GT/s PCIe\n8.0 GT/s PCIe' cat /sys/class/infiniband/*/device/current_link_speed
		is $'tuning Active, 12 dB\ntuning Passive, 36 dB' sort <(grep -h ^tuning "$debugfs"/hfi1_?/board)
		is 2 grep -c '^temperature 45 C' <(board hfi1_0 && board hfi1_1)
		for address in "${addresses[@]}"; do put /sys/bus/pci/drivers/rhfi/unbind "$address"; done
	done
	log_is_clean
}

test_the_flr_of_one_hfi_costs_the_other_only_a_bounce() {
	modprobe rhfi
	await INIT
	put /sys/bus/pci/drivers/rhfi/unbind "${addresses[0]}"
	put /sys/bus/pci/drivers/rhfi/bind "${addresses[0]}"
	await INIT
	# This time the other's module has been set up again before it is reset.
	put /sys/bus/pci/drivers/rhfi/unbind "${addresses[0]}"
	await DOWN
	eventually is Polling figure hfi1_1 .link
	put /sys/bus/pci/drivers/rhfi/bind "${addresses[0]}"
	await INIT
	log_is_clean
}

test_what_a_dead_driver_has_left_is_taken_over() {
	local bar
	read -r bar _ <"/sys/bus/pci/devices/${addresses[1]}/resource"
	busybox devmem $((bar + 0x400040)) 64 2
	modprobe rhfi
	shows "breaking the other HFI's hold" dmesg
	await INIT
}

test_a_damaged_configuration_leaves_a_short_cable_working() {
	labctl board hfi1_0 --config damaged
	short_cables
	modprobe rhfi
	shows 'no platform configuration from .*: (the CRC of a table|its checksum) is wrong' dmesg --level warn
	shows 'the SerDes stay untuned' dmesg --level warn
	await INIT
	shows 'tuning Unknown, 0 dB' board hfi1_0
}

test_the_file_serves_a_board_that_has_no_configuration() {
	labctl board hfi1_0 --config blank
	rhfi-fabric firmware --platform /lib/firmware
	modprobe rhfi
	await INIT
	shows 'source hfi1_platform.dat' board hfi1_1
}

test_a_damaged_or_mute_module_leaves_a_short_cable_working() {
	labctl module hfi1_0 copper --damaged
	labctl module hfi1_1 copper --mute
	modprobe rhfi
	await INIT
	shows '01:00.0: the SerDes stay untuned for the QSFP module: its checksum is wrong' dmesg --level warn
	shows '02:00.0: the SerDes stay untuned for the QSFP module: it does not answer' dmesg --level warn
}

test_a_backplane_needs_no_module() {
	labctl board hfi1_0 --port-type fixed --config partition
	labctl module hfi1_0 none
	modprobe rhfi
	await INIT
	shows 'tuning Passive, 11 dB' board hfi1_0
}

test_heat_stops_both_hfis_and_fails_a_probe() {
	local device
	modprobe rhfi
	await INIT
	labctl temperature hfi1_0 110
	for device in hfi1_{0,1}; do eventually is false figure "$device" .bus_master; done
	await DOWN
	put /sys/bus/pci/drivers/rhfi/unbind "${addresses[0]}"
	refuses 'Input/output error' put /sys/bus/pci/drivers/rhfi/bind "${addresses[0]}"
	labctl temperature hfi1_0 45
	rmmod rhfi
	modprobe rhfi
	await INIT
}

# This comes last and leaves hfi1 loaded, since that reads freed memory when its second device goes.
test_hfi1_shares_the_asic_too() {
	labctl link hfi1_0 down
	labctl module hfi1_1 copper
	modprobe hfi1
	labctl link hfi1_0 up
	await INIT
}
