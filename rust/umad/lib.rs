// SPDX-License-Identifier: MIT

//! Sends and receives management datagrams from userspace.
//!
//! This is the one crate here that is not for the kernel. It works on `/dev/infiniband/umadN` and
//! under `ibsim-run`, whose library stands in for the C library's `open`, `read`, `write`, `poll`,
//! `ioctl` and `opendir`. So it uses only those: `std::fs::File::open` calls another function.

mod device;
mod sysfs;

pub use device::{Agents, Device};
pub use sysfs::LocalPort;

use rhfi_wire::{
    mad::{
        subnet::{read, Mad},
        Class, Header,
    },
    Layout, Lid, Qpn, Sl,
};
use std::{io, time::Duration};

/// The other end of an exchange.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peer {
    /// Its port.
    pub lid: Lid,
    /// Its queue pair.
    pub qp: Qpn,
    /// The service level that reaches it.
    pub sl: Sl,
    /// The partition, by its place in the local port's table.
    pub pkey_index: u16,
}

impl Peer {
    /// For a route that starts out directed.
    pub const DIRECTED: Self = Self::new(Lid::PERMISSIVE, Qpn::SMI);

    /// A queue pair on the first service level and in the first partition.
    pub const fn new(lid: Lid, qp: Qpn) -> Self {
        Self {
            lid,
            qp,
            sl: Sl::new(0),
            pkey_index: 0,
        }
    }
}

/// A MAD that has come in.
#[derive(Clone, Debug)]
pub struct Received {
    /// Its sender.
    pub peer: Peer,
    /// Whether it is one of the port's own requests, handed back because no answer came.
    pub unanswered: bool,
    /// Its first 256 bytes.
    pub mad: Mad,
}

/// A way to exchange MADs with a subnet.
pub trait Transport {
    /// Sends `mad`. Unless `timeout` is zero, it is a request whose answer is awaited that long.
    ///
    /// The upper half of a request's transaction number belongs to the transport.
    fn send(&mut self, peer: Peer, mad: &[u8], timeout: Duration) -> io::Result<()>;

    /// Waits for a MAD, at most for `timeout`.
    fn receive(&mut self, timeout: Duration) -> io::Result<Option<Received>>;

    /// The time since some fixed moment.
    fn now(&self) -> Duration;

    /// Sends a request, and waits for its answer. Anything else that arrives meanwhile is dropped.
    fn call(
        &mut self,
        peer: Peer,
        mut mad: Mad,
        number: u32,
        timeout: Duration,
    ) -> io::Result<Option<Mad>> {
        Header {
            transaction: number.into(),
            ..read(&mad)
        }
        .emit(&mut mad);
        self.send(peer, &mad, timeout)?;
        let deadline = self.now() + timeout;
        while let Some(left) = deadline
            .checked_sub(self.now())
            .filter(|left| !left.is_zero())
        {
            let Some(received) = self.receive(left)? else {
                continue;
            };
            if read::<Header>(&received.mad).transaction as u32 == number {
                return Ok((!received.unanswered).then_some(received.mad));
            }
        }
        Ok(None)
    }
}

/// Whether MADs of `class` travel between the queue pairs of subnet management.
pub fn is_subnet_class(class: u8) -> bool {
    matches!(
        Class::from_raw(class),
        Some(Class::Subnet | Class::SubnetDirected)
    )
}
