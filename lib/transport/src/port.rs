// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The parameters of a port that the transport needs: its LIDs, GIDs, P_Keys, VLs and MTUs.

use crate::sequence::PsnWidth;
use rhfi_wire::{Gid, Lid, Mtu, PKey, PortState, Sc, Sl, Vl};

/// The number of entries in a port's P_Key table.
pub const PKEY_TBL_LEN: usize = 16;
/// The number of entries in a port's GID table.
pub const GID_TBL_LEN: usize = 2;
/// The `pkey_index` of an SMP whose P_Key matches no entry of the table.
pub const NO_PKEY_INDEX: u16 = PKEY_TBL_LEN as u16;

/// The tables that map a service level (SL) to a service channel (SC), and that to a virtual lane
/// (VL). InfiniBand has no SCs, and maps an SL straight to a VL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlScVlMap {
    /// The SL-to-SC table.
    #[doc(alias = "sl_to_sc", alias = "sl2sc")]
    pub of_level: [Sc; Sc::COUNT],
    /// The SC-to-VL table. For any SC but SC15, VL15 means that the SC is not in use.
    #[doc(alias = "sc2vl")]
    pub lanes: [Vl; Sc::COUNT],
    /// The SC-to-SL table. Without it, the SL of an incoming packet is the one in its LRH.
    #[doc(alias = "sc2sl")]
    pub levels: Option<[u8; Sc::COUNT]>,
}

impl Default for SlScVlMap {
    /// The tables for InfiniBand: each SC is the VL of the same number, and the SLs take the data
    /// VLs in turn.
    fn default() -> Self {
        Self {
            of_level: core::array::from_fn(|sl| Sc::new(sl as u8 % Vl::DATA_VLS)),
            lanes: core::array::from_fn(|sc| Vl::new((sc as u8).min(Vl::VL15.get()))),
            levels: None,
        }
    }
}

impl SlScVlMap {
    /// The VL that packets of `sc` are sent on. SC15 is always on VL15.
    pub fn sc_to_vl(&self, sc: Sc) -> Vl {
        let vl = self.lanes.get(usize::from(sc.get()));
        vl.filter(|_| sc != Sc::SC15).copied().unwrap_or(Vl::VL15)
    }

    /// The SL of a packet that has arrived on `sc` with `lrh_sl` in its LRH.
    pub fn sc_to_sl(&self, sc: Sc, lrh_sl: Sl) -> Sl {
        let table = self.levels.as_ref();
        let sl = table.and_then(|table| table.get(usize::from(sc.get())));
        sl.map_or(lrh_sl, |&sl| Sl::new(sl))
    }
}

/// A port's addresses, P_Keys and VLs, as the subnet manager (SM) has set them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortParams {
    /// The logical state.
    pub state: PortState,
    /// Whether an Omni-Path SM has configured the port. PSNs then have 31 bits, not 24.
    pub omni_path: bool,
    /// The base LID.
    pub lid: Lid,
    /// The LID mask control (LMC): how many low bits of a LID are path bits.
    pub lmc: u8,
    /// Entry 0 of the GID table: the subnet prefix and the port GUID.
    pub gid: Gid,
    /// The P_Key table.
    pub pkeys: [PKey; PKEY_TBL_LEN],
    /// The mapping of SLs to VLs.
    #[doc(alias = "sl2vl")]
    pub channels: SlScVlMap,
    /// The number of data VLs in use.
    pub operational_vls: u8,
    /// The MTU of each VL that has one, in the order of [`Vl::ALL`].
    pub mtus: [Option<Mtu>; Vl::COUNT],
}

impl PortParams {
    /// The mask of a LID's path bits.
    pub fn path_mask(&self) -> u32 {
        !u32::MAX.wrapping_shl(self.lmc.into())
    }

    /// Entry `index` of the GID table. On Omni-Path, entry 1 is the GID that holds the port's LID:
    /// hfi1's `OPA_GID_INDEX`.
    pub fn gid(&self, index: usize) -> Option<Gid> {
        match index {
            0 => Some(self.gid),
            1 if self.omni_path && self.lid.is_unicast() => {
                Some(Gid::of_lid(self.gid.prefix, self.lid))
            }
            _ => None,
        }
    }

    /// Whether `lid` is the port's base LID with any path bits.
    pub fn owns(&self, lid: Lid) -> bool {
        lid.is_unicast() && (lid.get() ^ self.lid.get()) & !self.path_mask() == 0
    }

    /// Entry `index` of the P_Key table, unless it is empty.
    pub fn pkey(&self, index: u16) -> Option<PKey> {
        let pkey = *self.pkeys.get(usize::from(index))?;
        (pkey.base() != 0).then_some(pkey)
    }

    /// The index of the entry of the P_Key table that equals `pkey`, membership bit included.
    pub fn exact_pkey_index(&self, pkey: PKey) -> Option<u16> {
        self.pkeys
            .iter()
            .position(|&entry| entry == pkey)
            .map(|index| index as u16)
    }

    /// The `pkey_index` for a packet with `pkey`, if any entry [matches](PKey::matches) it. An
    /// equal entry is preferred, as hfi1 ud.c `hfi1_lookup_pkey_idx` does for management P_Keys.
    pub fn pkey_index(&self, pkey: PKey) -> Option<u16> {
        let matching = self.pkeys.iter().position(|entry| entry.matches(pkey))?;
        self.exact_pkey_index(pkey).or(Some(matching as u16))
    }

    /// The SC of `sl`, if that maps to an operational data VL that has an MTU.
    pub fn data_sc(&self, sl: Sl) -> Option<Sc> {
        let sc = *self.channels.of_level.get(usize::from(sl.get()))?;
        let vl = self.channels.sc_to_vl(sc);
        (vl.get() < self.operational_vls && self.vl_mtu(vl).is_some()).then_some(sc)
    }

    /// The VL of [`Self::data_sc`].
    pub fn data_vl(&self, sl: Sl) -> Option<Vl> {
        self.data_sc(sl).map(|sc| self.channels.sc_to_vl(sc))
    }

    /// The MTU of `vl`. VL15 always has room for the largest Omni-Path MAD.
    pub fn vl_mtu(&self, vl: Vl) -> Option<Mtu> {
        match vl {
            Vl::VL15 => Some(Mtu::Bytes2048),
            _ => *self.mtus.get(vl.index()?)?,
        }
    }

    /// The largest MTU of any operational data VL.
    #[doc(alias = "active_mtu")]
    pub fn mtu(&self) -> Mtu {
        let mtus = (0..self.operational_vls).filter_map(|vl| self.vl_mtu(Vl::new(vl)));
        mtus.max().unwrap_or(Mtu::Bytes256)
    }

    /// Whether a payload of `len` bytes is within the MTU of the VL that `sc` maps to.
    pub fn fits(&self, sc: Sc, len: usize) -> bool {
        self.vl_mtu(self.channels.sc_to_vl(sc))
            .is_some_and(|mtu| len <= mtu.bytes())
    }

    pub(crate) fn psn_width(&self) -> PsnWidth {
        if self.omni_path {
            PsnWidth::OmniPath
        } else {
            PsnWidth::InfiniBand
        }
    }
}
