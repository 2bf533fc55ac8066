// SPDX-License-Identifier: MIT

//! The choice of a packet's receive context.
//!
//! Bypass, VL15 and multicast packets each have one context. Any other packet follows the first
//! rule of receive side mapping (RSM) that it matches, as `add_rsm_rule` writes them, or else the
//! QP map that `init_qpmap_table` fills. A KDETH packet names its context instead of using that map.

use super::{regs::Registers, Adapter, Host};
use crate::packet::{Format, LinkHeader, Packet};
use rhfi_chip::{rxe::*, REG_SIZE};
use rhfi_wire::{kdeth::qpn, Vl};

/// The eight bits of `packet` at `offset`, as [`struct@RcvRsmSelect`] counts offsets.
fn rsm_field(packet: &[u8], offset: usize) -> u8 {
    let (word, bit) = (offset / u64::BITS as usize, offset % u64::BITS as usize);
    let bytes = packet.get(word * REG_SIZE..).and_then(<[u8]>::first_chunk);
    bytes.map_or(0, |bytes| (u64::from_be_bytes(*bytes) >> bit) as u8)
}

/// The entry of `RcvRsmMapTable` that `rule` chooses for a 9B packet of `kind`, if it matches.
fn rsm_map_index(regs: &Registers, rule: usize, kind: RcvType, packet: &[u8]) -> Option<u8> {
    use {RcvRsmMatch as Match, RcvRsmSelect as Select};

    let cfg = regs.get(RcvRsmCfg(rule));
    let enabled = (RcvRsmCfg::ENABLE.get(cfg) >> rule) & 1 != 0;
    if !enabled || RcvRsmCfg::PACKET_TYPE.get(cfg) != kind.raw() {
        return None;
    }

    let (select, wanted) = (regs.get(RcvRsmSelect(rule)), regs.get(RcvRsmMatch(rule)));
    let matches = [
        (Select::FIELD1_OFFSET, Match::MASK1, Match::VALUE1),
        (Select::FIELD2_OFFSET, Match::MASK2, Match::VALUE2),
    ]
    .iter()
    .all(|(offset, mask, value)| {
        rsm_field(packet, offset.get(select)) & mask.get(wanted) == value.get(wanted)
    });
    let [index1, index2] = [
        (Select::INDEX1_OFFSET, Select::INDEX1_WIDTH),
        (Select::INDEX2_OFFSET, Select::INDEX2_WIDTH),
    ]
    .map(|(offset, width)| {
        rsm_field(packet, offset.get(select)) & !(u16::MAX << width.get(select)) as u8
    });
    matches.then(|| RcvRsmCfg::OFFSET.get(cfg).wrapping_add(index1 ^ index2))
}

/// Where a packet goes.
pub(super) struct Steering {
    pub(super) ctxt: usize,
    /// Whether an RSM rule has chosen that.
    pub(super) by_rsm: bool,
}

impl<H: Host> Adapter<H> {
    /// The receive context of a `packet` of `kind`, or `None` to drop it.
    pub(super) fn steer(
        &mut self,
        packet: &Packet,
        kind: RcvType,
        vl: Vl,
        header: &LinkHeader,
    ) -> Option<Steering> {
        let ctrl = self.regs.get(RcvCtrl);
        let mut rules = (0..RSM_RULES).filter(|_| RcvCtrl::RSM_ENABLE.get(ctrl));
        let mut by_rsm = false;
        let ctxt = if packet.format == Format::Bypass {
            RcvCtrl::BYPASS_ENABLE
                .get(ctrl)
                .then(|| RcvBypass::CONTEXT.get(self.regs.get(RcvBypass)))?
        } else if vl == Vl::VL15 {
            self.regs.get(RcvVl15) as u8
        } else if header.multicast {
            self.regs.get(RcvMulticast) as u8
        } else if let Some(index) =
            rules.find_map(|rule| rsm_map_index(&self.regs, rule, kind, &packet.bytes))
        {
            by_rsm = true;
            self.regs.byte(RcvRsmMapTable, index.into())
        } else if let RcvType::Eager | RcvType::Expected = kind {
            qpn::CONTEXT.get(packet.common()?.bth.dest_qp) as u8
        } else if RcvCtrl::QP_MAP_ENABLE.get(ctrl) {
            self.read_byte_checked(RcvQpMapTable, qp_map_index(packet.common()?.bth.dest_qp))
        } else {
            0
        };
        self.stats.rsm_packets += u64::from(by_rsm);
        let ctxt = usize::from(ctxt);
        (ctxt < CONTEXTS).then_some(Steering { ctxt, by_rsm })
    }
}
