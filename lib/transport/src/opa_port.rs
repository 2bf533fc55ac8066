// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The parameters of a port whose VLs may have Omni-Path's MTUs of 8192 and 10240.

use crate::PortParams;
use core::ops::Deref;
use rhfi_wire::{Mtu, OpaMtu, Vl};

/// [`PortParams`], in which each larger MTU shows as 4096, together with the true MTUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpaPortParams {
    ib: PortParams,
    mtus: [Option<OpaMtu>; Vl::COUNT],
}

impl OpaPortParams {
    /// `params` with these `mtus`, in the order of [`Vl::ALL`], in the place of its own.
    pub fn new(params: PortParams, mtus: [Option<OpaMtu>; Vl::COUNT]) -> Self {
        let ib = PortParams {
            mtus: mtus.map(|mtu| mtu.map(OpaMtu::to_ib)),
            ..params
        };
        Self { ib, mtus }
    }

    /// As [`PortParams::vl_mtu`], but not cut to 4096.
    pub fn opa_vl_mtu(&self, vl: Vl) -> Option<OpaMtu> {
        match self.ib.vl_mtu(vl)? {
            Mtu::Bytes4096 => *self.mtus.get(vl.index()?)?,
            mtu => Some(mtu.into()),
        }
    }

    /// The largest payload that may be sent on `vl`. A path MTU of up to 4096 is the consumer's own
    /// affair, whatever the VL's MTU is.
    pub fn payload_limit(&self, vl: Vl) -> OpaMtu {
        let least = OpaMtu::Bytes4096;
        self.opa_vl_mtu(vl).map_or(least, |mtu| mtu.max(least))
    }
}

impl Deref for OpaPortParams {
    type Target = PortParams;

    fn deref(&self) -> &PortParams {
        &self.ib
    }
}
