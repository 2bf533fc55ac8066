# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The series that puts the Rust DIM and the driver into Linux. scripts/make-patches has the steps.
# No patch before the last of each part changes what is built, so every one builds.

dim=lib/dim rhfi=drivers/infiniband/hw/rhfi

cover <<'END'
RDMA: add a Rust DIM and rhfi, a Rust driver for the Omni-Path HFI

This series has two parts, which share only the build rules of patch 1.

The first is the Dynamic Interrupt Moderation library in Rust. With
CONFIG_DIMLIB_RUST it takes the place of the C one, built in or as a
module, behind the same exports.

The second is CONFIG_INFINIBAND_RHFI, a verbs driver for the adapter that
hfi1 drives. It uses hfi1's user ABI for verbs, so rdma-core needs no
change. It does not use rdmavt. Below drivers/infiniband/hw/rhfi/:

  lib/    formats, registers and protocols, with no I/O and no unsafe code
  rust/   the abstractions, which hold all unsafe code and all C
  *.rs    the driver, which has no unsafe code

With both options off, the kernel is built as before.

The driver has run only on an emulated adapter, on which hfi1 runs too,
and never on real hardware. It has no PSM or TID RDMA.
Both parts are for x86-64 only.
END

start lib/Kconfig $dim/Makefile drivers/infiniband/{Kconfig,hw/Makefile}

# ignore_bindings DIRECTORY
ignore_bindings() { printf '%s\n' '# SPDX-License-Identifier: GPL-2.0' '/rust/*/generated.rs' | write "$1/.gitignore"; }

copy rust/Makefile.crates scripts/Makefile.crates
commit <<'END'
kbuild: rust: add rules for modules of several crates

Kbuild compiles each Rust object as a crate that can use only the crates
in rust/. The Rust DIM and rhfi keep their logic in crates that forbid
unsafe code, apart from those that face C.

Add a fragment that lets one Makefile declare several crates and the
order between them, as drivers/gpu/Makefile does by hand for nova. It
also runs bindgen on a crate's own header, so that the RDMA and DIM
headers need not be part of the bindings of the kernel crate.
END

take $dim $dim/src
commit <<'END'
lib/dim: add the DIM algorithms in Rust

Add the measuring of a window, the moves along a table of profiles, and
the policies of net DIM and RDMA DIM, as a crate with no unsafe code.

It is defined for every input, since its state will be copied from a
struct dim that C code owns. Counters that wrap, long windows and large
rates give exact or saturated results, where those of the C library
overflow.

The tables of net DIM's profiles are those of net_dim.c.
END

take $dim rust/dim $dim/module.rs
commit <<'END'
lib/dim: add the C interface of the Rust DIM

Implement the functions of <linux/dim.h> over the Rust algorithms, and
export them under the names that the C library does. The layouts of the
structures are checked at build time.

ib_core lets two CPUs into one struct dim at a time, so no Rust reference
to one is made. Fields are copied in and out as READ_ONCE() and
WRITE_ONCE() would.
END

copy $dim/Kconfig
copy $dim/crates.mk
ignore_bindings $dim
edit lib/Kconfig 'according to run time performance.' <<'END'
&

source "lib/dim/Kconfig"
END
edit $dim/Makefile 'dimlib-y :=' <<'END'
include $(srctree)/scripts/Makefile.crates
include $(src)/crates.mk

ifdef CONFIG_DIMLIB_RUST
dimlib-y := $(dimlib-in-rust)
# <trace/define_trace.h> finds the header of the trace events by its path from here.
ccflags-y += -I$(src)
else
&
endif
END
commit <<'END'
lib/dim: add DIMLIB_RUST

A module can replace the C library only where DIMLIB is m, and
ETHTOOL_NETLINK makes it y in most kernels. Add an option that builds
dimlib from the Rust code in either case.

DIMLIB_KUNIT_TEST tests whichever library is chosen.
END

take $rhfi lib/{bits,wire}/src
commit <<'END'
RDMA/rhfi: add the formats of packets and MADs

rhfi is a verbs driver for the Omni-Path host fabric interface (HFI).
Its logic is in crates that do no I/O and have no unsafe code, so that
they can also be tested and fuzzed outside the kernel. Items under
cfg(not(CONFIG_RUST)) serve only such builds.

Begin with bit fields, the headers of 9B and 16B packets, and the
management datagrams of InfiniBand and Omni-Path.
END

take $rhfi lib/chip/src lib/board/src
commit <<'END'
RDMA/rhfi: add the registers of the HFI, and its board

Declare each CSR with its fields, by hardware block, so that a field
cannot be applied to another register. Add the formats of the chip's
rings, of its firmware images and of the 8051's commands. Add the
parsers of the platform configuration and of a QSFP module's memory, and
the tuning of the SerDes that follows from those.

The chip has no public specification. Offsets, fields and tuning values
are those that hfi1 uses.
END

take $rhfi lib/verbs/src
commit <<'END'
RDMA/rhfi: add work queues, completions and memory keys

Add the rules of the verbs as plain data: work requests and their queues,
CQs, QP attributes, and the L_Key and R_Key checks of memory regions.

Each container takes its storage as a parameter, and leaves locking and
allocation to its user.
END

take $rhfi lib/transport/src
commit <<'END'
RDMA/rhfi: add the RC, UC and UD transports

The HFI leaves the transport to software. Add the requester, the
responder and the completer, as a state machine that is given packets,
its queues and the time.

Each protocol rule cites the function of rxe, rdmavt or hfi1 that shows
it.
END

