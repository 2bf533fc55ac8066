# SPDX-License-Identifier: GPL-2.0
#
# Kbuild knows nothing of dependencies between crates, so one file builds them all.

obj-m += rhfi.o
# A module cannot replace what is built in.
ifneq ($(CONFIG_DIMLIB),y)
obj-m += dimlib.o
endif
obj-$(RHFI_TESTS) += rdma_sample.o tools/testing/modules/

# Every packet goes through these. Without LTO, this is how the driver gets to inline their code.
inlined-crates := rhfi_bits rhfi_wire rhfi_verbs rhfi_transport kernel_ext rdma

# $(call crate,NAME,OBJECT,CRATES IT USES). The crates that it uses must come before it.
define crate
crate-$(1) := $(2)
RUSTFLAGS_$(2) += --crate-name $(1) --emit=metadata=$(obj)/lib$(1).rmeta -L $(obj) \
	$(addprefix --extern ,$(3)) $(if $(filter $(1),$(inlined-crates)),-Zcross-crate-inline-threshold=yes) \
	$(RHFI_RUSTFLAGS)
$(obj)/$(2): $(foreach used,$(3),$(obj)/$(crate-$(used)))
clean-files += lib$(1).rmeta
endef

$(eval $(call crate,rhfi_dim,lib/dim/src/lib.o))
$(eval $(call crate,dim_abi,rust/dim/lib.o,rhfi_dim))
$(eval $(call crate,dimlib,lib/dim/module.o))

dimlib-y := $(crate-rhfi_dim) $(crate-dim_abi) $(crate-dimlib) rust/dim/helpers.o rust/dim/exports.o

$(eval $(call crate,rhfi_bits,lib/bits/src/lib.o))
$(eval $(call crate,rhfi_wire,lib/wire/src/lib.o,rhfi_bits))
$(eval $(call crate,rhfi_chip,lib/chip/src/lib.o,rhfi_bits rhfi_wire))
$(eval $(call crate,rhfi_counters,lib/counters/src/lib.o,rhfi_wire))
$(eval $(call crate,rhfi_verbs,lib/verbs/src/lib.o,rhfi_bits rhfi_wire))
$(eval $(call crate,rhfi_transport,lib/transport/src/lib.o,rhfi_verbs rhfi_wire))
$(eval $(call crate,rhfi_mgmt,lib/mgmt/src/lib.o,rhfi_bits rhfi_counters rhfi_transport rhfi_wire))
$(eval $(call crate,kernel_ext,rust/kernel_ext/lib.o))
$(eval $(call crate,rdma,rust/rdma/lib.o,kernel_ext rhfi_verbs rhfi_wire))

rhfi-crates := rhfi_bits rhfi_wire rhfi_chip rhfi_counters rhfi_verbs rhfi_transport rhfi_mgmt \
	kernel_ext rdma
$(eval $(call crate,rhfi,drivers/infiniband/hw/rhfi/rhfi.o,$(rhfi-crates)))

rhfi-y := $(foreach name,$(rhfi-crates) rhfi,$(crate-$(name))) \
	rust/kernel_ext/helpers.o rust/rdma/helpers.o

sample-crates := rhfi_bits rhfi_wire rhfi_verbs rhfi_transport kernel_ext rdma
$(eval $(call crate,rdma_sample,Documentation/examples/rdma_sample.o,$(sample-crates)))

rdma_sample-y := $(crate-rdma_sample) sample_crates.o

# A Rust object can be listed for only one module, so the sample gets a copy of the driver's.
$(obj)/sample_crates.o: $(foreach name,$(sample-crates),$(obj)/$(crate-$(name))) \
		$(obj)/rust/kernel_ext/helpers.o $(obj)/rust/rdma/helpers.o FORCE
	$(call if_changed,ld)

LDFLAGS_sample_crates.o := -r
targets += sample_crates.o

# Each crate in rust/ has bindings to its helpers.h. The kernel's own rule for bindgen is out of
# an external module's reach. libclang is given only the flags that shape declarations, because it
# refuses many of GCC's others.
export RHFI_BINDINGS := $(abspath $(obj))/rust

bindgen-c-flags = $(filter -Wp% -I% -D% -U% -include %.h -nostdinc -std=% -fms-% -fshort-wchar \
	-funsigned-char,$(c_flags)) --target=x86_64-linux-gnu -w -fno-builtin -D__BINDGEN__ -DMODULE

quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = $(BINDGEN) $< -o $@ --rust-target 1.85 --use-core --ctypes-prefix kernel::ffi \
	--with-derive-default --no-derive-debug --no-doc-comments --no-prepend-enum-name \
	$(shell grep -v '^$(pound)' $(word 2,$^)) -- $(bindgen-c-flags)

$(obj)/rust/%/generated.rs: $(src)/rust/%/helpers.h $(src)/rust/%/bindgen_parameters FORCE
	$(call if_changed_dep,bindgen)

targets += $(patsubst %,rust/%/generated.rs,dim kernel_ext rdma)
$(obj)/rust/dim/lib.o: $(obj)/rust/dim/generated.rs
$(obj)/rust/kernel_ext/lib.o: $(obj)/rust/kernel_ext/generated.rs
$(obj)/rust/rdma/lib.o: $(obj)/rust/rdma/generated.rs
