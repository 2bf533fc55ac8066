// SPDX-License-Identifier: MIT

//! Adapters, and the cables that join them.

use crate::{
    cable::{Presence, Signal},
    clock::Cycles,
    control::{Plug, Reply, Request, SpeedLimit},
    packet::Packet,
    Adapter, Host,
};
use rhfi_wire::{Speed, Vl, Width};

/// Is shown each packet on a cable, with the index of its sender.
type Tap = Box<dyn FnMut(usize, &Packet) + Send>;

struct Cable {
    ends: [usize; 2],
    plugged: bool,
    /// A mask of the speeds that it carries.
    speeds: u8,
}

/// A set of adapters, known by their indices, and their cables.
pub struct Fabric<H> {
    adapters: Vec<Adapter<H>>,
    cables: Vec<Cable>,
    tap: Option<Tap>,
}

impl<H: Host> Fabric<H> {
    /// Cables the first adapter to the second, the third to the fourth, and so on.
    pub fn back_to_back(adapters: Vec<Adapter<H>>) -> Self {
        let cable = |pair| Cable {
            ends: [2 * pair, 2 * pair + 1],
            plugged: true,
            speeds: Speed::ANY,
        };
        Self {
            cables: (0..adapters.len() / 2).map(cable).collect(),
            adapters,
            tap: None,
        }
    }

    /// Shows `tap` every packet that a cable carries, with the index of the adapter that sent it.
    pub fn set_tap(&mut self, tap: impl FnMut(usize, &Packet) + Send + 'static) {
        self.tap = Some(Box::new(tap));
    }

    /// The adapters.
    pub fn adapters(&self) -> &[Adapter<H>] {
        &self.adapters
    }

    /// Does something to an adapter, and then lets its effects run through the fabric.
    pub fn with<R>(&mut self, index: usize, action: impl FnOnce(&mut Adapter<H>) -> R) -> R {
        let result = action(&mut self.adapters[index]);
        self.propagate();
        result
    }

    /// Moves the clock on to `now`.
    pub fn advance(&mut self, now: Cycles) {
        self.adapters
            .iter_mut()
            .for_each(|adapter| adapter.advance(now));
        self.propagate();
    }

    /// When the clock must next be moved on.
    pub fn deadline(&self) -> Option<Cycles> {
        self.adapters.iter().filter_map(Adapter::deadline).min()
    }

    fn cable_of(&self, adapter: usize) -> Option<usize> {
        self.cables
            .iter()
            .position(|cable| cable.ends.contains(&adapter))
    }

    fn propagate(&mut self) {
        let next = |(from, adapter): (usize, &mut Adapter<H>)| Some((from, adapter.take_signal()?));
        while let Some((from, signal)) = self.adapters.iter_mut().enumerate().find_map(next) {
            self.carry(from, signal);
        }
    }

    fn carry(&mut self, from: usize, mut signal: Signal) {
        let Some(cable) = self
            .cable_of(from)
            .map(|cable| &self.cables[cable])
            .filter(|it| it.plugged)
        else {
            return;
        };
        if let Signal::Presence(Presence::Training(offer) | Presence::Ready(offer)) = &mut signal {
            offer.speeds &= cable.speeds;
        }
        if let (Signal::Packet(frame), Some(tap)) = (&signal, &mut self.tap) {
            tap(from, &frame.packet);
        }
        let [a, b] = cable.ends;
        self.adapters[if from == a { b } else { a }].signal(signal);
    }

    /// Finds a port by its adapter's name, with or without `:1`, or by its GUID in hexadecimal.
    fn find(&self, port: &str) -> Result<usize, String> {
        let name = port.strip_suffix(":1").unwrap_or(port);
        let guid = u64::from_str_radix(&port.trim_start_matches("0x").replace(':', ""), 16).ok();
        let is_it =
            |adapter: &Adapter<H>| adapter.name() == name || Some(adapter.guid().get()) == guid;
        self.adapters.iter().position(is_it).ok_or_else(|| {
            let names: Vec<&str> = self.adapters.iter().map(Adapter::name).collect();
            format!(
                "there is no port {port:?}; the ports are {}",
                names.join(", ")
            )
        })
    }

    /// Carries out a request from `labctl`.
    pub fn control(&mut self, mut request: Request) -> Reply {
        let index = self.find(request.port_mut())?;
        let name = self.adapters[index].name().to_owned();
        let cable = self
            .cable_of(index)
            .ok_or_else(|| format!("{name} has no cable"));
        match request {
            Request::Link { state, .. } => self.plug(cable?, state == Plug::Up),
            Request::Width { lanes, .. } => {
                let best = self.adapters[index]
                    .trained_width()
                    .ok_or_else(|| format!("the link of {name} is down"))?;
                let width = Width::from_raw(lanes)
                    .filter(|&width| width <= best)
                    .ok_or_else(|| {
                        format!(
                            "the link of {name} trained to {} lanes and cannot run on {lanes}",
                            best.raw()
                        )
                    })?;
                for end in self.cables[cable?].ends {
                    self.adapters[end].signal(Signal::Lanes(width));
                }
            }
            Request::Speed { limit, .. } => {
                self.cables[cable?].speeds = match limit {
                    SpeedLimit::Half => Speed::Gbps12_5.raw(),
                    SpeedLimit::Full => Speed::ANY,
                };
            }
            Request::Stall { vl, cycles, .. } => {
                let lane = Vl::ALL.iter().position(|lane| lane.get() == vl);
                let lane =
                    lane.ok_or_else(|| format!("there is no VL{vl}; the lanes are 0 to 7 and 15"))?;
                self.adapters[index].add_wait([lane], cycles);
            }
            Request::Fault { fault, .. } => self.adapters[index].inject(fault),
            Request::Stats { .. } => return Ok(Some(self.adapters[index].stats())),
        }
        self.propagate();
        Ok(None)
    }

    fn plug(&mut self, cable: usize, plugged: bool) {
        if std::mem::replace(&mut self.cables[cable].plugged, plugged) == plugged {
            return;
        }
        for end in self.cables[cable].ends {
            if plugged {
                self.carry(end, Signal::Presence(self.adapters[end].presence()));
            } else {
                self.adapters[end].signal(Signal::Presence(Presence::Silent));
            }
        }
    }
}
