# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# Kernel datagram queue pairs, with freed memory poisoned.
#
# lab: --append slab_debug=ZP

tear_down() { stop_load; }

test_the_verbs_keep_their_rules() { kunit rhfi_verbs_test; }

test_full_rings_lose_nothing() {
	local before
	before=$(counter hfi1_1 PktDrop)
	modprobe rhfi_load size=4096
	# This is twice the eager buffers of a context.
	burst 512
	is "$before" counter hfi1_1 PktDrop
}

test_every_data_lane_carries_traffic() {
	local sl
	for sl in {0..7}; do
		modprobe rhfi_load from=hfi1_1 to=hfi1_0 "sl=$sl"
		burst 5
		stop_load
	done
}
