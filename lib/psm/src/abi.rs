// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The numbers and structures of `<rdma/hfi/hfi1_user.h>` and `<rdma/hfi/hfi1_ioctl.h>`, on a
//! little-endian host with 64-bit words.

use rhfi_bits::Layout;

/// `HFI1_USER_SWMAJOR`, which a process's must equal.
pub const VERSION_MAJOR: u32 = 6;
/// The major and the minor version. From 6.3 on, libpsm2 leaves it to the driver to keep the
/// headers of short expected packets.
pub const VERSION: u32 = (VERSION_MAJOR << 16) | 3;
/// `HFI1_MAX_SHARED_CTXTS`: the most processes that share a context.
pub const MAX_SUBCONTEXTS: usize = 8;
/// [`CtxtInfo::rec_cpu`] if the driver recommends none.
pub const NO_CPU: u16 = u16::MAX;

/// A field of a structure.
trait Member: Sized {
    fn take(bytes: &mut &[u8]) -> Option<Self>;
    fn put<'a>(&self, bytes: &'a mut [u8]) -> Option<&'a mut [u8]>;
}

macro_rules! members {
    ($($ty:ty),*) => {$(
        impl Member for $ty {
            fn take(bytes: &mut &[u8]) -> Option<Self> {
                let (first, rest) = bytes.split_first_chunk()?;
                *bytes = rest;
                Some(Self::from_le_bytes(*first))
            }

            fn put<'a>(&self, bytes: &'a mut [u8]) -> Option<&'a mut [u8]> {
                let (first, rest) = bytes.split_first_chunk_mut()?;
                *first = self.to_le_bytes();
                Some(rest)
            }
        }
    )*};
}
members!(u16, u32, u64, u128);