take $rhfi lib/{counters,mgmt}/src
commit <<'END'
RDMA/rhfi: add the management agents

Add the subnet management agent, the performance management agent and
the port counters that it reports. A port answers both InfiniBand and
Omni-Path MADs, so that opensm or opa-fm can bring it up.

The agents reach the port through a trait, which the driver implements.
END

take $rhfi lib/psm/src
commit <<'END'
RDMA/rhfi: add the checks of what PSM2 supplies

Add the structures of hfi1's character device, the division of the chip
among user contexts, and the making of packets from an SDMA request.

SDMA engines are shared, so every header is checked in software. Unlike
in hfi1, that includes the job key, the QPN's prefix and the PBC.
END

take $rhfi rust/kernel_ext
commit <<'END'
RDMA/rhfi: add the abstractions that the kernel crate lacks

The driver needs write-combining windows of a BAR, PCIe capabilities and
resets, work items that can be cancelled, fault injection, module
parameters in sysfs, and debugfs files in hfi1's formats. For processes
it needs a device node, pinned pages, and mappings that can be revoked.

Wrap them in one crate, which can shrink as the kernel crate grows.
Whatever holds a resource of a device is revoked at the unbind, so safe
code cannot keep it by leaking it.
END

take $rhfi rust/ib
commit <<'END'
RDMA/rhfi: add abstractions of ib_core

Add a trait that mirrors struct ib_device_ops, and a registration that
is bound to the parent device. The crate holds every callback that
ib_core calls, decodes the arguments, and keeps the driver's data behind
each of ib_core's objects.

It assumes nothing about where the queues are, so a driver for hardware
that runs the transport itself could use it alone.
END

take $rhfi rust/rdma
commit <<'END'
RDMA/rhfi: add the support for a software transport

Add what rdmavt gives hfi1: work queues, CQs, the MR table, and the rings
that processes map, in rdmavt's layout. rdmavt itself has no CQ
moderation, and its shared structures would make the transport unsafe
code.

The addresses in a work request are valid only until it completes. So
this crate owns the queues, and lends a WQE's memory to the driver only
while the WQE is outstanding.
END

take $rhfi rust/trace
commit <<'END'
RDMA/rhfi: add trace events

The kernel crate can declare only those tracepoints that are in its own
bindings. Define the driver's events in C, and give them safe wrappers in
a crate of their own.
END

take $rhfi $rhfi/hw{,.rs}
commit <<'END'
RDMA/rhfi: add the hardware layer

Add CSR access, resets, PCIe training to 8 GT/s, the SBus, firmware
loading, the 8051's mailbox and the interrupt registers.

Values that the chip returns are checked, and every wait has a timeout.
END

take $rhfi $rhfi/{fault.rs,stats.rs,{tx,rx}{,.rs}}
commit <<'END'
RDMA/rhfi: add the transmit and receive paths

Short packets are written to a send context by PIO, and SDMA fetches the
rest from registered memory. A QP that finds no room waits on a list for
an interrupt.

The chip moderates the interrupts of receive contexts, and DIM tunes CQs.
A context gets the weakest moderation among the CQs that its packets
complete on.

Both paths keep software counters, and can fault chosen opcodes.
END

take $rhfi $rhfi/link{,.rs}
commit <<'END'
RDMA/rhfi: add the link and its port

Add link negotiation and initialization (LNI), the port's logical states,
link credits and the chip's counters, and connect the management agents
to them.
END

take $rhfi $rhfi/verbs{,.rs}
commit <<'END'
RDMA/rhfi: add the verbs

Implement the driver trait of the rdma crate. Join the transport of each
QP to the transmit path, and bring it the packets that arrive for it or
for its multicast groups.
END

take $rhfi $rhfi/user{,.rs}
commit <<'END'
RDMA/rhfi: add the user contexts

Add /dev/hfi1_N, with the ioctls, mappings and SDMA requests that libpsm2
uses. Pages are pinned for each request and each TID, so there is no MMU
notifier. The unbind revokes every mapping, and waits for no process.
END

# Kbuild cannot link rhfi.o from a part of the same name.
copy $rhfi/rhfi.rs $rhfi/rhfi_main.rs
take $rhfi $rhfi
copy Documentation/ABI/sysfs-rhfi Documentation/ABI/testing/sysfs-driver-rhfi
copy Documentation/ABI/debugfs-rhfi Documentation/ABI/testing/debugfs-driver-rhfi
commit <<'END'
RDMA/rhfi: add the PCI driver

Add probe and removal, which put the layers together, the MSI-X handlers
and the files in debugfs. Devices are named hfi1_N, and the files that
hfi1 has too are in its places and formats, so that its tools work.
END

for file in Kconfig Makefile crates.mk; do copy "$rhfi/$file"; done
ignore_bindings $rhfi
edit drivers/infiniband/Kconfig hw/qedr/Kconfig <<'END'
&
source "drivers/infiniband/hw/rhfi/Kconfig"
END
edit drivers/infiniband/hw/Makefile CONFIG_INFINIBAND_HFI1 <<'END'
&
obj-$(CONFIG_INFINIBAND_RHFI)		+= rhfi/
END
commit <<'END'
RDMA/rhfi: add the driver to the build

Add INFINIBAND_RHFI. It needs INFINIBAND_VIRT_DMA, because the CPU reads
the memory that work requests name, and INFINIBAND_USER_ACCESS for user
memory and the mapped rings.

The driver has run only on an emulated adapter.
END
