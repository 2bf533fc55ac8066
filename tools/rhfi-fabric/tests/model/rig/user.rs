// SPDX-License-Identifier: MIT

//! A process's pair of contexts, set up as hfi1 does it, and the packets that PSM sends.

use super::{with_pbc, Rig, ENTRY_LEN, ENTRY_SIZE, PIO_DEPTH, RCVHDRQ_LEN, RHF_OFFSET};
use rhfi_chip::{rxe::*, txe::*, Reg};
use rhfi_wire::{
    header::{Bth, Lnh, Lrh, ICRC_LEN},
    kdeth::{self, qpn, Kdeth, TidCtrl},
    JobKey, Layout, Lid, PKey, Psn, Qpn, Vl, DWORD,
};

/// The number of the process's send context, and of its receive context.
pub(crate) const USER: usize = 1;
pub(crate) const JOB_KEY: JobKey = JobKey::new(0x1234);
pub(crate) const PKEY: PKey = PKey::new(0x8001);
/// The first of the two LIDs that the process may send from.
pub(crate) const SLID: u16 = 6;
pub(crate) const FLOW: usize = 5;
/// The longest payload.
pub(crate) const MTU: usize = 10240;
pub(crate) const USER_EAGER_LEN: usize = 4 * ARRAY_PAGE;

// Where things are in each host's memory. All from the first on is the process's.
pub(crate) const USER_CREDIT_RETURN: usize = 0xa_0000;
const RCVHDRQ: usize = 0xa_1000;
const EAGER_BUFFERS: usize = 0xb_0000;
pub(crate) const TID_BUFFERS: usize = 0xd_0000;

const DEPTH: usize = 256;
/// The groups of `RcvArray` that hold the eager and the expected buffers.
const EAGER_GROUP: usize = 1;
const TID_GROUP: usize = 2;
/// The lowest of PSM's opcodes, and the mask that allows all from there up.
const OPCODES: u8 = 0xc0;

/// A KDETH packet for the other HFI's process.
#[derive(Clone, Debug)]
pub(crate) struct Psm {
    pub(crate) lrh: Lrh,
    pub(crate) bth: Bth,
    pub(crate) kdeth: Kdeth,
    pub(crate) payload: Vec<u8>,
}

impl Psm {
    pub(crate) fn eager(len: usize) -> Self {
        let dest_qp = qpn::FLOW.replace(qpn::PREFIX.put(KDETH_QP_PREFIX), FLOW);
        Self {
            lrh: Lrh {
                next: Lnh::Bth.raw(),
                slid: Lid::from_9b(SLID),
                dwords: (kdeth::HEADER_LEN + len + ICRC_LEN) / DWORD,
                ..Lrh::default()
            },
            bth: Bth {
                opcode: OPCODES + 1,
                pkey: PKEY,
                dest_qp: qpn::CONTEXT.replace(dest_qp, USER),
                ..Bth::default()
            },
            kdeth: Kdeth::VERSION.put(kdeth::VERSION) | Kdeth::JOB_KEY.put(JOB_KEY),
            // No byte is zero, so that each one shows in memory.
            payload: (0..len).map(|at| (at % 251 + 1) as u8).collect(),
        }
    }

    pub(crate) fn expected(tid: usize, ctrl: TidCtrl, offset: usize, len: usize) -> Self {
        let offset = Kdeth::OFFSET.put(offset / kdeth::SMALL_UNIT);
        Self::eager(len).with(Kdeth::TID.put(tid) | Kdeth::TID_CTRL.put(ctrl) | offset)
    }

    pub(crate) fn with(mut self, bits: Kdeth) -> Self {
        self.kdeth = self.kdeth | bits;
        self
    }

    pub(crate) fn psn(mut self, psn: Psn) -> Self {
        self.bth.psn = psn;
        self
    }

    pub(crate) fn to(mut self, dest_qp: Qpn) -> Self {
        self.bth.dest_qp = dest_qp;
        self
    }

    /// The packet without its ICRC.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut header = vec![0x5a; kdeth::HEADER_LEN];
        let rest = self.lrh.emit(&mut header).unwrap();
        self.kdeth.emit(self.bth.emit(rest).unwrap()).unwrap();
        [&header, &self.payload[..]].concat()
    }
}

/// The checks of a process's send context, once it has a P_Key.
pub(crate) fn user_checks() -> SendChecks {
    let all = SendChecks::FIELDS.iter().map(|(_, bits)| bits).sum();
    SendChecks::KDETH.replace(SendChecks::from_raw(all), false)
}

/// The process's entry of `RcvTidFlowTable` for [`FLOW`].
pub(crate) fn flow_reg() -> Reg {
    RcvTidFlowTable(USER * TID_FLOWS + FLOW)
}

fn array_entry(address: usize, len: usize) -> RcvArray {
    RcvArray::WRITE_ENABLE.mask()
        | RcvArray::BUF_SIZE.put(size_code(len))
        | RcvArray::ADDR.put((address / ARRAY_PAGE) as u64)
}

impl Rig {
    /// An Active link, with a process at each end.
    pub(crate) fn with_processes() -> Self {
        let mut rig = Self::active();
        rig.on_both(Self::open_user_context);
        rig
    }

