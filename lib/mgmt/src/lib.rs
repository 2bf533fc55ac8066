// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The management agents of a channel adapter with one port.
//!
//! [`Agent`] holds what managers have set and answers their requests. It reaches the port through
//! [`Hardware`], and does no I/O of its own.

#![cfg_attr(not(CONFIG_RUST), no_std)]
#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod config;
mod m_key;
mod pma;
mod port_info;
mod sma;

pub use config::{Arbitration, ArbitrationEntry, Config, LinkPolicy, Node, Violations};

use core::time::Duration;
use rhfi_counters::{Totals, Waits};
use rhfi_wire::{
    mad::{Class, Header, Method, Status, BASE_VERSION, CLASS_VERSION, MAD_LEN},
    Layout, LinkRate, PhysState, PortState,
};

/// The number of the only port.
pub const PORT: u8 = 1;

/// Agents promise an answer within 4.096 µs times two to this power: about a second.
const RESPONSE_TIME: u8 = 18;

/// The present condition of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkStatus {
    /// The logical state.
    pub state: PortState,
    /// The physical state.
    pub phys: PhysState,
    /// The rate; while the link is down, the one it last had.
    pub rate: LinkRate,
}

/// What a manager can ask of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkRequest {
    /// Go from Init to Armed.
    Arm,
    /// Go from Armed to Active.
    Activate,
    /// Go down and train again.
    Poll,
    /// Go down and stay down.
    Disable,
}

/// The port did not do what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failed;

/// The port that an [`Agent`] speaks for.
pub trait Hardware {
    /// Monotonic time.
    fn now(&self) -> Duration;

    /// The condition of the link.
    fn link(&self) -> LinkStatus;

    /// Changes the state of the link. One that takes the link down should wait for the answer to
    /// leave first.
    fn request(&mut self, request: LinkRequest) -> Result<(), Failed>;

    /// The port's counts since it was created.
    fn totals(&mut self) -> Totals;

    /// The transmit-wait counters in flit times.
    fn xmit_wait(&mut self) -> Waits;

    /// Clears transmit-wait counters, as [`XmitWait::clear`](rhfi_counters::XmitWait::clear).
    fn clear_xmit_wait(&mut self, port: bool, lanes: u32);
}

/// What became of a MAD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The reply holds the answer.
    Reply,
    /// It is dropped without an answer.
    Drop,
    /// It is meant for a manager, not for an agent.
    Pass,
}

/// The subnet and performance management agents of a port.
#[derive(Clone, Debug)]
pub struct Agent {
    /// What the node is.
    pub node: Node,
    /// What the port has been told.
    pub config: Config,
    m_key: m_key::MKey,
    /// The counts at which each counter was last cleared.
    cleared_at: Totals,
    reregister: bool,
}

impl Agent {
    /// The agents of a port that no manager has seen yet.
    pub fn new(node: Node) -> Self {
        Self {
            config: Config::new(node.guid),
            node,
            m_key: m_key::MKey::default(),
            cleared_at: Totals::default(),
            reregister: false,
        }
    }

    /// Whether a manager has asked, since the last call, that clients register again.
    pub fn take_reregister(&mut self) -> bool {
        core::mem::take(&mut self.reregister)
    }

    /// Handles `request`. A `trusted` one comes from the kernel itself and needs no M_Key.
    pub fn process(
        &mut self,
        port: &mut impl Hardware,
        trusted: bool,
        request: &[u8; MAD_LEN],
        reply: &mut [u8; MAD_LEN],
    ) -> Verdict {
        let Some(header) = Header::parse(request) else {
            return Verdict::Drop;
        };
        let Some(class) = Class::from_raw(header.class) else {
            return Verdict::Pass;
        };
        if header.base_version != BASE_VERSION || header.response {
            return Verdict::Pass;
        }
        let set = match Method::from_raw(header.method) {
            Some(Method::Get) => Ok(false),
            Some(Method::Set) => Ok(true),
            Some(Method::Send | Method::Trap | Method::Report) => return Verdict::Pass,
            Some(Method::TrapRepress) => return Verdict::Drop,
            None => Err(Status::BadMethod),
        };

        *reply = *request;
        let result = match (set, class) {
            _ if header.class_version != CLASS_VERSION => Err(Status::BadVersion),
            (Err(status), _) => Err(status),
            (Ok(set), Class::Performance) => self.performance(port, &header, set, reply),
            (Ok(set), Class::Subnet | Class::SubnetDirected) => {
                match self.subnet(port, &header, set, trusted, reply) {
                    Ok(result) => result,
                    Err(verdict) => return verdict,
                }
            }
        };
        header.answer(result).emit(reply);
        Verdict::Reply
    }
}
