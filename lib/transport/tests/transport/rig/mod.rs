// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A pair of QPs, each with its port, its work queues and its transmit path.

mod queues;
mod tx;

pub(crate) use queues::WorkQueues;
pub(crate) use tx::{Packet, Traced, TxPath};

use rhfi_transport::{Context, PortParams, QueuePair, PKEY_TBL_LEN};
use rhfi_verbs::*;
use rhfi_wire::{opcode::Syndrome, Gid, Lid, Mtu, PKey, PortState, Psn, QKey, Qpn, Vl};
use std::{ops::Range, time::Duration};

/// The path MTU.
pub(crate) const MTU: usize = 256;
pub(crate) const THREE_PACKETS: usize = 3 * MTU;
/// The size of each peer's memory.
pub(crate) const MEMORY: usize = 1 << 18;
/// The R_Key of the MR that covers all memory, and its IOVA.
pub(crate) const RKEY: MrKey = MrKey(0x1234);
pub(crate) const IOVA: u64 = 1 << 40;
pub(crate) const QKEY: QKey = QKey::new(7);
/// The number of both QPs.
pub(crate) const QPN: Qpn = Qpn::new(5);

pub(crate) const SEND: WrOpcode = WrOpcode::Send(ImmOrIeth::None);
pub(crate) const WRITE: WrOpcode = WrOpcode::Write(remote(0), None);
pub(crate) const READ: WrOpcode = WrOpcode::Read(remote(0));
pub(crate) const FETCH_ADD: WrOpcode = WrOpcode::Atomic(remote(0), Atomic::Add(1));

/// The byte at `offset` of the other peer's memory.
pub(crate) const fn remote(offset: usize) -> RemoteAddr {
    RemoteAddr::new(IOVA + offset as u64, Rkey(RKEY))
}

/// An Active InfiniBand port with one data VL.
pub(crate) fn port(lid: u32) -> PortParams {
    PortParams {
        state: PortState::Active,
        omni_path: false,
        lid: Lid::new(lid),
        lmc: 0,
        gid: Gid::default(),
        pkeys: [PKey::DEFAULT; PKEY_TBL_LEN],
        channels: Default::default(),
        operational_vls: 1,
        mtus: [Some(Mtu::Bytes1024); Vl::COUNT],
    }
}

pub(crate) struct Peer {
    pub(crate) qp: QueuePair<usize>,
    pub(crate) wq: WorkQueues,
    pub(crate) tx: TxPath,
    pub(crate) port: PortParams,
    /// What the last [`Self::run`] returned.
    pub(crate) deadline: Option<Duration>,
}

/// How a pair is set up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) qp_type: QpType,
    /// The first PSN in each direction.
    pub(crate) psn: u32,
    pub(crate) omni_path: bool,
    /// The first port's LID. The second has the next.
    pub(crate) lid: u32,
    /// Whether packets have a GRH.
    pub(crate) global: bool,
    pub(crate) rnr_retry: u8,
    /// The bytes of memory of each peer.
    pub(crate) memory: usize,
}

impl Setup {
    pub(crate) const RC: Self = Self::of(QpType::Rc);
    pub(crate) const UC: Self = Self::of(QpType::Uc);
    pub(crate) const UD: Self = Self::of(QpType::Ud);

    pub(crate) const fn of(qp_type: QpType) -> Self {
        Self {
            qp_type,
            psn: 0,
            omni_path: false,
            lid: 1,
            global: false,
            rnr_retry: 7,
            memory: MEMORY,
        }
    }

    /// The address of peer 0 or peer 1.
    pub(crate) fn address(&self, side: u32) -> AhAttr {
        AhAttr {
            dlid: Lid::new(self.lid + side),
            global: self.global.then(GrhAttr::default),
            ..AhAttr::default()
        }
    }

    fn peer(&self, side: u32) -> Peer {
        let access = Access::REMOTE_READ | Access::REMOTE_WRITE | Access::REMOTE_ATOMIC;
        let attributes = QpAttr {
            qkey: QKEY,
            access,
            address: self.address(1 - side),
            dest_qp: QPN,
            timeout: 10,
            retries: 7,
            rnr_retries: self.rnr_retry,
            rnr_timer: 10,
            max_reads: 4,
            max_peer_reads: 4,
            ..QpAttr::default()
        };
        let mut wq = WorkQueues::default();
        // The period is prime, so that a misplaced packet shows.
        let pattern = Vec::from_iter((0..251).map(|byte| byte ^ (side as u8 * 0x55)));
        wq.memory = pattern.repeat(self.memory.div_ceil(pattern.len()));
        wq.memory.truncate(self.memory);
        wq.mr = Some(Mr {
            key: RKEY,
            domain: 0,
            access,
            start: IOVA,
            len: self.memory as u64,
        });

        let (mut qp, psn) = (QueuePair::new(QPN, self.qp_type), Some(Psn::new(self.psn)));
        let modify = QpModify {
            state: QpState::ReadyToSend,
            attributes,
            send_psn: psn,
            receive_psn: psn,
            notify_drained: false,
        };
        qp.modify(&mut wq, &modify);
        Peer {
            qp,
            wq,
            tx: TxPath {
                credits: usize::MAX,
                ..TxPath::default()
            },
            port: PortParams {
                omni_path: self.omni_path,
                ..port(self.lid + side)
            },
            deadline: None,
        }
    }

