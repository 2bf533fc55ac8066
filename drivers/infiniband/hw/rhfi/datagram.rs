// SPDX-License-Identifier: GPL-2.0

//! The data path: from work requests to packets, and back.

use crate::{device::Hfi, fault::Direction, pio::Stalled, qp::Qp, receive::Packet};
use kernel::prelude::*;
use rdma::{AddressVector, Arrival, Progress, QpAttr, RecvBuffer, SendRequest, GRH_LEN};
use rhfi_chip::{rxe::rhf, txe::PBC_LEN};
use rhfi_mgmt::Offender;
use rhfi_transport::{
    ud::{Address, QueuePair, Refusal, Request, Unsent},
    Endpoint,
};
use rhfi_wire::{
    header::{Common, ICRC_LEN},
    ud::{Datagram, GlobalRoute},
    Gid, Layout, Lid, PKey, Psn, QKey, Qpn, Sl, Vl,
};

fn rules(qp: &Qp, attr: &QpAttr) -> QueuePair {
    QueuePair {
        number: Qpn::new(qp.number()),
        qkey: QKey::new(attr.qkey),
        pkey_index: attr.pkey_index,
    }
}

fn address(vector: &AddressVector) -> Address {
    Address {
        dlid: Lid::new(vector.dlid),
        sl: Sl::new(vector.sl),
        path_bits: vector.path_bits,
        global: vector.global.map(|route| GlobalRoute {
            source: Gid::default(),
            dest: Gid::from_bytes(route.dgid),
            traffic_class: route.traffic_class,
            flow_label: route.flow_label,
            hop_limit: route.hop_limit,
        }),
    }
}

fn request(wr: &SendRequest) -> Request {
    Request {
        address: address(&wr.address),
        dest_qp: Qpn::new(wr.remote_qpn),
        qkey: QKey::new(wr.remote_qkey),
        pkey_index: wr.pkey_index,
        solicited: wr.solicited,
        immediate: wr.immediate,
        len: wr.payload_len(),
    }
}

/// Writes `datagram` to `buffer`; `read` copies its payload from an offset on.
fn fill(
    buffer: &mut RecvBuffer,
    datagram: &Datagram,
    read: impl Fn(usize, &mut [u8]) -> Result,
) -> Result {
    let end = GRH_LEN
        .checked_add(datagram.payload_len)
        .filter(|&end| end <= buffer.capacity())
        .ok_or(ENOSPC)?;
    let mut result = Ok(());
    if let Some(grh) = datagram.grh() {
        let mut bytes = [0; GRH_LEN];
        grh.emit(&mut bytes);
        buffer.write(0..GRH_LEN, |offset, out| {
            result = result.and(copy(&bytes, offset, out))
        });
    }
    buffer.write(GRH_LEN..end, |offset, out| {
        result = result.and(read(offset, out))
    });
    result
}

fn copy(from: &[u8], offset: usize, out: &mut [u8]) -> Result {
    out.copy_from_slice(
        from.get(offset..)
            .and_then(|rest| rest.get(..out.len()))
            .ok_or(EINVAL)?,
    );
    Ok(())
}

impl Hfi {
    /// Sends what `qp` has queued, for as long as its lanes have room.
    pub(crate) fn send(&self, qp: &Qp) {
        qp.send(|attr, wr, psn| {
            let endpoint = *self.endpoint.lock();
            let datagram = match rules(qp, attr).address(&endpoint, &request(wr), Psn::new(psn)) {
                Ok(datagram) => datagram,
                Err(why) => return self.refuse_send(&endpoint, why),
            };
            let vl = endpoint.channels.lane(datagram.sc);
            let sent = if rules(qp, attr).loops_back(&endpoint, datagram.dlid) {
                self.loop_back(&endpoint, vl, &datagram, wr)
            } else {
                self.transmit(vl, &datagram, wr)
            };
            match sent {
                Ok(()) => {}
                Err(Stalled::Full) => return Progress::Blocked,
                Err(Stalled::Closed) => self.counts.discard(Some(vl)),
            }
            Progress::Sent
        });
    }

    /// A datagram may be lost, and its sender is not told.
    fn refuse_send(&self, endpoint: &Endpoint, why: Unsent) -> Progress {
        match why {
            Unsent::TooLong => return Progress::TooLong,
            Unsent::NoLink => self.counts.discard(None),
            Unsent::NoPartition => self
                .counts
                .constraint_errors(rhfi_mgmt::Direction::Xmit)
                .add(Offender {
                    pkey: PKey::default(),
                    slid: endpoint.lid,
                }),
        }
        Progress::Sent
    }