/// Declares structures whose fields follow each other with no gaps.
macro_rules! structs {
    ($(
        $(#[$meta:meta])*
        $name:ident { $($(#[$field_meta:meta])* $field:ident: $ty:ty,)* }
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub struct $name { $($(#[$field_meta])* pub $field: $ty,)* }

        impl Layout for $name {
            const LEN: usize = 0 $(+ size_of::<$ty>())*;

            fn parse(mut bytes: &[u8]) -> Option<Self> {
                Some(Self { $($field: Member::take(&mut bytes)?,)* })
            }

            fn emit<'a>(&self, bytes: &'a mut [u8]) -> Option<&'a mut [u8]> {
                $(let bytes = self.$field.put(bytes)?;)*
                Some(bytes)
            }
        }
    )*};
}

structs! {
    /// `hfi1_user_info`: what a process asks for with [`Command::AssignCtxt`].
    UserInfo {
        userversion: u32,
        pad: u32,
        /// How many processes share the context, or 0 if it is not shared.
        subctxt_cnt: u16,
        /// Tells the shared contexts of one job apart.
        subctxt_id: u16,
        /// The job.
        uuid: u128,
    }

    /// `hfi1_ctxt_info`: the sizes of what a process has got.
    CtxtInfo {
        /// [`Capabilities`].
        runtime_flags: u64,
        /// The bytes of each eager buffer.
        rcvegr_size: u32,
        num_active: u16,
        unit: u16,
        ctxt: u16,
        subctxt: u16,
        /// The eager and the expected entries of `RcvArray`.
        rcvtids: u16,
        /// The blocks of the send context.
        credits: u16,
        numa_node: u16,
        rec_cpu: u16,
        send_ctxt: u16,
        egrtids: u16,
        rcvhdrq_cnt: u16,
        /// In bytes.
        rcvhdrq_entsize: u16,
        sdma_ring_size: u16,
        pad: u16,
    }

    /// `hfi1_base_info`: a context's keys, and the offset of each [`Region`](crate::Region).
    BaseInfo {
        hw_version: u32,
        sw_version: u32,
        jkey: u16,
        pad: u16,
        /// The prefix of a KDETH packet's QPN.
        bthqp: u32,
        sc_credits_addr: u64,
        pio_bufbase_sop: u64,
        pio_bufbase: u64,
        rcvhdr_bufbase: u64,
        rcvegr_bufbase: u64,
        sdma_comp_bufbase: u64,
        user_regbase: u64,
        events_bufbase: u64,
        status_bufbase: u64,
        rcvhdrtail_base: u64,
        subctxt_uregbase: u64,
        subctxt_rcvegrbuf: u64,
        subctxt_rcvhdrbuf: u64,
    }

    /// `hfi1_tid_info`: a buffer, and a list of its TIDs.
    TidInfo {
        vaddr: u64,
        /// The address of `tidcnt` words, each a [`Tid`](crate::tid::Tid).
        tidlist: u64,
        tidcnt: u32,
        length: u32,
    }

    /// `sdma_req_info`, which starts an SDMA request.
    SdmaReqInfo {
        /// The version in bits 3:0, the kind in 7:4 and the number of vectors in 15:8.
        ctrl: u16,
        npkts: u16,
        /// The most payload of a packet.
        fragsize: u16,
        /// The request's entry of the completion ring.
        comp_idx: u16,
    }
}

/// The number of an ioctl of `RDMA_IOCTL_MAGIC`, as `_IOC` makes it.
const fn ioctl(direction: u32, number: u32, size: usize) -> u32 {
    const MAGIC: u32 = 0x1b;
    (direction << 30) | ((size as u32) << 16) | (MAGIC << 8) | number
}

macro_rules! commands {
    ($($(#[$meta:meta])* $name:ident = $direction:ident $number:literal $size:expr;)*) => {
        /// An ioctl: `HFI1_IOCTL_*`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Command { $($(#[$meta])* $name,)* }

        impl Command {
            /// The command with that number.
            pub fn from_raw(raw: u32) -> Option<Self> {
                const NONE: u32 = 0;
                const WRITE: u32 = 1;
                const READ: u32 = 2;
                const BOTH: u32 = WRITE | READ;
                $(if raw == const { ioctl($direction, $number, $size) } {
                    return Some(Self::$name);
                })*
                None
            }
        }
    };
}

commands! {
    /// Takes a context, or a part of a shared one.
    AssignCtxt = BOTH 0xe1 UserInfo::LEN;
    /// Returns a [`CtxtInfo`].
    CtxtInfo = WRITE 0xe2 CtxtInfo::LEN;
    /// Returns a [`BaseInfo`].
    UserInfo = WRITE 0xe3 BaseInfo::LEN;
    /// Pins a buffer, and returns its TIDs.
    TidUpdate = BOTH 0xe4 TidInfo::LEN;
    /// Gives TIDs back.
    TidFree = BOTH 0xe5 TidInfo::LEN;
    /// Has the chip return the PIO credits.
    CreditUpd = NONE 0xe6 0;
    /// Disables the receive context, or enables it empty.
    RecvCtrl = WRITE 0xe8 size_of::<i32>();
    /// Takes a [`PollType`].
    PollType = WRITE 0xe9 size_of::<i32>();
    /// Clears [`Events`].
    AckEvent = WRITE 0xea size_of::<u64>();
    /// Chooses the only P_Key that the context may send with.
    SetPkey = WRITE 0xeb size_of::<u16>();
    /// Ends a halt or a freeze of the context.
    CtxtReset = NONE 0xec 0;
    /// Reads the TIDs whose pages have been unmapped, for a process that caches them.
    TidInvalRead = BOTH 0xed TidInfo::LEN;
    /// Returns [`VERSION`].
    GetVers = READ 0xee size_of::<i32>();
}

rhfi_bits::codes! {
    /// What ends a `poll`.
    pub enum PollType: u32 {
        /// An entry in the rcvhdrq.
        AnyRcv = 0,
        /// A packet that asks for an interrupt.
        Urgent = 1,
    }

    /// The state of an SDMA request.
    pub enum CompletionState: u32 {
        Free = 0,
        Queued = 1,
        /// Its memory is no longer in use. That does not mean that its packets have arrived.
        Complete = 2,
        Error = 3,
    }
}

rhfi_bits::bitfields! {
    /// What a driver offers: `HFI1_CAP_*`.
    Capabilities {
        SDMA: bool = 1;
        EXTENDED_PSN: bool = 3;
        HDRSUPP: bool = 4;
        MULTI_PKT_EGR: bool = 7;
        /// The process must free each TID itself, and cannot cache them.
        TID_UNMAP: bool = 10;
        PKEY_CHECK: bool = 14;
    }

    /// What has happened since a process last acknowledged it: `HFI1_EVENT_*`.
    Events {
        /// The context has been stopped. The process empties its rcvhdrq, and resets the context.
        FROZEN: bool = 0;
        LINKDOWN: bool = 1;
        LID_CHANGE: bool = 2;
        LMC_CHANGE: bool = 3;
        SL2VL_CHANGE: bool = 4;
    }

    /// The first word of `hfi1_status`.
    DeviceStatus {
        INITTED: bool = 0;
        CHIP_PRESENT: bool = 5;
        HWERROR: bool = 9;
    }

    /// Its second word.
    PortStatus {
        IB_READY: bool = 6;
        IB_CONF: bool = 7;
    }

    /// `hfi1_sdma_comp_entry`, an entry of the completion ring.
    Completion {
        /// A [`CompletionState`].
        STATUS: u32 = 31:0;
        /// A negative errno, or [`Completion::ABORTED`].
        ERRCODE: u32 = 63:32;
    }
}

impl Completion {
    /// hfi1's `SDMA_TXREQ_S_ABORTED` as an error: packets have been dropped. It is the only one
    /// that libpsm2's `ips_proto_dma_completion_update` goes on after.
    pub const ABORTED: u32 = -2i32 as u32;

    /// The entry of a request in `state`.
    pub fn of(state: CompletionState) -> Self {
        let aborted = state == CompletionState::Error;
        Self::STATUS.put(state.raw()) | Self::ERRCODE.put(if aborted { Self::ABORTED } else { 0 })
    }
}