    /// Two QPs in RTS that point at each other.
    pub(crate) fn pair(&self) -> [Peer; 2] {
        [self.peer(0), self.peer(1)]
    }
}

impl Peer {
    fn enter<R>(
        &mut self,
        call: impl FnOnce(&mut QueuePair<usize>, &mut Context<'_, WorkQueues, TxPath>) -> R,
    ) -> R {
        let (queues, wire, port) = (&mut self.wq, &mut self.tx, &self.port);
        call(&mut self.qp, &mut Context { queues, wire, port })
    }

    pub(crate) fn post_send(&mut self, opcode: WrOpcode, buffer: Range<usize>) {
        let wr = SendWr {
            operation: opcode,
            len: buffer.len() as u32,
            solicited: false,
            fenced: false,
        };
        self.wq.sq.push_back((wr, buffer.start));
    }

    pub(crate) fn last_posted(&mut self) -> &mut SendWr {
        &mut self.wq.sq.back_mut().unwrap().0
    }

    pub(crate) fn post_ud(&mut self, address: AhAttr, qkey: QKey, buffer: Range<usize>) {
        let dest = UdDest {
            address,
            qp: QPN,
            qkey,
            pkey_index: 0,
        };
        self.post_send(WrOpcode::Datagram(dest, None), buffer);
    }

    /// Modifies the QP with its present state and attributes, after `edit`.
    pub(crate) fn modify(&mut self, edit: impl FnOnce(&mut QpModify)) {
        let mut modify = QpModify {
            state: self.qp.state(),
            attributes: *self.qp.attributes(),
            send_psn: None,
            receive_psn: None,
            notify_drained: true,
        };
        edit(&mut modify);
        self.qp.modify(&mut self.wq, &modify);
    }

    pub(crate) fn modify_state(&mut self, state: QpState) {
        self.modify(|modify| modify.state = state);
    }

    /// Runs the QP with one budget, and returns what it has sent.
    pub(crate) fn run_once(&mut self) -> Vec<Packet> {
        self.deadline = self.enter(|qp, cx| qp.run(cx));
        std::mem::take(&mut self.tx.sent)
    }

    /// What a driver does after a post.
    pub(crate) fn run_unless_batching(&mut self) -> Vec<Packet> {
        match self.qp.can_batch(&self.wq) {
            true => Vec::new(),
            false => self.run(),
        }
    }

    /// Runs the QP until it defers no work, and returns what it has sent.
    pub(crate) fn run(&mut self) -> Vec<Packet> {
        let mut sent = self.run_once();
        while self.deadline == Some(self.tx.now) {
            self.advance_to(self.tx.now);
            sent.extend(self.run_once());
        }
        sent
    }

    pub(crate) fn receive(&mut self, packet: &Packet) {
        self.enter(|qp, cx| qp.receive(cx, &packet.headers(), packet.payload(), false));
    }

    pub(crate) fn receive_loopback(&mut self, packet: &Packet) {
        self.enter(|qp, cx| qp.receive(cx, &packet.headers(), packet.payload(), true));
    }

    /// Receives `packets`, and then runs the QP once.
    pub(crate) fn respond_to(&mut self, packets: &[Packet]) -> Vec<Packet> {
        packets.iter().for_each(|packet| self.receive(packet));
        self.run()
    }

    pub(crate) fn advance_to(&mut self, now: Duration) {
        self.tx.now = now;
        self.enter(|qp, cx| qp.expire(cx));
    }

    /// Moves the clock to the QP's deadline, and runs the QP. If that deadline was only for asking
    /// whether the packets have left, it goes on to the next.
    pub(crate) fn time_out(&mut self) -> Vec<Packet> {
        let before = (self.tx.queue_checks, self.tx.counts.len());
        self.advance_to(self.deadline.unwrap());
        let mut sent = self.run();
        if !self.tx.queued && self.tx.queue_checks > before.0 && self.tx.counts.len() == before.1 {
            sent.extend(self.time_out());
        }
        sent
    }
}

pub(crate) fn psns(packets: &[Packet]) -> Vec<u32> {
    Vec::from_iter(packets.iter().map(|packet| packet.headers().psn.get()))
}

/// The PSN and the AETH syndrome of each response.
pub(crate) fn acks(packets: &[Packet]) -> Vec<(u32, Syndrome)> {
    let syndrome = |packet: &Packet| Syndrome::from_raw(packet.headers().aeth.syndrome).unwrap();
    Vec::from_iter(psns(packets).into_iter().zip(packets.iter().map(syndrome)))
}
