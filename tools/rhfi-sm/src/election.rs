// SPDX-License-Identifier: MIT

//! Which of several managers is the master.

use crate::{
    exchange::{Exchange, Route},
    survey::Survey,
};
use anyhow::Result;
use rhfi_umad::{Peer, Transport};
use rhfi_wire::{
    mad::{
        smp::{capability, Attribute},
        subnet::{data_of, read, Notice, Request, SmCommand, SmInfo, SmState, Trap},
        Header, Method, Status,
    },
    Guid, Layout, Lid, Qpn,
};
use std::{cmp::Reverse, fmt};
use tracing::{info, warn};

/// OpenSM's default. It ignores a manager that has another.
const SM_KEY: u64 = 1;

/// This manager, as others see it.
pub(crate) struct Candidate {
    pub(crate) guid: Guid,
    pub(crate) priority: u8,
    pub(crate) state: SmState,
    pub(crate) activity: u32,
    /// The manager that has handed over, until it has been acknowledged.
    predecessor: Option<Guid>,
}

fn rank(info: &SmInfo) -> impl Ord {
    (info.priority, Reverse(info.guid))
}

impl Candidate {
    pub(crate) fn new(priority: u8) -> Self {
        Self {
            guid: Guid::default(),
            priority,
            state: SmState::Discovering,
            activity: 0,
            predecessor: None,
        }
    }

    pub(crate) fn info(&self) -> SmInfo {
        SmInfo {
            guid: self.guid,
            key: SM_KEY,
            activity: self.activity,
            priority: self.priority,
            state: self.state.raw(),
        }
    }

    fn command(&self, command: SmCommand) -> Request {
        Request::set(Attribute::SmInfo, command.raw(), data_of(&self.info()))
    }

    /// Carries out a Set of SMInfo.
    pub(crate) fn obey(&mut self, command: u32, sender: &SmInfo) -> Result<(), Status> {
        let command = SmCommand::from_raw(command)
            .filter(|_| sender.key == SM_KEY)
            .ok_or(Status::BadValue)?;
        let state = match (command, self.state) {
            (SmCommand::Handover, SmState::Discovering | SmState::Standby | SmState::Master) => {
                self.predecessor = Some(sender.guid);
                SmState::Master
            }
            (SmCommand::Acknowledge, state) => state,
            (SmCommand::Disable, SmState::Standby) => SmState::NotActive,
            (SmCommand::Discover, SmState::Standby) | (SmCommand::Standby, SmState::NotActive) => {
                SmState::Discovering
            }
            _ => return Err(Status::BadValue),
        };
        if std::mem::replace(&mut self.state, state) != state {
            info!(
                "now {state:?}: {:#018x} has sent {command:?}",
                sender.guid.get()
            );
        }
        Ok(())
    }
}

/// Another manager.
#[derive(Clone)]
pub(crate) struct Rival {
    info: SmInfo,
    route: Route,
    lid: Lid,
    label: String,
    /// The trap that makes it look at this manager's port again.
    notice: Notice,
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the manager at {} (GUID {:#018x}, priority {})",
            self.label,
            self.info.guid.get(),
            self.info.priority
        )
    }
}

impl Rival {
    fn is(&self, state: SmState) -> bool {
        self.info.state == state.raw()
    }

    pub(crate) fn outranks(&self, candidate: &Candidate) -> bool {
        rank(&self.info) > rank(&candidate.info())
    }

    /// Makes a master of lower rank notice this manager, so that it hands over.
    fn nudge(&self, exchange: &mut Exchange<impl Transport>) {
        let request = Request {
            method: Method::Trap,
            ..Request::set(Attribute::Notice, 0, data_of(&self.notice))
        };
        let mut mad = request.routed(0);
        Header {
            transaction: exchange.desk.next_transaction().into(),
            ..read(&mad)
        }
        .emit(&mut mad);
        exchange
            .desk
            .letters
            .push_back((Peer::new(self.lid, Qpn::SMI), mad.into()));
    }

    /// Whether it is still the master, or on its way to that.
    pub(crate) fn poll(&mut self, exchange: &mut Exchange<impl Transport>) -> Result<bool> {
        let Ok(data) = exchange.one(self.route, Request::get(Attribute::SmInfo, 0))? else {
            return Ok(false);
        };
        self.info = read(&data);
        if self.is(SmState::Master)
            && !self.outranks(&exchange.desk.candidate)
            && exchange.desk.state() == SmState::Standby
        {
            self.nudge(exchange);
        }
        Ok(self.is(SmState::Master) || self.is(SmState::Discovering))
    }
}

fn rivals(exchange: &mut Exchange<impl Transport>, survey: &Survey) -> Result<Vec<Rival>> {
    let own = survey.info(survey.own);
    let notice = Notice {
        generic: true,
        severity: Notice::INFORMATIONAL,
        producer: survey.topology.node(survey.own).kind.raw().into(),
        number: Trap::Capabilities.raw(),
        issuer: own.lid,
        lid: own.lid,
        capabilities: own.capabilities,
        ..Notice::default()
    };
    let ends = survey
        .end_ports()
        .filter(|&end| end != survey.own && survey.info(end).capabilities & capability::SM != 0);
    let answers = exchange
        .all(ends.map(|end| (end, survey.route(end), Request::get(Attribute::SmInfo, 0))))?;
    let rival = |(end, answer): (_, crate::exchange::Answer)| {
        Some(Rival {
            info: read(&answer.ok()?),
            route: survey.route(end),
            lid: survey.info(end).lid,
            label: survey.topology.label(end),
            notice,
        })
    };
    let mut rivals: Vec<Rival> = answers
        .into_iter()
        .filter_map(rival)
        .filter(|it| !it.is(SmState::NotActive))
        .collect();
    rivals.sort_by_key(|it| Reverse(rank(&it.info)));
    Ok(rivals)
}

/// Makes this manager the master, or else returns the one that it has to stand by for.
pub(crate) fn elect(
    exchange: &mut Exchange<impl Transport>,
    survey: &Survey,
) -> Result<Option<Rival>> {
    exchange.desk.candidate.guid = survey.topology[survey.own].guid;
    let rivals = rivals(exchange, survey)?;
    if let Some(guid) = exchange.desk.candidate.predecessor.take() {
        for rival in rivals.iter().filter(|it| it.info.guid == guid) {
            exchange.fire(
                rival.route,
                exchange.desk.candidate.command(SmCommand::Acknowledge),
            )?;
        }
        return Ok(None);
    }
    let master = rivals.iter().find(|it| it.is(SmState::Master));
    let better = rivals
        .first()
        .filter(|it| it.outranks(&exchange.desk.candidate));

    let superior = match (exchange.desk.state(), better) {
        (SmState::Master, None) => {
            master.inspect(|rival| rival.nudge(exchange));
            None
        }
        (SmState::Master, Some(rival)) => match exchange.one(
            rival.route,
            exchange.desk.candidate.command(SmCommand::Handover),
        )? {
            Err(failure) if !rival.is(SmState::Master) => {
                warn!("cannot hand over to {rival}: {failure}");
                None
            }
            _ => better,
        },
        _ => master.or(better),
    };
    let state = superior.map_or(SmState::Master, |_| SmState::Standby);
    if std::mem::replace(&mut exchange.desk.candidate.state, state) != state {
        match superior {
            Some(rival) => info!("standing by for {rival}"),
            None => info!("now the master: the subnet has none, and no manager of higher rank"),
        }
    }
    Ok(superior.cloned())
}
