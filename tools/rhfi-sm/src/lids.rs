// SPDX-License-Identifier: MIT

//! The LIDs of ports, and the file that keeps them: OpenSM's `guid2lid`.

use anyhow::{Context, Result};
use rhfi_topology::{parse_number, read_text};
use rhfi_wire::{mad::subnet::MAX_LID, Guid, Lid};
use rustc_hash::FxHashSet;
use std::{
    collections::BTreeMap,
    fmt,
    fs::{self, File},
    io::{self, Write},
    ops::RangeInclusive,
    path::Path,
};

/// What a port brings to the assignment.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// Its GUID.
    pub guid: Guid,
    /// The LID that it has now.
    pub lid: Lid,
    /// Whether traffic may be using that.
    pub live: bool,
}

/// The LIDs of all ports that have ever been seen. OpenSM gives a port several if its LMC is not zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lids(BTreeMap<Guid, RangeInclusive<u32>>);

impl Lids {
    /// Reads the text of the file.
    pub fn parse(text: &str) -> Result<Self> {
        let entry = |line: &str| {
            let mut words = line.split_whitespace();
            let guid = Guid::new(parse_number(words.next()?)?);
            let (first, last) = (parse_number(words.next()?)?, parse_number(words.next()?)?);
            (words.next().is_none() && first <= last && last <= MAX_LID)
                .then_some((guid, first..=last))
        };
        let entries = crate::entries(text).map(|(number, line)| {
            entry(line).with_context(|| {
                format!(
                    "line {number}: expected a GUID, a first LID and a last LID up to {MAX_LID:#x}"
                )
            })
        });
        entries.collect::<Result<_>>().map(Self)
    }

    /// Reads the file, if it exists.
    pub fn load(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        Self::parse(&read_text(path)?).with_context(|| path.display().to_string())
    }

    /// Replaces the file in one step.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let draft = path.with_extension(format!("{}.tmp", std::process::id()));
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let written = File::create(&draft).and_then(|mut file| {
            file.write_all(self.to_string().as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, path)
        });
        written.inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    /// Gives each port a LID up to `limit`, while there are any.
    ///
    /// A LID in use stays; then comes the one on record, then one that the port was set up with.
    /// The LIDs of absent ports are taken last of all.
    pub fn assign(&mut self, claims: &[Claim], limit: u32) -> Vec<Option<Lid>> {
        let limit = limit.min(MAX_LID);
        let mut reserved = vec![false; MAX_LID as usize + 1];
        self.0
            .values()
            .for_each(|lids| reserved[*lids.start() as usize..=*lids.end() as usize].fill(true));
        let is_reserved = |lid: u32| reserved.get(lid as usize) == Some(&true);
        let recorded = |claim: &Claim| self.0.get(&claim.guid).map(|lids| *lids.start());
        type Wish<'a> = &'a dyn Fn(&Claim) -> Option<u32>;
        let wishes: [Wish<'_>; 4] = [
            &|claim| recorded(claim).filter(|&lid| claim.live && lid == claim.lid.get()),
            &|claim| claim.live.then_some(claim.lid.get()),
            &recorded,
            &|claim| Some(claim.lid.get()).filter(|&lid| !is_reserved(lid)),
        ];

        let (mut lids, mut taken) = (vec![None; claims.len()], FxHashSet::default());
        for wish in wishes {
            for (lid, claim) in lids.iter_mut().zip(claims).filter(|(lid, _)| lid.is_none()) {
                *lid = wish(claim).filter(|&lid| (1..=limit).contains(&lid) && taken.insert(lid));
            }
        }
        let mut free = (1..=limit)
            .filter(|&lid| !is_reserved(lid))
            .chain(1..=limit)
            .filter(|&lid| taken.insert(lid));
        lids.iter_mut()
            .filter(|lid| lid.is_none())
            .for_each(|lid| *lid = free.next());

        self.0.retain(|_, lids| !taken.contains(lids.start()));
        let given = claims
            .iter()
            .zip(&lids)
            .filter_map(|(claim, &lid)| Some((claim.guid, lid?..=lid?)));
        self.0.extend(given);
        lids.into_iter().map(|lid| lid.map(Lid::new)).collect()
    }
}

impl fmt::Display for Lids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(guid, lids)| {
            writeln!(
                f,
                "{:#018x} {:#06x} {:#06x}\n",
                guid.get(),
                lids.start(),
                lids.end()
            )
        })
    }
}
