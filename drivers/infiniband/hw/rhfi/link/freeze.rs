// SPDX-License-Identifier: GPL-2.0

//! Starting the TXE and the RXE, and emptying them by an SPC freeze.

use crate::{hw::Chip, rx::Rx, tx::Tx};
use kernel::{prelude::*, sync::Arc};
use rhfi_trace::{trace, FreezeCause};
use rhfi_transport::OpaPortParams;

/// Whoever gives processes contexts of their own. It is called under the port's lock.
pub(crate) trait UserClient: Send + Sync {
    /// The port's state, addresses or tables have changed, or its link has gone down.
    fn set_params(&self, params: &OpaPortParams, went_down: bool);

    /// Stops the contexts until their processes reset them, and runs `flush`, which empties the chip.
    fn freeze_during(&self, flush: &dyn Fn() -> Result) -> Result;

    /// Ends the contexts' use of the chip for good. `stop_chip` keeps it from host memory.
    fn stop_after(&self, stop_chip: &dyn Fn());
}

/// The transmit and receive engines, which the chip freezes together.
#[derive(Clone)]
pub(crate) struct Engines {
    pub(crate) chip: Arc<Chip>,
    pub(crate) tx: Arc<Tx>,
    pub(crate) rx: Arc<Rx>,
    pub(crate) users: Arc<dyn UserClient>,
}

impl Engines {
    /// Enables both, empty. From here on the chip may write to host memory.
    pub(crate) fn start(&self) -> Result {
        self.tx.restart_after(|| self.rx.start())
    }

    /// Discards the packets in both and starts them again, as a link that has gone down requires.
    /// This also ends a freeze that an error has started.
    pub(super) fn flush(&self, cause: FreezeCause) -> Result {
        trace!(freeze(self.chip.device().as_ref(), cause));
        self.users.freeze_during(&|| {
            self.tx.restart_after(|| {
                self.chip.set_frozen(true)?;
                self.tx.disable();
                self.rx.stop();
                self.chip.set_frozen(false)?;
                self.rx.start()
            })
        })
    }

    /// Stops both for good, so that their memory can be freed. A chip that is not `reachable` only
    /// loses its bus mastering.
    pub(crate) fn stop(&self, reachable: bool) {
        self.users.stop_after(&|| {
            self.tx.stop_after(|| {
                if reachable {
                    self.tx.disable();
                    self.rx.stop();
                    self.chip.quiesce();
                }
                self.chip.stop_dma();
            })
        });
    }
}
