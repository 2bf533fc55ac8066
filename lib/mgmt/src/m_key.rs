// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The management key, which guards a port against other subnet managers.

use core::time::Duration;

/// From this protection level on, reading the port also needs the key.
const PROTECT_READS: u8 = 2;

/// What a request may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Everything.
    Full,
    /// Read everything but the key.
    WithoutKey,
    /// Nothing; it is a violation.
    Denied,
}

/// A port's key, and what it guards.
#[derive(Clone, Copy, Debug, Default)]
pub struct MKey {
    /// Zero lets everyone in.
    pub key: u64,
    /// From 0, which only guards against changes, to 3.
    pub protection: u8,
    /// How many seconds after a violation the protection lapses, unless the key's owner shows up.
    /// Zero is never.
    pub lease: u16,
    lapses_at: Option<Duration>,
}

impl MKey {
    /// Takes the three fields of a Set of PortInfo.
    pub fn set(&mut self, key: u64, protection: u8, lease: u16) {
        *self = Self {
            key,
            protection,
            lease,
            ..*self
        };
    }

    /// Judges a request that offers the key `offered`.
    pub fn check(&mut self, offered: u64, set: bool, now: Duration) -> Access {
        if self
            .lapses_at
            .take_if(|deadline| now >= *deadline)
            .is_some()
        {
            self.protection = 0;
        }
        if self.key == 0 || self.key == offered {
            self.lapses_at = None;
            return Access::Full;
        }
        match self.protection {
            0 if !set => Access::Full,
            level if !set && level < PROTECT_READS => Access::WithoutKey,
            _ => {
                if self.lease != 0 {
                    let lease = Duration::from_secs(self.lease.into());
                    self.lapses_at.get_or_insert(now.saturating_add(lease));
                }
                Access::Denied
            }
        }
    }
}
