# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# QSFP modules and heat. That hfi1 passes too shows that the emulated board is fair. It is kept
# from the debug kernel, which reports that its handle_temp_err() takes a mutex in an interrupt.
#
# lab: --sm none
# long: --kernel fast --sm none --driver c

# plug DEVICE MODULE...: pulls the device's module, and plugs that one in.
plug() {
	labctl module "$1" none
	await DOWN
	eventually shows 'QSFP module (pulled|removed)' dmesg
	eventually shows 'Offline .* No Loc Media' opainfo -h $((${1#hfi1_} + 1))
	dmesg --clear
	labctl module "$@"
}

# hfi1 remarks on any guest that has no NUMA node, and few CPUs.
test_the_driver_has_loaded_with_no_complaint() {
	shows ': (hfi1_1: )?(GUID|hfi1_1, GUID)' dmesg
	is '' sed -En '/NUMA node|completion vector affinity/d; /\] (hfi1|rhfi) /p' <(dmesg --level warn+)
}

test_a_long_copper_cable_trains_on_the_card() {
	plug hfi1_0 copper --loss 30
	await INIT
	shows 'QSFP Copper.*rhfi-fabric.*COPPER' opainfo -h 1
}

test_an_optical_cable_trains_on_the_integrated_hfi() {
	plug hfi1_1 optical --power-class 5
	await INIT
	shows 'QSFP Xcvr.*rhfi-fabric.*OPTICAL' opainfo -h 2
}

test_a_modules_alarm_is_logged() {
	labctl temperature hfi1_1 80 --module
	eventually shows "QSFP cable temperature too high|QSFP module's temperature is out" dmesg --level warn+
}

test_an_optical_cable_trains_again_after_a_bounce() {
	labctl link hfi1_1 down
	await DOWN
	labctl link hfi1_1 up
	await INIT
}

test_a_module_that_needs_too_much_power_is_refused() {
	plug hfi1_1 optical --power-class 6
	eventually shows 'system power restrictions|needs more power' dmesg
	is Offline figure hfi1_1 .link
	plug hfi1_1 copper
	await INIT
}

test_the_critical_temperature_stops_the_hfi() {
	local state=0x602060
	labctl temperature hfi1_0 105
	eventually shows '[Cc]ritical temperature' dmesg --level crit+
	# The port is Offline, and the 8051's firmware is no longer ready.
	eventually is 0x0000000000000090 register $state
	eventually in_state hfi1_1 DOWN
	labctl temperature hfi1_0 45
}
