// SPDX-License-Identifier: MIT

//! Runs the model in real time, for a thread per socket.

mod capture;
mod control;
mod vfio;

use anyhow::{Context, Result};
use rhfi_chip::Variant;
use rhfi_fabric::{
    clock::{Cycles, Scale},
    Adapter, Fabric,
};
use rhfi_wire::Guid;
use std::{
    os::unix::net::UnixListener,
    path::Path,
    process,
    sync::{Arc, Condvar, Mutex, MutexGuard},
    thread,
    time::Instant,
};

/// The GUID of the first adapter, from the range of the real ones.
const FIRST_GUID: u64 = 0x0011_7501_0100_0001;

struct State {
    fabric: Fabric<vfio::Guest>,
    /// When the timer thread will wake by itself.
    alarm: Option<Cycles>,
}

/// The fabric and its clock.
struct Shared {
    state: Mutex<State>,
    timer: Condvar,
    start: Instant,
    scale: Scale,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }

    fn now(&self) -> Cycles {
        self.scale.cycles(self.start.elapsed())
    }

    /// Does something to the fabric at the present time.
    fn with<R>(&self, action: impl FnOnce(&mut Fabric<vfio::Guest>) -> R) -> R {
        let mut state = self.lock();
        state.fabric.advance(self.now());
        let result = action(&mut state.fabric);
        if let Some(deadline) = state.fabric.deadline() {
            if state.alarm.is_none_or(|alarm| deadline < alarm) {
                state.alarm = Some(deadline);
                self.timer.notify_one();
            }
        }
        result
    }

    fn run_timers(&self) -> ! {
        let mut state = self.lock();
        loop {
            let now = self.now();
            state.fabric.advance(now);
            state.alarm = state.fabric.deadline();
            let sleep = self.scale.real(
                state
                    .alarm
                    .map_or(Cycles::MAX, |alarm| alarm.saturating_sub(now)),
            );
            state = self
                .timer
                .wait_timeout(state, sleep)
                .expect("a panic ends the process")
                .0;
        }
    }
}

/// Serves `adapters` on sockets in `dir` for ever.
pub(crate) fn serve(
    dir: &Path,
    adapters: Vec<(String, Variant)>,
    scale: Scale,
    capture: Option<&Path>,
) -> Result<()> {
    // A thread that died alone would leave its guest hanging.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));

    let bind = |name: &str| {
        let path = dir.join(format!("{name}.sock"));
        UnixListener::bind(&path).with_context(|| format!("cannot listen on {}", path.display()))
    };
    let listeners = adapters
        .iter()
        .map(|(name, _)| bind(name))
        .collect::<Result<Vec<_>>>()?;
    let control = bind("control")?;

    let adapter = |((name, variant), guid)| {
        Adapter::new(name, variant, Guid::new(guid), vfio::Guest::default())
    };
    let mut fabric = Fabric::back_to_back(
        adapters
            .into_iter()
            .zip(FIRST_GUID..)
            .map(adapter)
            .collect(),
    );
    if let Some(path) = capture {
        fabric.set_tap(capture::recorder(path)?);
    }
    let shared = Arc::new(Shared {
        state: Mutex::new(State {
            fabric,
            alarm: None,
        }),
        timer: Condvar::new(),
        start: Instant::now(),
        scale,
    });

    for (index, listener) in listeners.into_iter().enumerate() {
        let shared = shared.clone();
        thread::spawn(move || vfio::serve(&shared, index, listener));
    }
    let for_control = shared.clone();
    thread::spawn(move || control::serve(&for_control, &control));
    println!("ready");
    shared.run_timers()
}
