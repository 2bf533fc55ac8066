// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The transmit engine (TXE): send contexts, the egress and the link's credits.
//!
//! A send context is a ring of blocks in the chip, which the host fills by programmed I/O (PIO).
//! Each packet starts with a per-buffer control word ([`Pbc`]), and leaves when its last block is
//! full. The chip returns a PIO credit for each block that it has sent.

use crate::{reg::registers, rxe::RcvBthQp, Csr, Field};
use rhfi_wire::{JobKey, PKey, Vl};

registers! {
    /// Switches the transmit engine on.
    SendCtrl @ 0x180_0000 {
        SEND_ENABLE: bool = 0;
        VL_ARBITER_ENABLE: bool = 1;
        /// Resets the credit manager, which forgets the link credits in use. It clears itself.
        CM_RESET: bool = 2;
        /// A bit for each data VL whose packets are discarded.
        UNSUPPORTED_VL: u8 = 10:3;
    }

    SendContexts @ 0x180_0010;
    SendDmaEngines @ 0x180_0018;
    SendPioMemSize @ 0x180_0020;
    SendDmaMemSize @ 0x180_0028;
    SendHighPriorityLimit @ 0x180_0030;

    /// Empties one send context, or all.
    SendPioInitCtxt @ 0x180_0038 {
        ALL_CTXT_INIT: bool = 0;
        SINGLE_CTXT_INIT: bool = 1;
        IN_PROGRESS: bool = 2;
        INIT_ERR: bool = 3;
        CTXT_NUM: usize = 15:8;
    }

    /// The errors of the logic that all send contexts share.
    SendPioErrStatus @ 0x180_0040 {
        CSR_PARITY: bool = 2;
        SB_MEM_FIFO0: bool = 3;
    }

    SendPioErrMask @ 0x180_0048;
    SendPioErrClear @ 0x180_0050;
    SendDmaErrStatus @ 0x180_0060;
    SendDmaErrMask @ 0x180_0068;
    SendDmaErrClear @ 0x180_0070;

    /// The errors of the egress.
    SendEgressErrStatus @ 0x180_0080 {
        /// A bit for each SDMA engine whose packet failed one of its [`SendChecks`].
        SDMA_DISALLOWED: u16 = 31:16;
    }

    SendEgressErrMask @ 0x180_0088;
    SendEgressErrClear @ 0x180_0090;
    SendBthQp @ 0x180_00a0: RcvBthQp;
    SendStaticRateControl @ 0x180_00a8;

    /// The SC-to-VLt table: a byte for each SC, which holds a VL or [`NO_VL`].
    SendSc2Vlt @ 0x180_00b0 [4; 8];

    /// The longest packet of each VL. See [`max_dwords`].
    SendLenCheck @ 0x180_00d0 [2; 8] {

    }

    SendErrStatus @ 0x180_00e0;
    SendErrMask @ 0x180_00e8;
    SendErrClear @ 0x180_00f0;
    SendLowPriorityList @ 0x180_0100 [16; 8]: VlArbEntry;
    SendHighPriorityList @ 0x180_0180 [16; 8]: VlArbEntry;
    SendContextSetCtrl @ 0x180_0200 [20; 8];

    /// See [`TxeCounter`].
    SendCounter32 @ 0x180_0300 [7; 8];

    /// See [`TxeCounter`].
    SendCounter64 @ 0x180_0400 [30; 8];

    /// How link credits are returned.
    SendCmCtrl @ 0x180_0500 {
        /// In the two bits that a 14-bit CRC saves.
        FORCE_CREDIT_MODE: bool = 3;
    }

    /// The link credits that all VLs share.
    SendCmGlobalCredit @ 0x180_0508 {
        SHARED_LIMIT: u16 = 15:0;
        /// The allocation unit: a link credit stands for 8 bytes times two to this power.
        AU: u8 = 18:16;
        TOTAL_CREDIT_LIMIT: u16 = 47:32;
    }

    /// Whether the neighbour still holds link credits.
    SendCmCreditUsedStatus @ 0x180_0510 {
        /// A bit for each VL whose credits have not all come back.
        VLS: u16 = 63:48;
    }

    SendCmTimerCtrl @ 0x180_0518;
    SendCmLocalAuTable @ 0x180_0520 [2; 8];
    SendCmRemoteAuTable @ 0x180_0530 [2; 8];

    /// The link credits of a VL, by its number.
    SendCmCreditVl @ 0x180_0600 [16; 8] {
        DEDICATED_LIMIT: u16 = 15:0;
        SHARED_LIMIT: u16 = 31:16;
    }

    /// What a send context has waiting at the egress.
    SendEgressCtxtStatus @ 0x180_0800 [160; 8] {
        PACKET_OCCUPANCY: usize = 13:0;
        HALTED: bool = 16;
    }

    SendEgressSendDmaStatus @ 0x180_0e00 [16; 8];

    /// The checks that a packet has failed.
    SendEgressErrInfo @ 0x180_0f00: SendChecks;

    SendEgressErrSource @ 0x180_0f08;

    /// A send context's part of the chip's PIO memory.
    SendCtxtCtrl @ 0x190_0000 [160; 0x100] {
        ENABLE: bool = 0;
        /// Its first block.
        BASE: usize = 45:32;
        /// Its number of blocks.
        DEPTH: usize = 58:48;
    }

    /// Whether an error or a freeze has halted a send context.
    SendCtxtStatus @ 0x190_0008 [160; 0x100] {
        HALTED: bool = 0;
    }

    /// When a send context returns PIO credits.
    SendCtxtCreditCtrl @ 0x190_0010 [160; 0x100] {
        /// Return credits when there are this many.
        THRESHOLD: usize = 10:0;
        /// Interrupt with each return.
        CREDIT_INTR: bool = 17;
    }

    /// A send context's running counts of PIO credits.
    SendCtxtCreditStatus @ 0x190_0018 [160; 0x100] {
        LAST_RETURNED: usize = 10:0;
        CURRENT_FREE: usize = 42:32;
    }

    SendCtxtCreditReturnAddr @ 0x190_0020 [160; 0x100];
    SendCtxtCreditForce @ 0x190_0028 [160; 0x100];

    /// A send context's errors. Each halts it.
    SendCtxtErrStatus @ 0x190_0040 [160; 0x100] {
        /// A block was written as the start of a packet where none starts, or the reverse.
        INCONSISTENT_SOP: bool = 0;
        /// A packet failed one of the context's [`SendChecks`].
        DISALLOWED_PACKET: bool = 1;
        WRITE_CROSSES_BOUNDARY: bool = 2;
        WRITE_OVERFLOW: bool = 3;
        WRITE_OUT_OF_BOUNDS: bool = 4;
    }

    SendCtxtErrMask @ 0x190_0048 [160; 0x100];
    SendCtxtErrClear @ 0x190_0050 [160; 0x100];
    SendCtxtCheckEnable @ 0x190_0080 [160; 0x100]: SendChecks;

    /// A bit for each VL that the context may not send on.
    SendCtxtCheckVl @ 0x190_0088 [160; 0x100];

    /// The job keys that pass [`SendChecks::JOB_KEY`]: those that are `VALUE` under `MASK`.
    SendCtxtCheckJobKey @ 0x190_0090 [160; 0x100] {
        VALUE: JobKey = 15:0;
        MASK: u16 = 31:16;
        /// The permissive job key passes too.
        ALLOW_PERMISSIVE: bool = 32;
    }

    /// The P_Key that passes [`SendChecks::PARTITION_KEY`].
    SendCtxtCheckPartitionKey @ 0x190_0098 [160; 0x100] {
        VALUE: PKey = 15:0;
    }

    /// The SLIDs that pass [`SendChecks::SLID`]: those that are `VALUE` under `MASK`.
    SendCtxtCheckSlid @ 0x190_00a0 [160; 0x100] {
        /// In the 16-bit form, with the bits of the LMC clear.
        VALUE: u16 = 15:0;
        MASK: u16 = 31:16;
    }

    /// The opcodes that pass [`SendChecks::OPCODE`]: those that are `VALUE` under `MASK`.
    SendCtxtCheckOpcode @ 0x190_00a8 [160; 0x100] {
        VALUE: u8 = 7:0;
        MASK: u8 = 15:8;
    }
}

