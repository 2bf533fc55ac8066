# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# Both drivers go through the same life on the same adapters, and what they do is compared.
#
# lab: --driver none
# not for KASAN: hfi1_unregister_ib_device() frees the names that the second device still uses

adapters=(hfi1_0 hfi1_1)

# phase NAME: adds to the records in /tmp/$module.
phase() {
	local adapter
	for adapter in "${adapters[@]}"; do labctl record "$adapter" "$1" >>"/tmp/$module/$adapter"; done
}

await_polling() {
	local adapter
	for adapter in "${adapters[@]}"; do eventually is Polling figure "$adapter" .link; done
}

freezes() { dmesg | grep -cE 'Pio reports the errors|PioSbMemFifo0'; }

# live MODULE PARAMETER...
live() {
	local module=$1 adapter
	mkdir "/tmp/$module"
	labctl module hfi1_0 copper --loss 20
	labctl module hfi1_1 optical
	labctl link hfi1_0 down
	power_cycle
	for adapter in "${adapters[@]}"; do labctl record "$adapter"; done
	modprobe --all ib_umad ib_uverbs
	modprobe "$@"
	await_polling
	phase probe

	labctl link hfi1_0 up
	await INIT
	/rhfi/src/tools/rhfi-lab/guest/set-up sm opafm hfi1_0
	await ACTIVE
	phase link-up

	checked_ping_pong rc 10 -s 16384 --chk
	cat /sys/class/infiniband/*/ports/1/hw_counters/TxPkt >/dev/null
	opapmaquery -h 1 -o getportstatus -w 0x80ff >/dev/null
	opapmaquery -h 2 -o getportstatus -w 0x80ff >/dev/null
	opainfo -d 3 >"/tmp/$module/opainfo"
	phase traffic

	for adapter in "${adapters[@]}"; do labctl fault "$adapter" freeze; done
	eventually is 2 freezes
	checked_ping_pong rc 10 -s 16384 --chk
	phase freeze

	pkill --exact --signal KILL sm
	labctl link hfi1_0 down
	await DOWN
	await_polling
	phase link-down

	eventually rmmod "$module"
	phase removal
	dmesg --clear
}

test_hfi1_is_recorded() { live hfi1; }

test_rhfi_is_recorded() { live rhfi; }

test_every_difference_is_explained() {
	local adapter known=/rhfi/src/Documentation/differences-from-hfi1.txt
	for adapter in "${adapters[@]}"; do
		refuses 'only the reference uses it' rhfi-fabric compare {/tmp/hfi1,/tmp/rhfi}/"$adapter"
		rhfi-fabric compare {/tmp/hfi1,/tmp/rhfi}/"$adapter" --known $known
	done
}

# Prints the lines from each port's QSFP to its counters.
cable_data() { sed -n '/QSFP/,/Xmit Data/ { /Xmit Data/!p; }' "/tmp/$1/opainfo"; }

test_opainfo_shows_the_same_cable_data() {
	shows COPPER cable_data hfi1
	shows OPTICAL cable_data hfi1
	diff <(cable_data hfi1) <(cable_data rhfi)
}
