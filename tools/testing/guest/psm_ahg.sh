# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# hfi1 with automatic header generation, which rhfi does not use. The IOMMU makes its eager
# buffers discontiguous, which is the other case of the lab's patch.
#
# long: --psm --driver c --iommu --params num_user_contexts=2
# not for KASAN: only the emulator is under test

# shellcheck source=tools/testing/lib_psm.sh
. /rhfi/src/tools/testing/lib_psm.sh

# This sets HFI1_CAP_SDMA_AHG for user contexts. The top bit only says that the mask is locked.
set_up() {
	local mask=/sys/module/hfi1/parameters/cap_mask
	put $mask $(($(get $mask) & ~(1 << 63) | 1 << (24 + 2)))
}

tear_down() { end_ranks; }

test_a_parameter_overrides_the_labs_number_of_contexts() { is 2 get /sys/class/infiniband/hfi1_0/nctxts; }

test_the_chip_makes_the_headers_of_eager_packets() {
	exchange_by sdma
	have_grown '.ahg_packets > .kdeth_sdma_packets / 2'
}

test_the_chip_makes_the_headers_of_expected_packets() {
	exchange_by expected
	have_grown '.ahg_packets > .kdeth_sdma_packets / 2'
}
