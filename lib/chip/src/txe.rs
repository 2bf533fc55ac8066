// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The transmit engine.
//!
//! A send context is a ring of blocks in the chip, which the host fills by programmed I/O (PIO).
//! Each packet starts with a per-buffer control word (PBC), and leaves when its last block is
//! full. The chip returns a credit for each block that it has sent.

use crate::Reg;
use rhfi_wire::Vl;

rhfi_bits::fields! {
    /// [`Reg::SendCtrl`](crate::Reg::SendCtrl).
    ctrl {
        ENABLE: bool = 0;
        ARBITER: bool = 1;
        /// Forgets the link credits in use, and clears itself.
        RESET_CREDITS: bool = 2;
        UNSUPPORTED_VLS: u8 = 10:3;
    }

    /// [`Reg::SendPioInitCtxt`](crate::Reg::SendPioInitCtxt).
    init {
        ALL: bool = 0;
        ONE: bool = 1;
        IN_PROGRESS: bool = 2;
        FAILED: bool = 3;
        CONTEXT: usize = 15:8;
    }

    /// [`Reg::SendCtxtCtrl`](crate::Reg::SendCtxtCtrl).
    context {
        ENABLE: bool = 0;
        /// The context's first block in the chip's memory.
        BASE: usize = 45:32;
        BLOCKS: usize = 58:48;
    }

    /// [`Reg::SendCtxtStatus`](crate::Reg::SendCtxtStatus).
    status {
        HALTED: bool = 0;
    }

    /// [`Reg::SendEgressCtxtStatus`](crate::Reg::SendEgressCtxtStatus).
    egress_status {
        PACKETS: usize = 13:0;
        HALTED: bool = 16;
    }

    /// [`Reg::SendCtxtCreditCtrl`](crate::Reg::SendCtxtCreditCtrl).
    credit_ctrl {
        /// Return credits when there are this many.
        THRESHOLD: usize = 10:0;
        INTERRUPT: bool = 17;
    }

    /// [`Reg::SendCtxtCreditStatus`](crate::Reg::SendCtxtCreditStatus).
    credit_status {
        RETURNED: usize = 10:0;
        FREED: usize = 42:32;
    }

    /// The word that returns credits, which the chip writes to host memory.
    credit_return {
        /// The blocks sent so far; it wraps.
        COUNTER: usize = 10:0;
        HALTED: bool = 11;
        FOR_PBC: bool = 12;
        FOR_THRESHOLD: bool = 13;
        FOR_ERROR: bool = 14;
        FORCED: bool = 15;
    }

    /// [`Reg::SendCtxtErrStatus`](crate::Reg::SendCtxtErrStatus). Each halts the context.
    error {
        INCONSISTENT_START: bool = 0;
        /// A packet failed a [`check`](super::check).
        DISALLOWED: bool = 1;
        OVERFLOW: bool = 3;
        OUT_OF_BOUNDS: bool = 4;
    }

    /// [`Reg::SendCtxtCheckEnable`](crate::Reg::SendCtxtCheckEnable), and the failed checks in
    /// [`Reg::SendEgressErrInfo`](crate::Reg::SendEgressErrInfo).
    check {
        ENABLE: bool = 0;
        /// Against [`Reg::SendCtxtCheckVl`](crate::Reg::SendCtxtCheckVl), a mask of banned lanes.
        VL: bool = 1;
        /// The PBC names a lane that is not that of the packet's service channel.
        VL_MAPPING: bool = 6;
        BYPASS_VL_MAPPING: bool = 7;
        TOO_SHORT: bool = 14;
        BYPASS_TOO_SHORT: bool = 15;
        SPOILED: bool = 16;
        /// The PBC and the packet's own header disagree.
        BAD_LENGTH: bool = 17;
        /// Against [`max_dwords`](super::max_dwords).
        TOO_LONG: bool = 18;
        BYPASS_TOO_LONG: bool = 19;
        BYPASS_BAD_LENGTH: bool = 21;
    }

    /// The per-buffer control word.
    pbc {
        /// The length of the PBC and the packet, without the ICRC that a 9B packet is given.
        DWORDS: usize = 11:0;
        VL: super::Vl = 15:12;
        BAD_ICRC: bool = 23;
        /// Fill in the ICRC of a bypass packet.
        BYPASS_ICRC: bool = 24;
        RETURN_CREDITS: bool = 25;
        /// [`NO_HEADER_CRC`](super::NO_HEADER_CRC) for verbs packets.
        HEADER_CRC: u8 = 27:26;
        /// The packet is not in the 9B format.
        BYPASS: bool = 28;
        /// Mark the packet as bad, so that its receiver drops it.
        SPOIL: bool = 29;
        /// The top bit of the service channel.
        SC4: bool = 30;
    }

    /// [`Reg::SendCmGlobalCredit`](crate::Reg::SendCmGlobalCredit).
    global_credit {
        SHARED: u16 = 15:0;
        /// A link credit stands for 8 bytes times two to this power.
        ALLOCATION_UNIT: u8 = 18:16;
        TOTAL: u16 = 47:32;
    }

    /// [`Reg::SendCmCreditVl`](crate::Reg::SendCmCreditVl).
    lane_credit {
        DEDICATED: u16 = 15:0;
        SHARED: u16 = 31:16;
    }

    /// [`Reg::SendCmCtrl`](crate::Reg::SendCmCtrl).
    credit_mode {
        SIDEBAND: bool = 3;
    }

    /// An entry of [`Reg::SendLowPriorityList`](crate::Reg::SendLowPriorityList) or of its twin.
    arbitration {
        WEIGHT: u8 = 7:0;
        VL: super::Vl = 18:16;
    }

    /// [`Reg::SendEgressErrStatus`](crate::Reg::SendEgressErrStatus).
    egress_error {
        /// A bit for each SDMA engine whose packet failed a [`check`](super::check).
        SDMA_DISALLOWED: u16 = 31:16;
    }

    /// [`Reg::SendCmCreditUsedStatus`](crate::Reg::SendCmCreditUsedStatus).
    credits_used {
        /// A bit for each lane whose credits have not all come back.
        LANES: u16 = 63:48;
    }
}

