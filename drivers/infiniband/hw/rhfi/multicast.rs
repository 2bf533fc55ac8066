// SPDX-License-Identifier: GPL-2.0

//! The members of multicast groups.

use kernel::{new_spinlock_irq, prelude::*, sync::SpinLockIrq};
use rhfi_wire::{packet::Route, Gid, Lid, Qpn};

/// The most memberships of a device.
pub(crate) const LIMIT: u32 = 1 << 13;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Membership {
    group: (Lid, [u8; 16]),
    qp: Qpn,
}

#[pin_data]
pub(crate) struct Groups {
    /// In order.
    #[pin]
    members: SpinLockIrq<KVVec<Membership>>,
}

impl Groups {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self { members <- new_spinlock_irq!(KVVec::with_capacity(LIMIT as usize, GFP_KERNEL)?) })
    }

    pub(crate) fn attach(&self, qp: Qpn, gid: Gid, lid: Lid) -> Result {
        let (members, new) = (
            &mut *self.members.lock(),
            Membership {
                group: (lid, gid.to_bytes()),
                qp,
            },
        );
        match members.binary_search(&new) {
            Ok(_) => Ok(()),
            Err(place) => members
                .insert_within_capacity(place, new)
                .map_err(|_| ENOMEM),
        }
    }

    pub(crate) fn detach(&self, qp: Qpn, gid: Gid, lid: Lid) -> Result {
        let (members, old) = (
            &mut *self.members.lock(),
            Membership {
                group: (lid, gid.to_bytes()),
                qp,
            },
        );
        let place = members.binary_search(&old).map_err(|_| EINVAL)?;
        members.remove(place).map(drop).map_err(|_| EINVAL)
    }

    /// The first member of the group that `route` leads to, or the one `after` another.
    pub(crate) fn next_member(&self, route: &Route, after: Option<Qpn>) -> Option<Qpn> {
        let (members, group) = (
            self.members.lock(),
            (route.dlid, route.global?.dest.to_bytes()),
        );
        let place =
            members.partition_point(|member| (member.group, Some(member.qp)) <= (group, after));
        members
            .get(place)
            .filter(|member| member.group == group)
            .map(|member| member.qp)
    }
}
