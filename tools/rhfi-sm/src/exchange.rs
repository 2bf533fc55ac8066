// SPDX-License-Identifier: MIT

//! Requests by directed route, many at a time, with retries.

use crate::{desk::Desk, Signals};
use anyhow::{ensure, Context, Result};
use rhfi_umad::{Peer, Received, Transport};
use rhfi_wire::{
    mad::{
        subnet::{self, read, Data, Directed, Mad, Request, MAX_HOPS},
        Class, Header,
    },
    Layout,
};
use rustc_hash::FxHashSet;
use std::{
    collections::VecDeque,
    fmt,
    sync::{atomic::Ordering, mpsc},
    thread,
    time::Duration,
};

/// How long the desk may be left unattended during a computation.
const ATTENTION: Duration = Duration::from_millis(10);

/// The most MADs that it takes before something else gets a turn.
const BURST: usize = 1024;

/// How requests are sent.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// How many may await their answers.
    pub window: usize,
    /// How long each waits.
    pub timeout: Duration,
    /// How often it is sent again.
    pub retries: u8,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            window: 32,
            timeout: Duration::from_millis(250),
            retries: 9,
        }
    }
}

/// The ports by which a request leaves each node on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    hops: u8,
    ports: [u8; MAX_HOPS],
}

impl Route {
    pub(crate) const LOCAL: Self = Self {
        hops: 0,
        ports: [0; MAX_HOPS],
    };

    /// One hop further, unless that is too many.
    pub(crate) fn then(mut self, port: u8) -> Option<Self> {
        *self.ports.get_mut(usize::from(self.hops))? = port;
        self.hops += 1;
        Some(self)
    }

    pub(crate) fn ports(&self) -> &[u8] {
        &self.ports[..self.hops.into()]
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0")?;
        self.ports()
            .iter()
            .try_for_each(|port| write!(f, ",{port}"))
    }
}

/// Why a request has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    Silent,
    Refused(u16),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Silent => write!(f, "no answer"),
            Self::Refused(status) => write!(f, "refused with status {status:#x}"),
        }
    }
}

pub(crate) type Answer = Result<Data, Failure>;

struct Pending<K> {
    key: K,
    route: Route,
    mad: Mad,
    transaction: u32,
    retries: u8,
    deadline: Duration,
}

pub(crate) struct Exchange<T> {
    transport: T,
    pub(crate) desk: Desk,
    pace: Pace,
    signals: Signals,
}

impl<T: Transport> Exchange<T> {
    pub(crate) fn new(transport: T, desk: Desk, pace: Pace, signals: Signals) -> Self {
        Self {
            transport,
            desk,
            pace,
            signals,
        }
    }

    pub(crate) fn now(&self) -> Duration {
        self.transport.now()
    }

    /// Sends the requests, and calls `done` once for each, in no particular order. When a route
    /// has stayed silent, the requests that follow on it are not sent.
    pub(crate) fn run<K>(
        &mut self,
        requests: impl IntoIterator<Item = (K, Route, Request)>,
        mut done: impl FnMut(K, Answer),
    ) -> Result<()> {
        let (mut requests, mut pending) = (requests.into_iter().fuse(), VecDeque::new());
        let mut silent = FxHashSet::default();
        loop {
            while pending.len() < self.pace.window {
                match requests.next() {
                    Some((key, route, _)) if !silent.is_empty() && silent.contains(&route) => {
                        done(key, Err(Failure::Silent))
                    }
                    Some((key, route, request)) => {
                        pending.push_back(self.start(key, route, &request)?)
                    }
                    None => break,
                }
            }
            let Some(deadline) = pending.front().map(|first| first.deadline) else {
                return Ok(());
            };

            let wait = deadline.saturating_sub(self.now());
            let received = self.receive(wait)?;
            let reply = received.as_ref().and_then(|received| {
                let header = read::<Header>(&received.mad);
                let index = pending
                    .iter()
                    .position(|it| it.transaction == header.transaction as u32)?;
                let answer = match header.status {
                    _ if received.unanswered => Err(Failure::Silent),
                    0 => Ok(subnet::data(&received.mad)),
                    status => Err(Failure::Refused(status)),
                };
                (header.class == Class::SubnetDirected.raw()
                    && header.response != received.unanswered)
                    .then_some((index, answer))
            });
            // While other MADs keep coming, the answer may be in the queue behind them.
            let grace = if received.is_some() {
                self.pace.timeout
            } else {
                Duration::ZERO
            };
            let overdue = || (self.now() >= deadline + grace).then_some((0, Err(Failure::Silent)));
            let Some((mut request, answer)) = reply
                .or_else(overdue)
                .and_then(|(index, answer)| Some((pending.remove(index)?, answer)))
            else {
                continue;
            };
            if answer == Err(Failure::Silent) {
                if request.retries != 0 {
                    request.retries -= 1;
                    self.transmit(&mut request)?;
                    pending.push_back(request);
                    continue;
                }
                silent.insert(request.route);
            }
            done(request.key, answer);
        }
    }