/// The most send contexts that a chip has.
pub const CONTEXTS: usize = 160;
/// The most SDMA engines that a chip has.
pub const SDMA_ENGINES: usize = 16;
/// The size of a block.
pub const BLOCK: usize = 64;
/// The size of the PBC.
pub const PBC_LEN: usize = size_of::<u64>();
/// Where the send contexts' windows start in BAR 0.
pub const PIO_BASE: usize = 32 << 20;
/// The size of each context's window.
pub const PIO_WINDOW: usize = 64 << 10;
/// A packet's first block is written this far above its place in the window.
pub const START_OF_PACKET: usize = 16 << 20;
/// The contexts whose credit words share a 64-byte line, in the order of their numbers.
pub const CREDIT_GROUP: usize = 8;
/// The value of [`pbc::HEADER_CRC`] that leaves the header alone.
pub const NO_HEADER_CRC: u8 = 2;
/// The entry of [`Reg::SendSc2Vlt`] for a service channel that has no lane.
pub const NO_LANE: u8 = 12;
/// The link credits that an HFI's receive buffer is worth, at 64 bytes each.
pub const LINK_CREDITS: u16 = 0x880;

/// How many of the blocks that a context has been `filled` with may still be in it, by its word of
/// [`credit_return`]. One that has halted is not full but closed, and has no such number.
pub fn blocks_in_use(credits: u64, filled: u64) -> Option<usize> {
    let sent = credit_return::COUNTER.get(credits) as u64;
    (!credit_return::HALTED.get(credits))
        .then_some((filled.wrapping_sub(sent) & credit_return::COUNTER.max()) as usize)
}

/// The register and field that limit the length of a packet on `vl`, in dwords.
pub fn max_dwords(vl: Vl) -> Option<(Reg, crate::Field<usize>)> {
    const BITS: u32 = 12;
    const PER_REG: usize = 4;

    // The management lane is the fifth field of the second register.
    let index = vl.index()?;
    let (reg, place) = match index.checked_sub(PER_REG) {
        Some(place) => (1, place),
        None => (0, index),
    };
    let low = BITS.wrapping_mul(place as u32);
    Some((
        Reg::SendLenCheck(reg),
        crate::Field::new(low.wrapping_add(BITS - 1), low),
    ))
}

/// What the transmit engine counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Packets dropped because their link or lane was down.
    Dropped,
    /// Packets sent.
    Packets,
    /// Dwords sent.
    Dwords,
    /// Cycles in which some lane waited for link credits.
    Wait,
    /// Flits sent on a lane, by its index.
    LaneFlits(usize),
    /// Packets sent on a lane.
    LanePackets(usize),
    /// Cycles in which a lane waited for link credits.
    LaneWait(usize),
}

impl Counter {
    /// The register that holds the count.
    pub const fn reg(self) -> Reg {
        match self {
            Self::Dropped => Reg::SendCounter32(5),
            Self::Packets => Reg::SendCounter64(0),
            Self::Dwords => Reg::SendCounter64(1),
            Self::Wait => Reg::SendCounter64(2),
            Self::LaneFlits(lane) => Reg::SendCounter64(lane.saturating_add(3)),
            Self::LanePackets(lane) => Reg::SendCounter64(lane.saturating_add(12)),
            Self::LaneWait(lane) => Reg::SendCounter64(lane.saturating_add(21)),
        }
    }
}
