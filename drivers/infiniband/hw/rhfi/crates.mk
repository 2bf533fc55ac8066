# SPDX-License-Identifier: GPL-2.0
#
# The crates of rhfi, for Makefile.crates. rhfi-main is the object of the driver's own.

# Every packet goes through these. Without LTO, this is how the driver gets to inline their code.
inlined-crates := rhfi_bits rhfi_wire rhfi_chip rhfi_verbs rhfi_transport kernel_ext ib rdma \
	rhfi_trace

$(eval $(call crate,rhfi_bits,lib/bits/src/lib.o))
$(eval $(call crate,rhfi_wire,lib/wire/src/lib.o,rhfi_bits))
$(eval $(call crate,rhfi_chip,lib/chip/src/lib.o,rhfi_bits rhfi_wire))
$(eval $(call crate,rhfi_board,lib/board/src/lib.o,rhfi_bits))
$(eval $(call crate,rhfi_counters,lib/counters/src/lib.o,rhfi_wire))
$(eval $(call crate,rhfi_verbs,lib/verbs/src/lib.o,rhfi_bits rhfi_wire))
$(eval $(call crate,rhfi_transport,lib/transport/src/lib.o,rhfi_verbs rhfi_wire))
$(eval $(call crate,rhfi_mgmt,lib/mgmt/src/lib.o,rhfi_bits rhfi_counters rhfi_transport rhfi_wire))
$(eval $(call crate,rhfi_psm,lib/psm/src/lib.o,rhfi_bits rhfi_chip rhfi_transport rhfi_wire))
$(eval $(call crate,kernel_ext,rust/kernel_ext/lib.o))
$(eval $(call crate,ib,rust/ib/lib.o,kernel_ext rhfi_verbs rhfi_wire))
$(eval $(call crate,rdma,rust/rdma/lib.o,ib kernel_ext rhfi_verbs rhfi_wire))
$(eval $(call crate,rhfi_trace,rust/trace/lib.o,kernel_ext rhfi_transport rhfi_verbs rhfi_wire))

rhfi-crates := rhfi_bits rhfi_wire rhfi_chip rhfi_board rhfi_counters rhfi_verbs rhfi_transport \
	rhfi_mgmt rhfi_psm kernel_ext rdma rhfi_trace
$(eval $(call crate,rhfi,$(rhfi-main),$(rhfi-crates)))

rhfi-bindings := kernel_ext ib rdma trace
$(foreach name,$(rhfi-bindings),$(eval $(call bindings,$(name))))
$(obj)/$(crate-ib): private rust_common_cmd += $(allow-cfi-encoding)

rhfi-y := $(foreach name,$(rhfi-crates) ib rhfi,$(crate-$(name))) \
	$(patsubst %,rust/%/helpers.o,$(rhfi-bindings))
