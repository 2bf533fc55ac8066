// SPDX-License-Identifier: MIT

//! Whatever a process supplies to `/dev/hfi1_N`, it sends only its own data under its own keys, and
//! its TIDs reach only its own pages.

#![no_main]

use rhfi_psm::{
    abi::{Command, TidInfo, UserInfo},
    sdma::{Head, Packet, HEAD_LEN, MAX_DATA},
    tid::{self, Tid},
    Job, Owner, Region, SendPolicy, KERNEL_JOB_KEY,
};
use rhfi_transport::{OpaPortParams, PortParams, PKEY_TBL_LEN};
use rhfi_wire::{Gid, JobKey, Layout, Lid, OpaMtu, PKey, PortState, Vl};

const PKEY: PKey = PKey::new(0x8001);
const JOB_KEY: JobKey = JobKey::new(1000);

/// A request of three eager packets with 256 bytes, up to the job key. The input changes its bits.
#[rustfmt::skip]
const VALID: [u8; 42] = [
    0x11, 2, 3, 0, 0, 1, 0, 0,
    80, 0, 0, 0, 0, 0, 0, 0,
    0, 2, 0, 5, 0, 79, 0, 8,
    0xc5, 0, 0x80, 1, 0, 0x80, 0, 7, 0, 0, 0, 0,
    0, 0, 0, 0x44, 0xe8, 3,
];

fn port() -> OpaPortParams {
    let params = PortParams {
        state: PortState::Active,
        omni_path: true,
        lid: Lid::new(8),
        lmc: 1,
        gid: Gid::default(),
        pkeys: [PKEY; PKEY_TBL_LEN],
        channels: Default::default(),
        operational_vls: 2,
        mtus: Default::default(),
    };
    OpaPortParams::new(params, [Some(OpaMtu::Bytes10240); Vl::COUNT])
}

fn check_packet(Packet { header, data }: &Packet) {
    let word = |at: usize| u32::from_be_bytes(header[at..at + 4].try_into().unwrap());
    let (vl, dwords) = (u64::from(header[8] >> 4), data.len().div_ceil(4) as u32);
    assert!(vl < 2 && data.len() <= 4096);
    assert_eq!(
        header[..8],
        ((vl << 12) | u64::from(dwords + 16)).to_le_bytes()
    );
    assert_eq!(word(8) & 0x0f0f_0000, 0x2_0000);
    assert_eq!(word(12) & !1, ((dwords + 15) << 16) | 8);
    assert_eq!(word(16) & 0xc000_ffff, 0xc000_8001);
    assert_eq!(header[21], 0x80);
    assert_eq!(header[32..34], JOB_KEY.get().to_le_bytes());
}

fn writev(changes: [u8; HEAD_LEN], lens: &[usize], tids: &[u8]) -> Option<()> {
    let (port, mut policy) = (port(), SendPolicy::new(JOB_KEY));
    policy.set_pkey(&port, PKEY).unwrap();
    let bytes: [u8; HEAD_LEN] = std::array::from_fn(|at| changes[at] ^ VALID.get(at).unwrap_or(&0));
    let head = Head::parse(&bytes).ok()?;
    let vectors = head.vectors(lens.iter().copied()).ok()?;
    assert!((1..=lens.len()).contains(&vectors.end) && vectors.data_len <= MAX_DATA);
    assert_eq!(lens[vectors.data].iter().sum::<usize>(), vectors.data_len);

    let mut rest = head
        .packets((&policy, &port), vectors.data_len, tids)
        .ok()?;
    let mut sent = 0;
    while let Some((packet, next)) = rest.split_first(tids).unwrap() {
        check_packet(&packet);
        assert_eq!(packet.data.start, sent);
        (sent, rest) = (packet.data.end, next);
    }
    assert_eq!(sent, vectors.data_len);
    Some(())
}

fn ioctl(number: u32, argument: &[u8], owner: Owner) {
    const ENTRIES: usize = 64;
    assert_ne!(owner.job_key(), KERNEL_JOB_KEY);
    match (Command::from_raw(number), TidInfo::parse(argument)) {
        (Some(Command::AssignCtxt), _) => {
            let job = UserInfo::parse(argument).and_then(|info| Job::new(owner, info).ok());
            assert!(job.is_none_or(|job| (1..=8).contains(&job.subcontexts())));
        }
        (Some(Command::TidUpdate), Some(info)) => {
            let pages = tid::buffer_len(&info, ENTRIES).unwrap_or(0) / 4096;
            let pfns = Vec::from_iter(
                argument
                    .iter()
                    .cycle()
                    .take(pages)
                    .map(|&it| usize::from(it)),
            );
            let mut next = 0;
            for run in tid::entries(pfns.iter().copied()) {
                assert!(run.start == next && run.len().is_power_of_two());
                assert!(pfns[run.clone()].windows(2).all(|it| it[0] + 1 == it[1]));
                next = run.end;
            }
            assert!(next == pages && pages <= ENTRIES);
        }
        (Some(Command::TidFree), Some(info)) => {
            assert!(tid::list_len(&info, ENTRIES).unwrap_or(0) <= ENTRIES * tid::TID_LEN);
            assert!(Tid::list(argument)
                .flat_map(Tid::entry)
                .all(|entry| entry < tid::MAX_ENTRIES));
        }
        _ => {}
    }
}

/// A `writev`, an ioctl with its caller, an offset for `mmap`, and the bytes behind the pointers.
type Input<'a> = (
    ([u8; HEAD_LEN], Vec<(u16, u8)>),
    (u32, u32, bool),
    u64,
    &'a [u8],
);

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let ((changes, lens), (number, uid, admin), offset, bytes) = input;
    let lens = lens
        .iter()
        .map(|&(len, shift)| usize::from(len).rotate_left(shift.into()));
    writev(changes, &Vec::from_iter(lens), bytes);
    ioctl(number, bytes, Owner { uid, admin });
    assert!(Region::at(offset, (3, 1)).is_none_or(|region| region.offset((3, 1), 0) == offset));
});
