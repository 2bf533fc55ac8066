// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the requester and the responder of a QP share.

use rhfi_verbs::{QpAttr, QpType, MAX_RD_ATOMIC};
use rhfi_wire::{OpaMtu, Qpn};

/// A QP's number, type and attributes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QpConfig {
    pub(crate) qpn: Qpn,
    pub(crate) qp_type: QpType,
    pub(crate) attr: QpAttr,
    /// `attr.mtu`, or the larger MTU for which that stands.
    pub(crate) path_mtu: OpaMtu,
    /// Whether a FECN has arrived that the next packet to the remote QP must answer with a BECN.
    pub(crate) becn_due: bool,
}

impl QpConfig {
    /// How often the requester retransmits after a timeout or a sequence error.
    pub(crate) fn retry_cnt(&self) -> u8 {
        self.attr.retries
    }

    /// How often the requester retransmits after an RNR NAK.
    pub(crate) fn rnr_retry(&self) -> u8 {
        self.attr.rnr_retries
    }

    /// The timer code that the responder puts in an RNR NAK.
    pub(crate) fn min_rnr_timer(&self) -> u8 {
        self.attr.rnr_timer
    }

    /// The most RDMA Reads and atomics that the requester has outstanding. Zero counts as one, so
    /// that such a WQE cannot block the send queue for ever.
    pub(crate) fn max_rd_atomic(&self) -> u8 {
        self.attr.max_reads.clamp(1, MAX_RD_ATOMIC)
    }

    /// The number of responder resources. Zero counts as one, as for [`Self::max_rd_atomic`].
    pub(crate) fn max_dest_rd_atomic(&self) -> u8 {
        self.attr.max_peer_reads.clamp(1, MAX_RD_ATOMIC)
    }

    /// The path MTU in bytes.
    pub(crate) fn pmtu(&self) -> u32 {
        self.path_mtu.bytes() as u32
    }

    /// The number of packets in a message of `len` bytes. An empty message has one too:
    /// rxe_resp.c `rxe_prepare_res`.
    pub(crate) fn packets(&self, len: u32) -> u32 {
        len.div_ceil(self.pmtu()).max(1)
    }

    /// The offset and the length of the payload of packet `index` in a message of `len` bytes.
    pub(crate) fn segment(&self, len: u32, index: u32) -> (u32, u32) {
        let offset = index.saturating_mul(self.pmtu());
        (offset, len.saturating_sub(offset).min(self.pmtu()))
    }
}
