// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The unreliable datagram service, with the special rules of QP0 and QP1.

use crate::{Endpoint, NO_PARTITION};
use rhfi_wire::{
    ud::{Datagram, GlobalRoute},
    Gid, Lid, PKey, PortState, Psn, QKey, Qpn, Sc, Sl,
};

/// What an address handle says about the way to another port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// The other port.
    pub dlid: Lid,
    /// The service level.
    pub sl: Sl,
    /// Which of the own port's addresses to send from.
    pub path_bits: u8,
    /// The global route, if any. Its source is filled in when a packet is sent.
    pub global: Option<GlobalRoute>,
}

/// A request to send a datagram.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// The receiving port.
    pub address: Address,
    /// The receiving queue pair.
    pub dest_qp: Qpn,
    /// The key of that queue pair.
    pub qkey: QKey,
    /// The partition to send in. Only QP0 and QP1 choose it for each request.
    pub pkey_index: u16,
    /// Whether to ask the receiver for a completion event.
    pub solicited: bool,
    /// Immediate data.
    pub immediate: Option<u32>,
    /// The bytes of payload.
    pub len: usize,
}

/// The attributes of a datagram queue pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueuePair {
    /// Its number.
    pub number: Qpn,
    /// The key that arriving datagrams must have.
    pub qkey: QKey,
    /// Its partition.
    pub pkey_index: u16,
}

/// Why a request puts nothing on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsent {
    /// The payload is above the MTU. This is the only cause that the sender is told of.
    TooLong,
    /// The port, or the lane of the service level, is not up.
    NoLink,
    /// The entry of the partition table is empty.
    NoPartition,
}

/// Why an arriving datagram is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is not for this port, or on the wrong lane, or too long, or the port is not ready.
    Misrouted,
    /// Its partition key is wrong.
    PKey,
    /// Its queue key is wrong.
    QKey,
}

impl QueuePair {
    fn is_special(&self) -> bool {
        self.number <= Qpn::GSI
    }

    /// Whether what this queue pair sends to `dlid` stays within the port. A port that has no address
    /// yet reaches its own general services by the permissive one.
    pub fn loops_back(&self, port: &Endpoint, dlid: Lid) -> bool {
        port.owns(dlid) || (self.number == Qpn::GSI && dlid == Lid::PERMISSIVE)
    }

    /// The headers that `request` goes out with.
    pub fn address(
        &self,
        port: &Endpoint,
        request: &Request,
        psn: Psn,
    ) -> Result<Datagram, Unsent> {
        let Request { address, .. } = request;
        let pkey_index = if self.is_special() {
            request.pkey_index
        } else {
            self.pkey_index
        };
        let pkey = port.pkey(pkey_index);
        let local = self.loops_back(port, address.dlid);
        let (sc, pkey) = if self.number == Qpn::SMI {
            if port.state == PortState::Down && !local {
                return Err(Unsent::NoLink);
            }
            // InfiniBand's subnet management is outside all partitions.
            (Sc::MANAGEMENT, pkey.unwrap_or(PKey::DEFAULT))
        } else {
            if port.state != PortState::Active && !local {
                return Err(Unsent::NoLink);
            }
            let sc = port.data_channel(address.sl).ok_or(Unsent::NoLink)?;
            (sc, pkey.ok_or(Unsent::NoPartition)?)
        };
        if !port.fits(sc, request.len) {
            return Err(Unsent::TooLong);
        }
        let slid = if address.dlid == Lid::PERMISSIVE || !port.lid.is_unicast() {
            Lid::PERMISSIVE
        } else {
            let mask = port.path_mask();
            Lid::new(port.lid.get() & !mask | u16::from(address.path_bits) & mask)
        };

        Ok(Datagram {
            sc,
            sl: address.sl,
            slid,
            dlid: address.dlid,
            global: address.global.map(|route| GlobalRoute {
                source: port.gid,
                ..route
            }),
            pkey,
            qkey: if request.qkey.is_controlled() {
                self.qkey
            } else {
                request.qkey
            },
            source_qp: self.number,
            dest_qp: request.dest_qp,
            psn,
            solicited: request.solicited,
            immediate: request.immediate,
            payload_len: request.len,
        })
    }

    /// Checks a datagram that names this queue pair, and returns the index of its partition. A
    /// `local` one has not come over the link.
    pub fn accept(
        &self,
        port: &Endpoint,
        datagram: &Datagram,
        local: bool,
    ) -> Result<u16, Refusal> {
        let management = self.number == Qpn::SMI;
        let permissive = (management || local) && datagram.dlid == Lid::PERMISSIVE;
        let own_gid = |gid: Gid| {
            gid.guid == port.gid.guid
                && [port.gid.prefix, Gid::DEFAULT_PREFIX].contains(&gid.prefix)
        };
        let routed = (permissive || port.owns(datagram.dlid))
            && management == (datagram.sc == Sc::MANAGEMENT)
            && port.fits(datagram.sc, datagram.payload_len)
            && datagram.global.is_none_or(|route| own_gid(route.dest));
        if !routed {
            return Err(Refusal::Misrouted);
        }
        // A limited member may talk to its own agents.
        let own_entry = port.exact_index(datagram.pkey).filter(|_| local);
        // It is for the agents to say whether a subnet management packet needs a partition.
        if management {
            return Ok(port
                .pkey_index(datagram.pkey)
                .or(own_entry)
                .unwrap_or(NO_PARTITION));
        }
        if !local && (port.state < PortState::Armed || !datagram.slid.is_unicast()) {
            return Err(Refusal::Misrouted);
        }

        let (index, qkey) = if self.is_special() {
            (port.pkey_index(datagram.pkey).or(own_entry), QKey::GSI)
        } else {
            let own = port
                .pkey(self.pkey_index)
                .filter(|own| own.admits(datagram.pkey));
            (own.map(|_| self.pkey_index), self.qkey)
        };
        let index = index.ok_or(Refusal::PKey)?;
        if datagram.qkey != qkey {
            return Err(Refusal::QKey);
        }
        Ok(index)
    }
}
