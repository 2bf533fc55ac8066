// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The send DMA (SDMA) engines, which fetch packets from host memory.
//!
//! Each reads a ring of descriptors, its descq, and a write of `SendDmaTail` sets it going. The
//! bytes of a packet's descriptors together are its PBC, its headers and its payload.

use crate::{
    reg::registers,
    txe::{
        SendChecks, SendCtxtCheckJobKey, SendCtxtCheckOpcode, SendCtxtCheckPartitionKey,
        SendCtxtCheckSlid, SDMA_ENGINES,
    },
};
use rhfi_wire::Vl;

registers! {
    /// Starts, halts and empties an engine.
    SendDmaCtrl @ 0x1a0_0000 [16; 0x100] {
        ENABLE: bool = 0;
        HALT: bool = 1;
        CLEANUP: bool = 2;
        INT_ENABLE: bool = 3;
    }

    /// How far an engine has got with a halt or a cleanup.
    SendDmaStatus @ 0x1a0_0008 [16; 0x100] {
        HALTED: bool = 56;
        CLEANED_UP: bool = 57;
    }

    SendDmaBaseAddr @ 0x1a0_0010 [16; 0x100];

    /// The length and the generation of an engine's descq.
    SendDmaLenGen @ 0x1a0_0018 [16; 0x100] {
        /// In [`DESCQ_GROUP`]s of descriptors.
        LENGTH: usize = 15:6;
        /// The [`DescQw1::GENERATION`] of the first lap.
        GENERATION: usize = 17:16;
        CHECK_GENERATION: bool = 18;
    }

    SendDmaTail @ 0x1a0_0020 [16; 0x100];
    SendDmaHead @ 0x1a0_0028 [16; 0x100];
    SendDmaHeadAddr @ 0x1a0_0030 [16; 0x100];
    SendDmaPriorityThld @ 0x1a0_0038 [16; 0x100];
    SendDmaIdleCnt @ 0x1a0_0040 [16; 0x100];
    SendDmaReloadCnt @ 0x1a0_0048 [16; 0x100];
    SendDmaDescCnt @ 0x1a0_0050 [16; 0x100];
    SendDmaDescFetchedCnt @ 0x1a0_0058 [16; 0x100];

    /// An engine's errors. Each halts it.
    SendDmaEngErrStatus @ 0x1a0_0060 [16; 0x100] {
        /// A packet is not whole dwords.
        WRONG_DW: bool = 0;
        GEN_MISMATCH: bool = 1;
        TOO_LONG: bool = 2;
        TAIL_OUT_OF_BOUNDS: bool = 3;
        FIRST_DESC: bool = 4;
        MEM_READ: bool = 5;
        /// Comes with every halt, also one that the host asked for.
        HALT: bool = 6;
        LENGTH_MISMATCH: bool = 7;
        /// A packet has more than [`MAX_DESC`] descriptors.
        PACKET_DESC_OVERFLOW: bool = 8;
        HEADER_SELECT: bool = 10;
        HEADER_ADDRESS: bool = 11;
        HEADER_LENGTH: bool = 12;
    }

    SendDmaEngErrMask @ 0x1a0_0068 [16; 0x100];
    SendDmaEngErrClear @ 0x1a0_0070 [16; 0x100];
    SendDmaCheckEnable @ 0x1a0_0080 [16; 0x100]: SendChecks;

    /// A bit for each VL that the engine may not send on.
    SendDmaCheckVl @ 0x1a0_0088 [16; 0x100];

    SendDmaCheckJobKey @ 0x1a0_0090 [16; 0x100]: SendCtxtCheckJobKey;
    SendDmaCheckPartitionKey @ 0x1a0_0098 [16; 0x100]: SendCtxtCheckPartitionKey;
    SendDmaCheckSlid @ 0x1a0_00a0 [16; 0x100]: SendCtxtCheckSlid;
    SendDmaCheckOpcode @ 0x1a0_00a8 [16; 0x100]: SendCtxtCheckOpcode;

    /// An engine's part of the chip's SDMA memory, in blocks.
    SendDmaMemory @ 0x1a0_00b0 [16; 0x100] {
        INDEX: usize = 15:0;
        CNT: usize = 27:16;
    }
}