    pub(crate) fn open_user_context(&mut self) {
        let (csr, field) = max_dwords(Vl::new(0)).unwrap();
        self.write(csr, field.put((kdeth::HEADER_LEN + MTU + ICRC_LEN) / DWORD));
        self.write(SendCtxtCheckEnable(USER), user_checks());
        self.write(SendCtxtCheckVl(USER), 1 << Vl::VL15.get());
        self.write(
            SendCtxtCheckJobKey(USER),
            SendCtxtCheckJobKey::VALUE.put(JOB_KEY) | SendCtxtCheckJobKey::MASK.mask(),
        );
        self.write(
            SendCtxtCheckPartitionKey(USER),
            SendCtxtCheckPartitionKey::VALUE.put(PKEY),
        );
        self.write(
            SendCtxtCheckSlid(USER),
            SendCtxtCheckSlid::VALUE.put(SLID) | SendCtxtCheckSlid::MASK.put(!1),
        );
        self.write(
            SendCtxtCheckOpcode(USER),
            SendCtxtCheckOpcode::VALUE.put(OPCODES) | SendCtxtCheckOpcode::MASK.put(OPCODES),
        );
        self.write(SendCtxtCreditReturnAddr(USER), USER_CREDIT_RETURN as u64);
        self.restart_user_send_context();

        for index in 0..ARRAY_GROUP {
            self.write(
                RcvArray(EAGER_GROUP * ARRAY_GROUP + index),
                array_entry(EAGER_BUFFERS + index * USER_EAGER_LEN, USER_EAGER_LEN),
            );
        }
        self.write(
            RcvEgrCtrl(USER),
            RcvEgrCtrl::EGR_BASE_INDEX.put(EAGER_GROUP) | RcvEgrCtrl::EGR_CNT.put(1),
        );
        self.write(
            RcvTidCtrl(USER),
            RcvTidCtrl::TID_BASE_INDEX.put(TID_GROUP) | RcvTidCtrl::TID_PAIR_CNT.put(1),
        );
        self.write(
            RcvKeyCtrl(USER),
            RcvKeyCtrl::JOB_KEY.put(JOB_KEY) | RcvKeyCtrl::JOB_KEY_ENABLE.mask(),
        );
        self.write(RcvHdrAddr(USER), RCVHDRQ as u64);
        self.write(
            RcvHdrCnt(USER),
            RcvHdrCnt::CNT.put(RCVHDRQ_LEN / RCVHDRQ_GROUP),
        );
        self.write(RcvHdrEntSize(USER), ENTRY_SIZE.raw());
        self.write(RcvHdrSize(USER), kdeth::HEADER_DWORDS as u64);
        self.write(
            RcvCtxtCtrl(USER),
            RcvCtxtCtrl::ENABLE.mask() | RcvCtxtCtrl::TID_FLOW_ENABLE.mask(),
        );
    }

    /// Empties the process's send context, and ends any halt.
    pub(crate) fn restart_user_send_context(&mut self) {
        let blocks = SendCtxtCtrl::BASE.put(1 + PIO_DEPTH) | SendCtxtCtrl::DEPTH.put(DEPTH);
        self.write(SendCtxtCtrl(USER), blocks);
        self.write(SendCtxtErrClear(USER), u64::MAX);
        self.write(SendCtxtCtrl(USER), blocks | SendCtxtCtrl::ENABLE.mask());
        self.filled[self.index][USER] = 0;
    }

    /// Makes `len` bytes at `address` the process's expected buffer number `index`.
    pub(crate) fn set_tid(&mut self, index: usize, address: usize, len: usize) {
        self.write(
            RcvArray(TID_GROUP * ARRAY_GROUP + index),
            array_entry(address, len),
        );
    }

    pub(crate) fn send_user(&mut self, packet: &[u8]) {
        self.send_user_with(packet, Pbc::ZERO);
    }

    pub(crate) fn send_user_with(&mut self, packet: &[u8], flags: Pbc) {
        self.write_pio(USER, DEPTH, with_pbc(packet, flags));
    }

    /// The number of the entry that the process's rcvhdrq gets next.
    pub(crate) fn user_tail(&mut self) -> usize {
        self.read(RcvHdrTail(USER)) as usize / ENTRY_SIZE.dwords()
    }

    /// Gives back all entries of the process's rcvhdrq.
    pub(crate) fn drain_user_rcvhdrq(&mut self) {
        let tail = self.read(RcvHdrTail(USER)) as usize;
        self.write(RcvHdrHead(USER), RcvHdrHead::HEAD.put(tail));
    }

    pub(crate) fn user_rhf(&self, entry: usize) -> Rhf {
        Rhf::from_raw(self.word(RCVHDRQ + entry * ENTRY_LEN + RHF_OFFSET))
    }

    /// The headers in an entry of the process's rcvhdrq, and any payload in its eager buffers.
    pub(crate) fn user_received(&self, entry: usize) -> Vec<u8> {
        let (rhf, memory) = (self.user_rhf(entry), &self.machine().memory);
        let header =
            &memory[RCVHDRQ + entry * ENTRY_LEN..][Rhf::HDRQ_OFFSET.get(rhf) * DWORD..RHF_OFFSET];
        if !Rhf::USE_EGR_BFR.get(rhf) {
            return header.to_vec();
        }
        let payload = EAGER_BUFFERS
            + Rhf::EGR_INDEX.get(rhf) * USER_EAGER_LEN
            + Rhf::EGR_OFFSET.get(rhf) * EAGER_BLOCK;
        let payload_len = Rhf::PKT_LEN.get(rhf) * DWORD - ICRC_LEN - header.len();
        [header, &memory[payload..][..payload_len]].concat()
    }
}
