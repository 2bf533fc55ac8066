# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# The partition that --psm has each SM set. opa-fm cannot manage the lab's switches.
#
# long: --psm --sm opensm --topology Documentation/examples/two-leaves.net
# long: --psm --sm rhfi --topology Documentation/examples/two-leaves.net
# long: --psm --sm opafm

# shellcheck source=tools/testing/lib_psm.sh
. /rhfi/src/tools/testing/lib_psm.sh

tear_down() { end_ranks; }

test_each_port_is_a_full_member() {
	local device
	for device in hfi1_0 hfi1_1; do
		shows '^0x8001$' cat /sys/class/infiniband/$device/ports/1/pkeys/*
	done
}

test_messages_cross_in_it() { exchange_by expected; }

test_the_default_partition_still_carries_ipoib() { start_ipoib; }
