// SPDX-License-Identifier: MIT

//! The integrity checks that a send context or an SDMA engine makes of each packet.
//!
//! `set_pio_integrity` and `set_sdma_integrity` enable them. They are all that keeps a process from
//! forging packets in its send context. The chip reads no more of a bypass packet than its SC and
//! its length.

use super::{egress::Source, regs::Registers};
use crate::packet::{Format, Packet};
use rhfi_chip::{sdma::*, txe::*, Bits, Field};
use rhfi_wire::{
    header::{Common, Lnh, Lrh},
    kdeth::Kdeth,
    Layout, Lid, Sc, Vl, DWORD,
};

/// The LNHs of the two kinds of packet that have no BTH.
const LNH_RAW: u8 = 0;
const LNH_RAW_IPV6: u8 = 1;

type Check = Field<bool, SendChecks>;

/// The checks that have one bit for 9B packets and another for bypass packets.
struct FormatChecks {
    vl_mapping: Check,
    too_small: Check,
    bad_pkt_len: Check,
    too_long: Check,
}

const IB_CHECKS: FormatChecks = FormatChecks {
    vl_mapping: SendChecks::VL_MAPPING,
    too_small: SendChecks::TOO_SMALL_IB,
    bad_pkt_len: SendChecks::BAD_PKT_LEN,
    too_long: SendChecks::TOO_LONG_IB,
};

const BYPASS_CHECKS: FormatChecks = FormatChecks {
    vl_mapping: SendChecks::BYPASS_VL_MAPPING,
    too_small: SendChecks::TOO_SMALL_BYPASS,
    bad_pkt_len: SendChecks::BYPASS_BAD_PKT_LEN,
    too_long: SendChecks::TOO_LONG_BYPASS,
};

/// What a source's packets are checked against.
pub(super) struct Limits {
    enabled: SendChecks,
    /// A bit for each VL that it may not use, as `init_pervl_scs` sets it.
    banned_vls: u64,
    job_key: SendCtxtCheckJobKey,
    pkey: SendCtxtCheckPartitionKey,
    slid: SendCtxtCheckSlid,
    opcode: SendCtxtCheckOpcode,
}

impl Limits {
    pub(super) fn of(regs: &Registers, source: Source) -> Self {
        match source {
            Source::Pio(ctxt) => Self {
                enabled: regs.get(SendCtxtCheckEnable(ctxt)),
                banned_vls: regs.get(SendCtxtCheckVl(ctxt)),
                job_key: regs.get(SendCtxtCheckJobKey(ctxt)),
                pkey: regs.get(SendCtxtCheckPartitionKey(ctxt)),
                slid: regs.get(SendCtxtCheckSlid(ctxt)),
                opcode: regs.get(SendCtxtCheckOpcode(ctxt)),
            },
            Source::Sdma(engine) => Self {
                enabled: regs.get(SendDmaCheckEnable(engine)),
                banned_vls: regs.get(SendDmaCheckVl(engine)),
                job_key: regs.get(SendDmaCheckJobKey(engine)),
                pkey: regs.get(SendDmaCheckPartitionKey(engine)),
                slid: regs.get(SendDmaCheckSlid(engine)),
                opcode: regs.get(SendDmaCheckOpcode(engine)),
            },
        }
    }

    /// The enabled checks that `packet` fails.
    pub(super) fn failed(&self, regs: &Registers, pbc: Pbc, packet: &Packet) -> SendChecks {
        if !SendChecks::ENABLE.get(self.enabled) {
            return SendChecks::ZERO;
        }
        let is_kdeth = packet.is_kdeth(regs.get(SendBthQp));
        let by_format = match packet.format {
            Format::InfiniBand { .. } => {
                self.link_faults(regs, pbc, packet, IB_CHECKS)
                    | self.lrh_faults(pbc, packet)
                    | self.transport_faults(packet, is_kdeth)
            }
            Format::Bypass => {
                self.link_faults(regs, pbc, packet, BYPASS_CHECKS) | SendChecks::BYPASS.mask()
            }
        };
        let by_kind = SendChecks::KDETH.put(is_kdeth) | SendChecks::NON_KDETH.put(!is_kdeth);
        self.enabled & (by_format | by_kind | pbc_faults(pbc))
    }

    /// The checks of the VL and the length, which both formats have.
    fn link_faults(
        &self,
        regs: &Registers,
        pbc: Pbc,
        packet: &Packet,
        checks: FormatChecks,
    ) -> SendChecks {
        let (vl, header, len) = (Pbc::VL.get(pbc), packet.link_header(), packet.bytes.len());
        let sc2vlt = |sc: Sc| regs.byte(SendSc2Vlt, sc.get().into());
        let max_len = max_dwords(vl).map(|(csr, field)| field.get(regs.get(csr)) * DWORD);

        SendChecks::VL.put((self.banned_vls >> vl.get()) & 1 != 0)
            | checks
                .vl_mapping
                .put(header.is_some_and(|it| sc2vlt(it.sc) != vl.get()))
            | checks.too_small.put(header.is_none())
            | checks
                .bad_pkt_len
                .put(header.is_some_and(|it| it.len != len))
            | checks.too_long.put(max_len.is_some_and(|max| len > max))
    }

    fn lrh_faults(&self, pbc: Pbc, packet: &Packet) -> SendChecks {
        let Some(lrh) = Lrh::parse(packet.before_icrc()) else {
            return SendChecks::ZERO;
        };
        let slid = lrh.slid.to_bits() as u16 & SendCtxtCheckSlid::MASK.get(self.slid);
        // `hfi1_make_ud_req_9B` gives a directed-route SMP the permissive SLID, whatever the check.
        let is_directed = lrh.slid == Lid::PERMISSIVE && Pbc::VL.get(pbc) == Vl::VL15;
        SendChecks::SLID.put(slid != SendCtxtCheckSlid::VALUE.get(self.slid) && !is_directed)
            | SendChecks::RAW.put(lrh.next == LNH_RAW)
            | SendChecks::RAW_IPV6.put(lrh.next == LNH_RAW_IPV6)
            | SendChecks::GRH.put(lrh.next == Lnh::Grh.raw())
    }

    fn transport_faults(&self, packet: &Packet, is_kdeth: bool) -> SendChecks {
        use {SendCtxtCheckJobKey as JobKey, SendCtxtCheckOpcode as Opcode};

        let Some(Common { bth, .. }) = packet.common() else {
            return SendChecks::ZERO;
        };
        let opcode = bth.opcode & Opcode::MASK.get(self.opcode);
        let has_job_key = packet.kdeth().is_some_and(|kdeth| {
            Kdeth::JOB_KEY.get(kdeth).get() & JobKey::MASK.get(self.job_key)
                == JobKey::VALUE.get(self.job_key).get()
        });
        SendChecks::OPCODE.put(opcode != Opcode::VALUE.get(self.opcode))
            | SendChecks::PARTITION_KEY
                .put(bth.pkey != SendCtxtCheckPartitionKey::VALUE.get(self.pkey))
            | SendChecks::JOB_KEY.put(is_kdeth && !has_job_key)
    }
}

fn pbc_faults(pbc: Pbc) -> SendChecks {
    SendChecks::PBC_TEST.put(Pbc::TEST_EBP.get(pbc) || Pbc::TEST_BAD_ICRC.get(pbc))
        | SendChecks::PBC_STATIC_RATE_CONTROL.put(Pbc::STATIC_RATE_CONTROL_COUNT.get(pbc) != 0)
}
