# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Other drivers on the rdma crate: the release's sample, and one that misuses the safe interface.
#
# lab: --driver none --append dma_debug=on

address=0000:01:00.0
adapter=/sys/bus/pci/devices/$address

set_up() {
	modprobe --all ib_uverbs ib_umad
	dmesg --clear
}

tear_down() {
	local module
	for module in release_sample rhfi_leaky rhfi_soundness; do
		[[ ! -d /sys/module/$module ]] || rmmod $module
	done
	put $adapter/driver_override ''
}

# forgetful PARAMETER...
forgetful() {
	put $adapter/driver_override rhfi_soundness
	modprobe rhfi_soundness "$@"
}

devices() { ls /sys/class/infiniband; }
mappings() { awk -v address=$address 'index($0, address) { n++ } END { print n + 0 }' /sys/kernel/debug/dma-api/dump; }

# probe_is_refused PARAMETER
probe_is_refused() {
	forgetful "$1"
	shows 'rhfi_soundness failed with error -22' dmesg
	is '' devices
}

test_the_sample_of_the_release_makes_a_device_that_takes_requests() {
	put $adapter/driver_override rdma_sample
	modprobe release_sample
	shows 'sample_0/1 .* state ACTIVE' rdma link
	shows 'type GSI state RTS' rdma resource show qp
	refuses 'failed' smpquery -t 10 nodeinfo 2
	holds "$(counter sample_0 sent) > 0"
	rmmod release_sample
	is '' devices
	log_is_clean
}

test_too_many_mrs_for_the_keys_are_refused() { probe_is_refused max_mr=$((1 << 24)); }

test_a_device_without_a_completion_vector_is_refused() { probe_is_refused vectors=0; }

test_forgotten_mappings_end_at_the_unbind() {
	forgetful
	is 0 mappings
	refuses 'failed' smpquery -t 10 nodeinfo 2
	is 1 mappings
	put $adapter/driver/unbind $address
	is 0 mappings
	log_is_clean
}

test_a_forgotten_registration_ends_at_the_unbind() {
	forgetful
	is forgetful_0 devices
	put $adapter/driver/unbind $address
	is '' devices
	log_is_clean
}

test_a_forgotten_registration_ends_with_its_module() {
	forgetful
	is forgetful_0 devices
	rmmod rhfi_soundness
	is '' devices
	log_is_clean
}

# Prints what rhfi_leaky holds: its BAR, the window onto that, its vector and its files.
held_resources() {
	local bar
	bar=$(head -n 1 $adapter/resource | cut -d' ' -f1)
	[[ $(<$adapter/enable) == 0 ]] || echo enabled
	awk '/rhfi_leaky/ { print "region" }' /proc/iomem
	awk -v phys="phys=$bar" 'index($0, phys) { print "window" }' /proc/vmallocinfo
	awk '/rhfi_leaky/ { print "vector" }' /proc/interrupts
	ls /sys/kernel/debug/rhfi_leaky
}

test_forgotten_resources_of_a_pci_function_end_at_the_unbind() {
	put $adapter/driver_override rhfi_leaky
	modprobe rhfi_leaky
	is $'enabled\nregion\nwindow\nvector\ndevice\nlink' held_resources
	put $adapter/driver/unbind $address
	is '' held_resources
	log_is_clean
}

test_forgotten_memory_is_taken_from_a_process_at_the_unbind() {
	local status=0
	put $adapter/driver_override rhfi_leaky
	modprobe rhfi_leaky
	is 1 mappings
	python3 -u - $adapter/driver/unbind $address >/tmp/output <<-END || status=$?
		import fcntl, mmap, os, pathlib, sys
		file = os.open("/dev/rhfi_leaky", os.O_RDWR)
		page = mmap.mmap(file, mmap.PAGESIZE, prot=mmap.PROT_READ)
		fcntl.ioctl(file, 0)
		print(chr(page[0]))
		pathlib.Path(sys.argv[1]).write_text(sys.argv[2])
		try: fcntl.ioctl(file, 0)
		except OSError as error: print(error.strerror)
		print(page[0])
	END
	is $'!\nNo such device' cat /tmp/output
	holds "$status == 128 + $(kill -l BUS)"
	is 0 mappings
	test ! -e /dev/rhfi_leaky
	log_is_clean
}
