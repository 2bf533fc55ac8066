# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Each allocation that the driver makes fails in turn.
#
# debug: --sm rhfi --psm --params num_user_contexts=2

address=0000:02:00.0

# Only what the driver's own code asks for can fail, and not what ib_core does for its registration.
set_up() {
	local kind start
	start=$(awk '$1 == "rhfi" { print $6 }' /proc/modules)
	for kind in /sys/kernel/debug/{failslab,fail_page_alloc}; do
		put "$kind/ignore-gfp-wait" N
		put "$kind/verbose" 0
		put "$kind/stacktrace-depth" 6
		put "$kind/require-start" "$start"
		put "$kind/require-end" "$(printf %#x $((start + $(</sys/module/rhfi/coresize))))"
	done
	put /sys/kernel/debug/fail_page_alloc/ignore-gfp-highmem N
	put /sys/kernel/debug/fail_page_alloc/min-order 0
}

test_in_making_objects() {
	verbs_check allocations >/tmp/counts
	cat /tmp/counts
	shows '^([5-9]|[1-9][0-9]+) allocations in ibv_create_qp' cat /tmp/counts
}

test_in_a_user_context() {
	context_check allocations >/tmp/counts
	cat /tmp/counts
	shows '^[3-9][0-9] allocations in ASSIGN_CTXT' cat /tmp/counts
	lacks '^0 allocations' cat /tmp/counts
}

test_in_the_probe() {
	local nth=0 left=0 refusals=0
	while ((left == 0)); do
		[[ ! -e /sys/bus/pci/devices/$address/driver ]] || put /sys/bus/pci/drivers/rhfi/unbind $address
		is 0 cat "/sys/bus/pci/devices/$address/enable"
		put /proc/$$/fail-nth $((++nth))
		put /sys/bus/pci/drivers/rhfi/bind $address 2>/dev/null || refusals=$((refusals + 1))
		read -r left </proc/$$/fail-nth
		put /proc/$$/fail-nth 0
	done
	echo "$refusals of $nth failures ended the probe"
	holds "$refusals > 100"
	await ACTIVE
	verbs_check lists
}

test_nothing_has_leaked() {
	rmmod rhfi
	nothing_has_leaked
}