rhfi_bits::bitfields! {
    /// The per-buffer control word, which comes before each packet in PIO and in SDMA.
    Pbc {
        /// The dwords of the PBC and the packet, without the ICRC that a 9B packet is given.
        LENGTH_DWS: usize = 11:0;
        VL: Vl = 15:12;
        /// Set the packet's FECN bit.
        FECN: bool = 22;
        TEST_BAD_ICRC: bool = 23;
        /// Fill in the ICRC of a bypass packet.
        INSERT_BYPASS_ICRC: bool = 24;
        /// Return PIO credits as soon as the packet has left.
        CREDIT_RETURN: bool = 25;
        /// [`IHCRC_NONE`] for verbs packets, and [`IHCRC_LOCAL`] for PSM's.
        INSERT_HCRC: u8 = 27:26;
        /// The packet is not in the 9B format.
        PACKET_BYPASS: bool = 28;
        /// End the packet with the "end bad packet" mark, so that its receiver drops it.
        TEST_EBP: bool = 29;
        /// The top bit of the SC.
        SC4: bool = 30;
        /// Interrupt when the packet has left.
        INTR: bool = 31;
        /// Holds back the next packet, to keep to a static rate.
        STATIC_RATE_CONTROL_COUNT: u16 = 47:32;
    }

    /// The word that the chip writes to host memory to return a send context's PIO credits.
    CreditReturn {
        /// The blocks sent so far; it wraps.
        COUNTER: usize = 10:0;
        HALTED: bool = 11;
        DUE_TO_PBC: bool = 12;
        DUE_TO_THRESHOLD: bool = 13;
        DUE_TO_ERR: bool = 14;
        DUE_TO_FORCE: bool = 15;
    }

    /// The checks that a send context or an SDMA engine makes of each packet.
    SendChecks {
        ENABLE: bool = 0;
        /// The VL is not banned by `SendCtxtCheckVl` or `SendDmaCheckVl`.
        VL: bool = 1;
        /// A KDETH packet's job key is that of `SendCtxtCheckJobKey`.
        JOB_KEY: bool = 2;
        /// The P_Key is that of `SendCtxtCheckPartitionKey`.
        PARTITION_KEY: bool = 3;
        /// The SLID is among those of `SendCtxtCheckSlid`.
        SLID: bool = 4;
        /// The opcode is among those of `SendCtxtCheckOpcode`.
        OPCODE: bool = 5;
        /// The PBC names the VL of the packet's SC.
        VL_MAPPING: bool = 6;
        BYPASS_VL_MAPPING: bool = 7;
        /// No raw packet passes, which is one whose LNH is 0.
        RAW: bool = 8;
        /// No raw IPv6 packet passes, which is one whose LNH is 1.
        RAW_IPV6: bool = 9;
        /// No packet with a GRH passes.
        GRH: bool = 10;
        /// No bypass packet passes.
        BYPASS: bool = 11;
        /// No KDETH packet passes.
        KDETH: bool = 12;
        /// Only KDETH packets pass, as in a process's send context.
        NON_KDETH: bool = 13;
        TOO_SMALL_IB: bool = 14;
        TOO_SMALL_BYPASS: bool = 15;
        /// The PBC has no test bit, such as [`Pbc::TEST_EBP`].
        PBC_TEST: bool = 16;
        /// The PBC and the LRH agree on the length.
        BAD_PKT_LEN: bool = 17;
        /// The length is within [`max_dwords`].
        TOO_LONG_IB: bool = 18;
        TOO_LONG_BYPASS: bool = 19;
        /// [`Pbc::STATIC_RATE_CONTROL_COUNT`] is zero.
        PBC_STATIC_RATE_CONTROL: bool = 20;
        BYPASS_BAD_PKT_LEN: bool = 21;
    }

    /// An entry of a VL arbitration table.
    VlArbEntry {
        WEIGHT: u8 = 7:0;
        VL: Vl = 18:16;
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
/// The words of the line that a credit return writes. A context's is its number modulo this.
pub const CREDIT_LINE: usize = 8;
/// The value of [`Pbc::INSERT_HCRC`] for a KDETH packet with no GRH.
pub const IHCRC_LOCAL: u8 = 0;
/// The value of [`Pbc::INSERT_HCRC`] for a KDETH packet with a GRH.
pub const IHCRC_GLOBAL: u8 = 1;
/// The value of [`Pbc::INSERT_HCRC`] that inserts no KDETH header CRC.
pub const IHCRC_NONE: u8 = 2;
/// The entry of `SendSc2Vlt` for an SC that has no VL.
pub const NO_VL: u8 = 12;
/// The link credits that an HFI's receive buffer is worth, at 64 bytes each.
pub const LINK_CREDITS: u16 = 0x880;

impl CreditReturn {
    /// How many of the blocks that the context has been `filled` with may still be in it. A context
    /// that has halted is not full but closed, and has no such number.
    #[inline]
    pub fn blocks_in_use(self, filled: u64) -> Option<usize> {
        let sent = Self::COUNTER.get(self) as u64;
        (!Self::HALTED.get(self))
            .then_some((filled.wrapping_sub(sent) & Self::COUNTER.max()) as usize)
    }
}

/// The register and field that limit the length of a packet on `vl`, in dwords.
pub fn max_dwords(vl: Vl) -> Option<(Csr<SendLenCheck>, Field<usize, SendLenCheck>)> {
    const BITS: u32 = 12;
    const PER_REG: usize = 4;

    // VL15 is the fifth field of the second register.
    let index = vl.index()?;
    let (reg, place) = match index.checked_sub(PER_REG) {
        Some(place) => (1, place),
        None => (0, index),
    };
    let low = BITS.wrapping_mul(place as u32);
    Some((
        SendLenCheck(reg),
        Field::new(low.wrapping_add(BITS - 1), low),
    ))
}

/// The value of `SendCtxtCheckVl` or `SendDmaCheckVl` that allows just the data VLs. The chip itself
/// discards packets for those that are not operational.
pub const ALL_BUT_DATA_VLS: u64 = (u16::MAX << Vl::DATA_VLS) as u64;

/// What the transmit engine counts. A VL is given by its [`Vl::index`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TxeCounter {
    /// Packets discarded because their link or VL was down.
    Dropped,
    /// Packets sent.
    Packets,
    /// Dwords sent.
    Dwords,
    /// Cycles in which some VL waited for link credits.
    Wait,
    /// Flits sent on a VL.
    VlFlits(usize),
    /// Packets sent on a VL.
    VlPackets(usize),
    /// Cycles in which a VL waited for link credits.
    VlWait(usize),
}

impl TxeCounter {
    /// The register that holds the count.
    pub const fn reg(self) -> Csr<u64> {
        match self {
            Self::Dropped => SendCounter32(5),
            Self::Packets => SendCounter64(0),
            Self::Dwords => SendCounter64(1),
            Self::Wait => SendCounter64(2),
            Self::VlFlits(vl) => SendCounter64(vl.saturating_add(3)),
            Self::VlPackets(vl) => SendCounter64(vl.saturating_add(12)),
            Self::VlWait(vl) => SendCounter64(vl.saturating_add(21)),
        }
    }
}
