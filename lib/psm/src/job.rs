// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whose a context is: its job key, and who may share it.

use crate::{
    abi::{UserInfo, MAX_SUBCONTEXTS, VERSION_MAJOR},
    refusal::{require, Refusal},
};
use rhfi_wire::JobKey;

/// The job keys from this one up to 63 are the kernel's, and no process gets one.
pub const KERNEL_JOB_KEY: JobKey = JobKey::new(32);
const FIRST_USER_KEY: u16 = 64;

/// The credentials of a process, as the initial user namespace sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    /// The real user ID.
    pub uid: u32,
    /// Whether it has `CAP_SYS_ADMIN`.
    pub admin: bool,
}

impl Owner {
    /// The job key, which must be the one that hfi1's `generate_jkey` gives on another host.
    ///
    /// Keys below the kernel's are administrators', and those above users'. Only the low 16 bits of
    /// a uid count.
    pub fn job_key(self) -> JobKey {
        const ADMIN_KEYS: u16 = KERNEL_JOB_KEY.get();
        const TOP_BIT: u16 = 1 << 15;
        JobKey::new(match self.uid as u16 {
            uid if self.admin => uid % ADMIN_KEYS,
            uid if uid < FIRST_USER_KEY => uid | TOP_BIT,
            uid => uid,
        })
    }
}

/// What a context has been assigned for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    /// Who asked for it.
    pub owner: Owner,
    info: UserInfo,
}

impl Job {
    /// Checks what `owner` asks for.
    pub fn new(owner: Owner, info: UserInfo) -> Result<Self, Refusal> {
        require(info.userversion >> 16 == VERSION_MAJOR, Refusal::Version)?;
        require(
            usize::from(info.subctxt_cnt) <= MAX_SUBCONTEXTS,
            Refusal::Subcontexts,
        )?;
        Ok(Self { owner, info })
    }

    /// Whether the context has the areas through which its processes pass packets to each other.
    pub fn is_shared(&self) -> bool {
        self.info.subctxt_cnt > 0
    }

    /// The most processes that the context has.
    pub fn subcontexts(&self) -> usize {
        usize::from(self.info.subctxt_cnt).max(1)
    }

    /// Whether a process that asks for `other` belongs in this job's context. Unlike in hfi1, an
    /// equal job key is not enough: the user must be the same.
    pub fn admits(&self, other: &Self) -> Result<bool, Refusal> {
        let name =
            |Self { owner, info }: &Self| (*owner, info.uuid, info.subctxt_id, info.subctxt_cnt);
        let same = self.is_shared() && name(self) == name(other);
        require(
            !same || self.info.userversion == other.info.userversion,
            Refusal::VersionsDiffer,
        )?;
        Ok(same)
    }
}
