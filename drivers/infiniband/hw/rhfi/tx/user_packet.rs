// SPDX-License-Identifier: GPL-2.0

//! A process's packet on its way to an SDMA engine.

use super::{engine::Doorbells, path::DescIndex, txreq::TxError};
use rdma::SgeSegment;
use rhfi_wire::Vl;

/// A packet whose headers have been checked. The engines check little of it themselves.
pub(crate) struct UserPacket<'a, S> {
    pub(crate) vl: Vl,
    /// The packet before it in its request. It follows that to its engine, so that its own index
    /// stands for both.
    pub(crate) after: Option<DescIndex>,
    /// Its PBC and its headers.
    pub(crate) header: &'a [u8],
    /// The segments of its payload, without the padding.
    pub(crate) payload: S,
}

impl<'a, 'p, S: Iterator<Item = SgeSegment<'p>> + Clone> UserPacket<'a, S> {
    /// Gives the packet to an engine of its VL, which `affinity` chooses. The payload is in use until
    /// the index has finished, which an interrupt tells of. One also follows [`TxError::Full`].
    pub(crate) fn send(
        self,
        doorbells: &mut Doorbells<'_>,
        affinity: usize,
    ) -> Result<DescIndex, TxError> {
        let engine = self.after.map_or_else(
            || doorbells.tx.engine_map().engine(self.vl, affinity),
            |last| last.engine,
        );
        let sdma = doorbells.tx.engines.get(engine).ok_or(TxError::Stopped)?;
        doorbells.add(engine);
        let end = sdma.submit_for_user(self.header, self.payload)?;
        Ok(DescIndex { engine, end })
    }
}
