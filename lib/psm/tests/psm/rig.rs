// SPDX-License-Identifier: GPL-2.0 OR MIT

//! SDMA requests as libpsm2 makes them, byte by byte.

use rhfi_psm::{
    sdma::{Head, Packet, HEAD_LEN},
    Refusal, SendPolicy,
};
use rhfi_transport::{OpaPortParams, PortParams, PKEY_TBL_LEN};
use rhfi_wire::{Gid, JobKey, Lid, Mtu, PKey, PortState, Vl};

pub(crate) const PKEY: PKey = PKey::new(0x8001);
pub(crate) const JOB_KEY: JobKey = JobKey::new(1000);

/// Where fields are in a packet's PBC and headers.
pub(crate) mod at {
    pub(crate) const PBC: usize = 0;
    pub(crate) const LRH: usize = 8;
    pub(crate) const LRH_LEN: usize = 12;
    pub(crate) const SLID: usize = 14;
    pub(crate) const OPCODE: usize = 16;
    pub(crate) const PKEY: usize = 18;
    pub(crate) const QPN: usize = 21;
    pub(crate) const PSN: usize = 24;
    pub(crate) const KDETH: usize = 28;
    pub(crate) const JOB_KEY: usize = 32;
    pub(crate) const MESSAGE_OFFSET: usize = 60;
}

/// An active port with the LIDs 8 to 11, and two VLs.
pub(crate) fn port() -> PortParams {
    let mut pkeys = [PKey::new(0); PKEY_TBL_LEN];
    pkeys[..3].copy_from_slice(&[PKEY, PKey::DEFAULT, PKey::new(0x8002)]);
    PortParams {
        state: PortState::Active,
        omni_path: true,
        lid: Lid::new(8),
        lmc: 2,
        gid: Gid::default(),
        pkeys,
        channels: Default::default(),
        operational_vls: 2,
        mtus: [Some(Mtu::Bytes4096); Vl::COUNT],
    }
}

pub(crate) fn policy() -> SendPolicy {
    let mut policy = SendPolicy::new(JOB_KEY);
    policy.set_pkey(&port(), PKEY).unwrap();
    policy
}

pub(crate) fn le32(header: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(header[at..at + 4].try_into().unwrap())
}

pub(crate) fn be32(header: &[u8], at: usize) -> u32 {
    le32(header, at).swap_bytes()
}

/// A word of a list of TIDs.
pub(crate) fn tid(pair: u32, ctrl: u32, pages: u32) -> u32 {
    (pair << 22) | (ctrl << 20) | pages
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) header: [u8; 64],
    pub(crate) packets: u16,
    pub(crate) fragsize: u16,
    pub(crate) index: u16,
    /// The lengths of the vectors of data.
    pub(crate) data: Vec<usize>,
    pub(crate) tids: Option<Vec<u32>>,
}

impl Request {
    pub(crate) fn eager(len: usize, fragsize: u16) -> Self {
        let mut request = Self {
            header: std::array::from_fn(|at| if at < 36 { 0 } else { at as u8 }),
            packets: len.div_ceil(fragsize.into()).max(1) as u16,
            fragsize,
            index: 0,
            data: Vec::from_iter((len > 0).then_some(len)),
            tids: None,
        };
        request
            .set(at::LRH, &[0, 2, 0, 5])
            .set(at::SLID, &[0, 9])
            .set(at::OPCODE, &[0xc5, 0, 0x80, 0x01, 0, 0x80, 0, 7])
            .set(at::KDETH, &0x4000_0000u32.to_le_bytes())
            .set(at::JOB_KEY, &JOB_KEY.get().to_le_bytes())
            .set_first_len(len.min(fragsize.into()));
        request
    }

    /// `len` bytes for `tids`, from `offset` on in the first, with headers suppressed.
    pub(crate) fn expected(tids: &[u32], offset: usize, len: usize, fragsize: u16) -> Self {
        let frag = usize::from(fragsize);
        let (mut lens, mut left, mut at) = (vec![], len, offset);
        for tid in tids {
            let size = (*tid as usize & 0x7ff) * 4096;
            while at < size && left > 0 {
                let room = (size - at).min(left);
                lens.push(if room > frag { frag - at % 64 } else { room });
                (at, left) = (at + lens.last().unwrap(), left - lens.last().unwrap());
            }
            at = 0;
        }
        let place = match offset {
            ..0x2_0000 => offset / 4,
            _ => (offset / 64) | 0x8000,
        };
        let kdeth = 0x6000_0000 | (((tids[0] >> 20) & 3) << 26) | ((tids[0] >> 22) << 16);
        let mut request = Self::eager(len, fragsize);
        (request.packets, request.tids) = (lens.len() as u16, Some(tids.to_vec()));
        request
            .set(at::KDETH, &(kdeth | place as u32).to_le_bytes())
            .set_first_len(lens[0]);
        request
    }

    pub(crate) fn set(&mut self, at: usize, bytes: &[u8]) -> &mut Self {
        self.header[at..at + bytes.len()].copy_from_slice(bytes);
        self
    }

    pub(crate) fn set_first_len(&mut self, len: usize) -> &mut Self {
        let dwords = (len / 4) as u16;
        self.set(at::PBC, &(dwords + 16).to_le_bytes())
            .set(at::LRH_LEN, &(dwords + 15).to_be_bytes())
    }

    /// The lengths of all vectors.
    pub(crate) fn lens(&self) -> Vec<usize> {
        let tids = self.tids.iter().map(|tids| 4 * tids.len());
        [HEAD_LEN]
            .into_iter()
            .chain(self.data.clone())
            .chain(tids)
            .collect()
    }

    /// The first vector.
    pub(crate) fn head(&self) -> Vec<u8> {
        let kind = u16::from(self.tids.is_none());
        let ctrl = 1 | (kind << 4) | ((self.lens().len() as u16) << 8);
        let info = [ctrl, self.packets, self.fragsize, self.index];
        [info.map(u16::to_le_bytes).as_flattened(), &self.header].concat()
    }

    /// Does with the request what the driver does.
    pub(crate) fn send_with(
        &self,
        (policy, port): (&SendPolicy, &PortParams),
    ) -> Result<Vec<Packet>, Refusal> {
        let mtus = port.mtus.map(|mtu| mtu.map(Into::into));
        self.send_on(policy, &OpaPortParams::new(*port, mtus))
    }

    pub(crate) fn send_on(
        &self,
        policy: &SendPolicy,
        port: &OpaPortParams,
    ) -> Result<Vec<Packet>, Refusal> {
        let rules = (policy, port);
        let head = Head::parse(&self.head())?;
        let vectors = head.vectors(self.lens().into_iter())?;
        let tids = self.tids.iter().flatten().flat_map(|tid| tid.to_le_bytes());
        let tids = Vec::from_iter(tids);
        let (mut rest, mut packets) = (head.packets(rules, vectors.data_len, &tids)?, vec![]);
        while let Some((packet, next)) = rest.split_first(&tids).expect("it has been checked") {
            packets.push(packet);
            rest = next;
        }
        Ok(packets)
    }

    pub(crate) fn send(&self) -> Result<Vec<Packet>, Refusal> {
        self.send_with((&policy(), &port()))
    }
}
