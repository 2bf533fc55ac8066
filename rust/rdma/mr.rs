// SPDX-License-Identifier: GPL-2.0

//! Memory regions: what each key leads to.

mod ops;

pub(crate) use ops::{fill_ops, MAX_FAST_PAGES};

use crate::bindings;
use kernel::{
    page::PAGE_SHIFT,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use kernel_ext::table::Table;
use rhfi_verbs::{Access, Denied, Key, Paging, Region, Sge};

/// The key by which kernel clients reach their own memory. No region has its place.
pub(crate) const LOCAL_DMA_KEY: Key = Key(0);

/// On whose behalf memory is reached.
#[derive(Clone, Copy)]
pub(crate) struct Domain {
    /// The address of the protection domain.
    id: u64,
    /// Whether [`LOCAL_DMA_KEY`] may be used.
    trusted: bool,
}

impl Domain {
    pub(crate) fn new(pd: *mut bindings::ib_pd, kernel_client: bool) -> Self {
        Self {
            id: pd as u64,
            trusted: kernel_client,
        }
    }

    /// The same for the peer of a connection.
    pub(crate) fn remote(self) -> Self {
        Self {
            trusted: false,
            ..self
        }
    }
}

enum Pages {
    /// Addresses are those of the direct map.
    Kernel,
    /// The address of each page, which a process has pinned.
    Pinned(KVVec<usize>),
    /// The same for pages that a kernel client lends from one request to another.
    Fast(KVVec<usize>),
}

/// # Invariants
///
/// While `valid`, the device has been lent the pages with the rights of `region`.
struct Entry {
    valid: bool,
    region: Region,
    paging: Paging,
    pages: Pages,
}

impl Entry {
    fn kernel(domain: Domain, access: Access) -> Self {
        Self {
            valid: true,
            region: Region {
                key: LOCAL_DMA_KEY,
                domain: domain.id,
                access,
                start: 0,
                len: u64::MAX,
            },
            paging: Paging {
                shift: PAGE_SHIFT as u32,
                first_offset: 0,
            },
            pages: Pages::Kernel,
        }
    }

    fn page(&self, index: usize) -> Option<usize> {
        match &self.pages {
            Pages::Kernel => Some(index << PAGE_SHIFT)
                // SAFETY: Any address may be asked about.
                .filter(|&page| unsafe { bindings::rdma_rs_in_direct_map(page) }),
            Pages::Pinned(pages) | Pages::Fast(pages) => pages.get(index).copied(),
        }
    }
}

/// A device's regions.
pub(crate) struct Regions {
    table: Table<KBox<Entry>>,
    count: u32,
    /// Where the search for a free place starts, so that a key rests before it is used again.
    next: Atomic<u32>,
}

impl Regions {
    pub(crate) fn new(count: u32) -> Result<Self> {
        Ok(Self {
            table: Table::new((count as usize).saturating_add(1))?,
            count,
            next: Atomic::new(1),
        })
    }

    /// Gives `entry` a key.
    fn insert(&self, entry: Entry) -> Result<Key> {
        let mut entry = KBox::new(entry, GFP_KERNEL)?;
        // SAFETY: The function has no requirements.
        let variant = unsafe { bindings::get_random_u8() };
        let next = self.next.load(Relaxed);
        for index in Iterator::chain(next..=self.count, 1..next) {
            let mut slot = self.table.slot(index as usize).ok_or(ENOMEM)?.lock();
            if slot.is_none() {
                let key = Key::new(index, variant);
                entry.region.key = key;
                *slot = Some(entry);
                self.next.store(index.saturating_add(1), Relaxed);
                return Ok(key);
            }
        }
        Err(ENOMEM)
    }

    fn remove(&self, key: Key) {
        // A long list of pages cannot be freed under the lock.
        let _entry = self
            .table
            .slot(key.index())
            .and_then(|slot| slot.lock().take());
    }

    fn with<R>(
        &self,
        key: Key,
        action: impl FnOnce(&mut Entry) -> Result<R, Denied>,
    ) -> Result<R, Denied> {
        let slot = &mut *self.table.slot(key.index()).ok_or(Denied)?.lock();
        action(slot.as_mut().ok_or(Denied)?)
    }

    /// Calls `action` with the region of `span` and the span's offset in it, if it has the right.
    fn locate(
        &self,
        domain: Domain,
        span: &Sge,
        access: Access,
        action: impl FnOnce(&Entry, u64) -> Result<(), Denied>,
    ) -> Result<(), Denied> {
        let checked = |entry: &mut Entry| match entry.valid {
            true => action(entry, entry.region.locate(domain.id, span, access)?),
            false => Err(Denied),
        };
        if domain.trusted && span.key == LOCAL_DMA_KEY {
            checked(&mut Entry::kernel(domain, Access::LOCAL_WRITE))
        } else {
            self.with(span.key, checked)
        }
    }

    pub(crate) fn check(&self, domain: Domain, span: &Sge, access: Access) -> Result<(), Denied> {
        self.locate(domain, span, access, |_, _| Ok(()))
    }

    /// Passes `visit` the address and length of each piece of `span`. During that call, the piece
    /// is in the direct map and is lent for `access`.
    pub(crate) fn visit(
        &self,
        domain: Domain,
        span: &Sge,
        access: Access,
        mut visit: impl FnMut(*mut u8, usize) -> Result<(), Denied>,
    ) -> Result<(), Denied> {
        self.locate(domain, span, access, |entry, offset| {
            entry
                .paging
                .pieces(offset, span.len)
                .try_for_each(|(page, offset, len)| {
                    visit(
                        entry.page(page).ok_or(Denied)?.wrapping_add(offset) as *mut u8,
                        len,
                    )
                })
        })
    }

    fn with_fast(
        &self,
        domain: Domain,
        key: Key,
        action: impl FnOnce(&mut Entry) -> Result<(), Denied>,
    ) -> Result<(), Denied> {
        self.with(key, |entry| match entry.pages {
            Pages::Fast(_) if entry.region.domain == domain.id => action(entry),
            _ => Err(Denied),
        })
    }

    /// Makes a fast region valid from `start` on.
    ///
    /// # Safety
    ///
    /// The region's owner must have posted this request.
    pub(crate) unsafe fn register(
        &self,
        domain: Domain,
        key: Key,
        start: u64,
        access: Access,
    ) -> Result<(), Denied> {
        self.with_fast(domain, key, |entry| {
            (entry.valid, entry.region) = (
                true,
                Region {
                    key,
                    start,
                    access,
                    ..entry.region
                },
            );
            Ok(())
        })
    }

    /// Makes a fast region invalid. A peer must have its present key, but its owner need not: that
    /// may have mapped it again since it posted the request.
    pub(crate) fn invalidate(&self, domain: Domain, key: Key) -> Result<(), Denied> {
        self.with_fast(domain, key, |entry| {
            let permitted = domain.trusted || (entry.valid && entry.region.key == key);
            permitted.then(|| entry.valid = false).ok_or(Denied)
        })
    }
}