    /// Sends the requests, and returns the answers in their order.
    pub(crate) fn all<K>(
        &mut self,
        requests: impl IntoIterator<Item = (K, Route, Request)>,
    ) -> Result<Vec<(K, Answer)>> {
        let mut answers = Vec::new();
        let numbered = requests.into_iter().enumerate();
        self.run(
            numbered.map(|(number, (key, route, request))| ((number, key), route, request)),
            |key, answer| answers.push((key, answer)),
        )?;
        answers.sort_by_key(|((number, _), _)| *number);
        Ok(answers
            .into_iter()
            .map(|((_, key), answer)| (key, answer))
            .collect())
    }

    pub(crate) fn one(&mut self, route: Route, request: Request) -> Result<Answer> {
        let mut result = Err(Failure::Silent);
        self.run([((), route, request)], |(), answer| result = answer)?;
        Ok(result)
    }

    /// Sends a request that must not be repeated, and does not wait for an answer.
    pub(crate) fn fire(&mut self, route: Route, request: Request) -> Result<()> {
        self.start((), route, &request).map(drop)
    }

    fn start<K>(&mut self, key: K, route: Route, request: &Request) -> Result<Pending<K>> {
        let mad = request
            .directed(&Directed::pure(0), route.ports())
            .context("too many hops")?;
        let mut pending = Pending {
            key,
            route,
            mad,
            transaction: 0,
            retries: self.pace.retries,
            deadline: Duration::ZERO,
        };
        self.transmit(&mut pending)?;
        Ok(pending)
    }

    fn transmit<K>(&mut self, request: &mut Pending<K>) -> Result<()> {
        request.transaction = self.desk.next_transaction();
        request.deadline = self.now() + self.pace.timeout;
        Header {
            transaction: request.transaction.into(),
            ..read(&request.mad)
        }
        .emit(&mut request.mad);
        self.transport
            .send(Peer::DIRECTED, &request.mad, self.pace.timeout)
            .with_context(|| format!("cannot send a request along {}", request.route))
    }

    /// Sends what the desk has written, waits for one MAD, and shows it to the desk if it is a request.
    fn receive(&mut self, timeout: Duration) -> Result<Option<Received>> {
        ensure!(
            !self.signals.stop.load(Ordering::Relaxed),
            "stopped by a signal"
        );
        self.post();
        let received = self.transport.receive(timeout).context("cannot receive")?;
        if let Some(request) = received
            .as_ref()
            .filter(|it| !it.unanswered && !read::<Header>(&it.mad).response)
        {
            self.desk.handle(request, self.transport.now());
            self.post();
        }
        Ok(received)
    }

    fn post(&mut self) {
        while let Some((peer, mad)) = self.desk.take_letter() {
            // Whoever asked will ask again.
            if let Err(error) = self.transport.send(peer, &mad, Duration::ZERO) {
                tracing::debug!("cannot answer LID {}: {error}", peer.lid.get());
            }
        }
    }

    /// Waits for requests, at most for `timeout`, and deals with those that have come.
    pub(crate) fn serve(&mut self, mut timeout: Duration) -> Result<()> {
        for _ in 0..BURST {
            if self.receive(std::mem::take(&mut timeout))?.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Does `work` on another thread, so that standby managers and clients still get their answers.
    pub(crate) fn meanwhile<R: Send>(&mut self, work: impl FnOnce() -> R + Send) -> Result<R> {
        thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            scope.spawn(move || sender.send(work()).ok());
            loop {
                match receiver.recv_timeout(ATTENTION) {
                    Err(mpsc::RecvTimeoutError::Timeout) => self.serve(Duration::ZERO)?,
                    result => return Ok(result?),
                }
            }
        })
    }
}
