// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The headers of InfiniBand-format (9B) packets, as rxe_hdr.h and `<rdma/ib_hdrs.h>` have them.

use crate::{opcode::Extensions, Guid, Layout, Lid, PKey, Psn, QKey, Qpn, Sl, Vl};

#[allow(deprecated)]
pub use crate::compat::{Immediate, NextHeader};

/// The length of the invariant CRC (ICRC) that ends a packet.
pub const ICRC_LEN: usize = size_of::<u32>();

rhfi_bits::layout! {
    /// The local route header (LRH).
    pub struct Lrh [8] {
        /// VL. On Omni-Path, the low four bits of the SC.
        vl: Vl = 0 + 4;
        /// LVer, the link version, which is 0.
        #[doc(alias = "lver")]
        version: u8 = 4 + 4;
        sl: Sl = 8 + 4;
        /// LNH, the link next header: an [`Lnh`].
        #[doc(alias = "lnh")]
        next: u8 = 14 + 2;
        dlid: Lid = 16 + 16;
        /// PktLen: the packet's length in dwords, up to and including the ICRC. Omni-Path adds the
        /// top bit, which InfiniBand reserves: libpsm2's `HFI_LRH_PKTLEN_MASK`.
        #[doc(alias = "pkt_len")]
        dwords: usize = 36 + 12;
        slid: Lid = 48 + 16;
    }

    /// The global route header (GRH).
    pub struct Grh [40] {
        /// IPVer: [`Grh::VERSION`].
        #[doc(alias = "ipver")]
        version: u8 = 0 + 4;
        /// TClass.
        #[doc(alias = "tclass")]
        traffic_class: u8 = 4 + 8;
        flow_label: u32 = 12 + 20;
        /// PayLen: the bytes behind this header, up to and including the ICRC.
        #[doc(alias = "paylen")]
        payload_len: usize = 32 + 16;
        /// NxtHdr: [`Grh::NEXT_BTH`].
        #[doc(alias = "next_hdr")]
        next: u8 = 48 + 8;
        hop_limit: u8 = 56 + 8;
        /// The subnet prefix of the SGID.
        #[doc(alias = "sgid")]
        source_prefix: u64 = 64 + 64;
        /// The interface ID of the SGID.
        source_guid: Guid = 128 + 64;
        /// The subnet prefix of the DGID.
        #[doc(alias = "dgid")]
        dest_prefix: u64 = 192 + 64;
        /// The interface ID of the DGID.
        dest_guid: Guid = 256 + 64;
    }

    /// The base transport header (BTH).
    pub struct Bth [12] {
        opcode: u8 = 0 + 8;
        /// SE, the solicited event bit.
        #[doc(alias = "se")]
        solicited: bool = 8 + 1;
        /// M, the state of path migration. In a 16B packet, the top bit of `pad`.
        #[doc(alias = "mig_req")]
        migrated: bool = 9 + 1;
        /// PadCnt: the bytes that fill the payload up to a whole dword.
        #[doc(alias = "pad_count")]
        pad: usize = 10 + 2;
        /// TVer, the transport header version, which is 0.
        #[doc(alias = "tver")]
        version: u8 = 12 + 4;
        /// P_Key.
        pkey: PKey = 16 + 16;
        /// FECN: a switch has seen congestion on this packet's way. In a 16B packet, M.
        fecn: bool = 32 + 1;
        /// BECN: the sender has received a packet with FECN set.
        becn: bool = 33 + 1;
        /// DestQP.
        #[doc(alias = "dqpn")]
        dest_qp: Qpn = 40 + 24;
        /// AckReq: asks the responder for an ACK.
        #[doc(alias = "ack_req")]
        ack_request: bool = 64 + 1;
        psn: Psn = 65 + 31;
    }

    /// The datagram extended transport header (DETH).
    pub struct Deth [8] {
        /// Q_Key.
        qkey: QKey = 0 + 32;
        /// SrcQP.
        #[doc(alias = "src_qp", alias = "sqpn")]
        source_qp: Qpn = 40 + 24;
    }

    /// The RDMA extended transport header (RETH).
    pub struct Reth [16] {
        /// VA, the virtual address.
        #[doc(alias = "va")]
        address: u64 = 0 + 64;
        /// R_Key.
        rkey: u32 = 64 + 32;
        /// The DMA length.
        #[doc(alias = "dma_len")]
        len: u32 = 96 + 32;
    }

    /// The ACK extended transport header (AETH).
    pub struct Aeth [4] {
        /// A [`Syndrome`](crate::opcode::Syndrome).
        syndrome: u8 = 0 + 8;
        /// MSN, the message sequence number.
        #[doc(alias = "msn")]
        message: u32 = 8 + 24;
    }

    /// The atomic extended transport header (AtomicETH).
    pub struct AtomicEth [28] {
        /// VA, the virtual address.
        #[doc(alias = "va")]
        address: u64 = 0 + 64;
        /// R_Key.
        rkey: u32 = 64 + 32;
        /// The swap data of CmpSwap, or the add data of FetchAdd.
        #[doc(alias = "swap_add")]
        swap_or_add: u64 = 96 + 64;
        /// The compare data of CmpSwap.
        compare: u64 = 160 + 64;
    }

    /// The atomic acknowledge extended transport header (AtomicAckETH).
    pub struct AtomicAckEth [8] {
        /// The original remote data.
        #[doc(alias = "orig")]
        original: u64 = 0 + 64;
    }

    /// The immediate data header (ImmDt), or the invalidate extended transport header (IETH), which
    /// has the same layout.
    #[doc(alias = "Ieth")]
    pub struct ImmDt [4] {
        /// The `imm_data`, or the R_Key to invalidate.
        #[doc(alias = "imm_data", alias = "ieth")]
        value: u32 = 0 + 32;
    }
}

rhfi_bits::codes! {
    /// The link next header (LNH): what follows the LRH. Raw packets are not supported.
    pub enum Lnh: u8 {
        Bth = 2,
        Grh = 3,
    }
}

impl Bth {
    /// The byte with FECN and BECN, which switches may change.
    pub const CONGESTION_BYTE: usize = 4;
}

impl Grh {
    /// The only value of `version`.
    pub const VERSION: u8 = 6;
    /// The value of `next` before a BTH: C8-7, hfi1 ruc.c `hfi1_make_grh`.
    pub const NEXT_BTH: u8 = 0x1b;
}

/// The headers that every 9B transport packet starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Common {
    /// The LRH.
    pub lrh: Lrh,
    /// The GRH, if the packet has one.
    pub grh: Option<Grh>,
    /// The BTH.
    pub bth: Bth,
}

impl Common {
    /// Reads the headers from the front of `bytes` and moves past them.
    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        let lrh = Lrh::take(bytes)?;
        let grh = match Lnh::from_raw(lrh.next)? {
            Lnh::Bth => None,
            Lnh::Grh => Some(Grh::take(bytes)?),
        };
        let bth = Bth::take(bytes)?;
        Some(Self { lrh, grh, bth })
    }

    /// Where the BTH starts.
    pub const fn bth_offset(&self) -> usize {
        match self.grh {
            Some(_) => Lrh::LEN + Grh::LEN,
            None => Lrh::LEN,
        }
    }

    /// Where the payload starts.
    pub fn payload_offset(&self) -> usize {
        self.bth_offset()
            .saturating_add(Bth::LEN)
            .saturating_add(Extensions::of(self.bth.opcode).bytes())
    }
}
