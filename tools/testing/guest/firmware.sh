# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# The vendor's firmware, which is not free, and so is fetched only for this suite.
#
# long: --firmware real --driver none

discrete=0000:01:00.0

tear_down() {
	modprobe --remove rhfi
	cp /rhfi/build/firmware/* /lib/firmware
}

# trains MODULE PARAMETER...
trains() {
	power_cycle
	labctl link hfi1_0 down
	modprobe "$@"
	labctl link hfi1_0 up
	await INIT
	is $'3\n3' eval 'figure hfi1_0 .pcie_generation && figure hfi1_1 .pcie_generation'
}

# flip FILE OFFSET: changes one bit.
flip() {
	local byte
	byte=$(od -An -tu1 -j "$2" -N 1 "$1")
	printf %b "\\$(printf %03o $((byte ^ 1)))" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

test_the_images_are_not_the_stand_ins() {
	refuses '^0$' grep -c Stand-in /lib/firmware/hfi1_dc8051.fw
	test -s /lib/firmware/hfi1.copyright
}

test_rhfi_loads_them() { trains rhfi; }

# The offsets are in the modulus, the signature, R², μ and the code.
test_a_wrong_bit_fails_the_probe_of_rhfi() {
	local name offset
	modprobe rhfi pcie_force=1
	put /sys/bus/pci/drivers/rhfi/unbind $discrete
	for name in dc8051:{200,400,700,900,2000} {fabric,sbus,pcie}:2000; do
		offset=${name#*:} name=hfi1_${name%:*}.fw
		flip "/lib/firmware/$name" "$offset"
		dmesg --clear
		refuses 'Invalid argument' put /sys/bus/pci/drivers/rhfi/bind $discrete
		shows "refuses the firmware $name: it has (an unknown key|a wrong signature)" dmesg
		flip "/lib/firmware/$name" "$offset"
	done
}

test_a_wrong_bit_fails_the_probe_of_hfi1() {
	flip /lib/firmware/hfi1_dc8051.fw 2000
	dmesg --clear
	modprobe hfi1
	shows '8051 firmware authorization failed' dmesg
	test ! -e "/sys/bus/pci/devices/$discrete/driver"
	rmmod hfi1
}

# This comes last and leaves hfi1 loaded, since that reads freed memory when its second device goes.
test_hfi1_loads_them() { trains hfi1; }