rhfi_bits::bitfields! {
    /// The first word of a descriptor: the bytes to fetch, and their place in the packet.
    DescQw0 {
        PHY_ADDR: u64 = 47:0;
        BYTE_COUNT: usize = 61:48;
        LAST_DESC: bool = 62;
        FIRST_DESC: bool = 63;
    }

    /// The second word of a descriptor.
    DescQw1 {
        /// Write the head to `SendDmaHeadAddr` when the descriptor is finished.
        HEAD_TO_HOST: bool = 0;
        /// Interrupt when the descriptor is finished.
        INT_REQ: bool = 1;
        /// Counts the laps of the descq.
        GENERATION: usize = 3:2;
        /// The dwords of the header to generate, with its PBC. Zero means [`AHG_DWORDS`].
        HEADER_DWS: usize = 7:4;
        /// Which of the engine's [`AHG_ENTRIES`] keeps the header.
        HEADER_INDEX: usize = 12:8;
        /// A [`HeaderMode`].
        HEADER_MODE: u8 = 15:13;
        /// The first [`AhgUpdate`].
        HEADER_UPDATE1: AhgUpdate = 63:32;
    }

    /// An edit of a kept header, in 32 bits: hfi1's `sdma_build_ahg_descriptor`.
    AhgUpdate {
        VALUE: u16 = 15:0;
        /// A little-endian dword of the header, counted from the PBC.
        INDEX: usize = 19:16;
        /// The bits to replace. Zero means 16.
        FIELD_LEN: u32 = 23:20;
        /// The lowest of them.
        FIELD_START: u32 = 28:24;
        ENABLE: bool = 31;
    }
}

rhfi_bits::codes! {
    /// What a packet's first descriptor asks of automatic header generation (AHG).
    pub enum HeaderMode: u8 {
        /// Nothing.
        NoAhg = 0,
        /// Keep the packet's header.
        Copy = 1,
        /// Put a kept header before the packet's bytes, with the descriptor's own edit.
        Update1 = 2,
        /// The same, with four more edits in place of the next descriptor.
        Update2 = 3,
        /// The same, with eight more in place of the next two.
        Update3 = 4,
    }
}

/// The size of a descriptor.
pub const DESC_LEN: usize = 2 * size_of::<u64>();
/// A descq's length is a multiple of this.
pub const DESCQ_GROUP: usize = 64;
/// The headers that an engine can keep.
pub const AHG_ENTRIES: usize = 32;
/// The most dwords of each.
pub const AHG_DWORDS: usize = 16;
/// The most descriptors of one packet.
pub const MAX_DESC: usize = 64;

/// The engines as they are shared among the data VLs in a mask. No two of those share one, since a
/// VL that has no link credits holds up all that is behind its packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EngineMap(pub u8);

impl EngineMap {
    /// The engine that `affinity` chooses among those of `vl`. A VL that is not in the mask, and whose
    /// packets the chip discards, borrows those of another.
    pub fn engine(self, vl: Vl, affinity: usize) -> usize {
        let vls = (self.0.count_ones() as usize).max(1);
        let below = u16::from(self.0) & !u16::MAX.wrapping_shl(vl.get().into());
        let rank = (below.count_ones() as usize).min(vls.saturating_sub(1));
        let first = |rank: usize| {
            rank.saturating_mul(SDMA_ENGINES)
                .checked_div(vls)
                .unwrap_or(0)
        };
        let count = first(rank.saturating_add(1)).saturating_sub(first(rank));
        first(rank).saturating_add(affinity.checked_rem(count).unwrap_or(0))
    }
}
