// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the transport needs to know of its port.

use rhfi_wire::{Gid, Lid, Mtu, PKey, PortState, Sl, Vl};

/// The length of a port's partition table.
pub const PKEYS: usize = 16;

/// A port's addresses, keys and lanes, as its subnet manager has set them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// What may pass.
    pub state: PortState,
    /// The first of the port's addresses.
    pub lid: Lid,
    /// The number of low address bits that select a path to the port.
    pub lmc: u8,
    /// The global address.
    pub gid: Gid,
    /// The partitions that the port belongs to.
    pub pkeys: [PKey; PKEYS],
    /// The lane of each service level.
    pub lanes: [Vl; Sl::COUNT],
    /// The number of data lanes in use.
    pub operational_vls: u8,
    /// The largest payload on the link.
    pub mtu: Mtu,
}

impl Endpoint {
    /// The bits of an address that select a path.
    pub fn path_mask(&self) -> u16 {
        !u16::MAX.wrapping_shl(self.lmc.into())
    }

    /// Whether `lid` is one of the port's addresses.
    pub fn owns(&self, lid: Lid) -> bool {
        lid.is_unicast() && (lid.get() ^ self.lid.get()) & !self.path_mask() == 0
    }

    /// Entry `index` of the partition table, unless it is empty.
    pub fn pkey(&self, index: u16) -> Option<PKey> {
        let pkey = *self.pkeys.get(usize::from(index))?;
        (pkey.partition() != 0).then_some(pkey)
    }

    /// The index of an entry that admits `pkey`; of an equal entry if there is one.
    pub fn pkey_index(&self, pkey: PKey) -> Option<u16> {
        let admitting = (0..=u16::MAX)
            .zip(self.pkeys)
            .filter(|(_, own)| own.admits(pkey));
        admitting
            .min_by_key(|&(_, own)| own != pkey)
            .map(|(index, _)| index)
    }

    /// The data lane of `sl`, if that lane is in use.
    pub fn data_lane(&self, sl: Sl) -> Option<Vl> {
        let vl = *self.lanes.get(usize::from(sl.get()))?;
        (vl.get() < self.operational_vls).then_some(vl)
    }
}