    /// Gives a turn to every queue pair that has been waiting for room.
    pub(crate) fn wake_senders(&self) {
        self.qps.waiters().for_each(|qp| self.send(&qp));
    }

    fn transmit(&self, vl: Vl, datagram: &Datagram, wr: &SendRequest) -> Result<(), Stalled> {
        let len = datagram.packet_len().saturating_sub(ICRC_LEN);
        let wait = || {
            self.counts.lane_waits.add(1);
            self.qps.wait(datagram.source_qp);
        };
        self.lanes
            .send(&self.chip, (vl, datagram.sc), len, wait, |packet| {
                datagram.emit(packet, |payload| wr.read(payload));
                self.sent
                    .count(datagram.opcode(), len.saturating_add(PBC_LEN));
                let spoil = self.faults.strikes(Direction::Tx, datagram.opcode());
                if spoil {
                    self.sent.count_fault(datagram.opcode());
                }
                spoil
            })
    }

    /// The chip does not turn round a packet for its own port.
    fn loop_back(
        &self,
        endpoint: &Endpoint,
        vl: Vl,
        datagram: &Datagram,
        wr: &SendRequest,
    ) -> Result<(), Stalled> {
        self.lanes.stage(vl, |buffer| {
            if let Some(payload) = buffer.get_mut(..datagram.payload_len) {
                wr.read(payload);
                self.deliver(endpoint, datagram, true, |offset, out| {
                    copy(payload, offset, out)
                });
            }
        })
    }

    /// Handles a packet from a receive context.
    pub(crate) fn receive(&self, packet: &Packet<'_>) {
        if !packet.is_good() {
            return self.report_bad(packet);
        }
        let mut rest = packet.header;
        let Some(common) = Common::take(&mut rest) else {
            self.counts.dropped.add(1);
            return;
        };
        let opcode = common.bth.opcode;
        if self.faults.strikes(Direction::Rx, opcode) {
            return self.received.count_fault(opcode);
        }
        self.received.count(opcode, packet.len());

        let endpoint = *self.endpoint.lock();
        match Datagram::parse(&common, rest, packet.len(), rhf::SC4.get(packet.flags)) {
            Some(datagram) => self.deliver(&endpoint, &datagram, false, |offset, out| {
                packet.read_payload(offset, out)
            }),
            None => _ = self.counts.dropped.add(1),
        }
    }

    fn report_bad(&self, packet: &Packet<'_>) {
        if rhf::LINK_ERROR.get(packet.flags) && self.faults.settings().suppress_errors {
            return;
        }
        // A peer decides how many there are, so the log gets ever fewer of them.
        let count = self.counts.bad_packets.add(1);
        if count.is_power_of_two() {
            dev_notice!(
                self.chip.device(),
                "dropped bad packet {count}, with the flags {:#018x}\n",
                packet.flags
            );
        }
    }

    fn deliver(
        &self,
        endpoint: &Endpoint,
        datagram: &Datagram,
        local: bool,
        read: impl Fn(usize, &mut [u8]) -> Result,
    ) {
        let mut delivered = false;
        if let Some(qp) = self.qps.get(datagram.dest_qp) {
            qp.receive(|attr, buffer| {
                let pkey_index = rules(&qp, attr)
                    .accept(endpoint, datagram, local)
                    .inspect_err(|&why| self.count_refusal(datagram, why))
                    .ok()?;
                // A buffer that is too short stays, so that no peer can stop a queue pair.
                fill(buffer?, datagram, read).ok()?;
                delivered = true;
                Some(Arrival {
                    len: datagram.payload_len,
                    has_grh: datagram.global.is_some(),
                    source_qp: datagram.source_qp.get(),
                    slid: datagram.slid.get(),
                    sl: endpoint.channels.level(datagram.sc, datagram.sl).get(),
                    path_bits: (datagram.dlid.get() & endpoint.path_mask()) as u8,
                    pkey_index,
                    immediate: datagram.immediate,
                    solicited: datagram.solicited,
                })
            });
        }
        if !delivered {
            let counts = &self.counts;
            if datagram.dest_qp == Qpn::SMI {
                &counts.vl15_dropped
            } else {
                &counts.dropped
            }
            .add(1);
        }
    }

    fn count_refusal(&self, datagram: &Datagram, refusal: Refusal) {
        match refusal {
            Refusal::Misrouted => {}
            Refusal::QKey => _ = self.counts.new_qkey_violations.add(1),
            Refusal::PKey => self.counts.refuse_partition(Offender {
                pkey: datagram.pkey,
                slid: datagram.slid,
            }),
        }
    }
}
