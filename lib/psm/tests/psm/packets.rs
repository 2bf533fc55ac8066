// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How a request becomes packets.

use crate::rig::{at, be32, le32, policy, port, tid, Request};
use proptest::prelude::*;
use rhfi_psm::{
    sdma::{Head, Packet, Vectors, MAX_DATA},
    Refusal,
};
use rhfi_transport::OpaPortParams;
use rhfi_wire::{OpaMtu, Vl};

const ACK_REQ: u32 = 1 << 31;
const SUPPRESS: u32 = 1 << 29;

/// Checks that the packets carry each byte once and in order, and state their lengths and places.
fn assert_whole(request: &Request, packets: &[Packet]) {
    let mut sent = 0;
    for Packet { header, data } in packets {
        let dwords = data.len().div_ceil(4) as u32;
        assert_eq!(data.start, sent);
        assert_eq!(le32(header, at::PBC), dwords + 16);
        assert_eq!(be32(header, at::LRH_LEN) >> 16, dwords + 15);
        let first = le32(&request.header, at::MESSAGE_OFFSET);
        assert_eq!(le32(header, at::MESSAGE_OFFSET), first + sent as u32);
        assert_eq!(header[at::SLID..at::PSN], request.header[at::SLID..at::PSN]);
        assert_eq!(header[at::JOB_KEY..60], request.header[at::JOB_KEY..60]);
        sent = data.end;
    }
    assert_eq!(sent, request.data.iter().sum());
    assert_eq!(packets.len(), usize::from(request.packets));
}

proptest! {
    #[test]
    fn eager_packets_count_their_psns_in_31_bits(
        len in 0..40_000usize,
        blocks in 1..=64u16,
        psn in prop_oneof![0..ACK_REQ, ACK_REQ - 9..ACK_REQ],
    ) {
        let mut request = Request::eager(len, 64 * blocks);
        let packets = request.set(at::PSN, &psn.to_be_bytes()).send().unwrap();
        assert_whole(&request, &packets);
        for (number, Packet { header, .. }) in packets.iter().enumerate() {
            let ack = if number > 0 && number + 1 == packets.len() { ACK_REQ } else { 0 };
            prop_assert_eq!(be32(header, at::PSN), ((psn + number as u32) % ACK_REQ) | ack);
            prop_assert_eq!(le32(header, at::KDETH), le32(&request.header, at::KDETH));
        }
    }

    #[test]
    fn expected_packets_fill_their_tids_end_to_end(
        list in prop::collection::vec((0..1024u32, 1..=3u32, prop_oneof![1..3u32, 30..70u32]), 1..5),
        (skipped, unused) in (0..1000usize, 0..4usize),
        (blocks, psn) in (8..=64u16, 0..ACK_REQ),
    ) {
        let tids = Vec::from_iter(list.iter().map(|&(pair, ctrl, pages)| tid(pair, ctrl, pages)));
        let sizes = Vec::from_iter(list.iter().map(|it| it.2 as usize * 4096));
        let (offset, total) = (4 * skipped, sizes.iter().sum::<usize>());
        let mut request = Request::expected(&tids, offset, total - offset - 4 * unused, 64 * blocks);
        let packets = request.set(at::PSN, &psn.to_be_bytes()).send().unwrap();
        assert_whole(&request, &packets);

        let (mut index, mut place) = (0, offset);
        for (number, Packet { header, data }) in packets.iter().enumerate() {
            if place == sizes[index] {
                (index, place) = (index + 1, 0);
            }
            let kdeth = le32(header, at::KDETH);
            let unit = if kdeth & 0x8000 == 0 { 4 } else { 64 };
            prop_assert_eq!((kdeth as usize & 0x7fff) * unit, place);
            prop_assert_eq!(((kdeth >> 16) & 0x3ff, (kdeth >> 26) & 3), (list[index].0, list[index].1));
            place += data.len();
            prop_assert!(place <= sizes[index]);

            let last = number > 0 && number + 1 == packets.len();
            let sequence = (psn + number as u32) % 2048;
            prop_assert_eq!(be32(header, at::PSN), (psn & !2047) | sequence | if last { ACK_REQ } else { 0 });
            prop_assert_eq!(kdeth & SUPPRESS == 0, last || data.len() <= 32);
        }
    }
}

#[test]
fn a_packet_in_a_large_tid_counts_its_offset_in_blocks() {
    let request = Request::expected(&[tid(5, 3, 512)], (2 << 20) - 8192, 8192, 4096);
    let places = request
        .send()
        .unwrap()
        .into_iter()
        .map(|it| le32(&it.header, at::KDETH) & 0xffff);
    assert_eq!(Vec::from_iter(places), [0xff80, 0xffc0]);
}

#[test]
fn the_data_may_lie_in_eight_vectors() {
    let mut request = Request::eager(8 * 1001, 4096);
    request.data = vec![1001; 8];
    assert_whole(&request, &request.send().unwrap());
    request.data = [vec![1001; 7], vec![1000, 1]].concat();
    assert_eq!(request.send(), Err(Refusal::Vectors));
    request.data = vec![8008, 0];
    assert_eq!(request.send(), Err(Refusal::Vectors));
}

#[test]
fn a_request_takes_only_its_own_vectors() {
    let request = Request::expected(&[tid(0, 1, 1)], 0, 4096, 4096);
    let head = Head::parse(&request.head()).unwrap();
    let vectors = |lens: &[usize]| head.vectors(lens.iter().copied());
    let own = Vectors {
        data: 1..2,
        data_len: 4096,
        tids: Some(2),
        end: 3,
    };
    assert_eq!(vectors(&[72, 4096, 4, 72, 9]), Ok(own));
    assert_eq!(vectors(&[72, 4096]), Err(Refusal::Vectors));
    assert_eq!(vectors(&[72, 4096, 3]), Err(Refusal::TidList));
    assert_eq!(vectors(&[72, 4096, 4100]), Err(Refusal::TidList));
    assert_eq!(vectors(&[72, MAX_DATA + 1, 4]), Err(Refusal::TooLong));
}

#[test]
fn a_head_must_be_whole_and_known() {
    let mut request = Request::eager(8, 64);
    let mut head = request.head();
    assert_eq!(Head::parse(&head[..71]).unwrap_err(), Refusal::Header);
    head[0] = 0x21;
    assert_eq!(Head::parse(&head).unwrap_err(), Refusal::Header);
    request.index = 127;
    assert_eq!(
        Head::parse(&request.head()).unwrap().completion_index(),
        127
    );
    request.index = 128;
    assert_eq!(request.send(), Err(Refusal::CompletionIndex));
}

#[test]
fn lengths_that_disagree_are_refused() {
    let refusal = |len, change: fn(&mut Request)| {
        let mut request = Request::eager(len, 1024);
        change(&mut request);
        request.send().unwrap_err()
    };
    assert_eq!(refusal(3000, |it| it.packets = 0), Refusal::Lengths);
    assert_eq!(refusal(3000, |it| it.packets = 2), Refusal::Lengths);
    assert_eq!(refusal(3000, |it| it.packets = 4), Refusal::Lengths);
    assert_eq!(refusal(0, |it| it.packets = 2), Refusal::Lengths);
    assert_eq!(refusal(8, |it| it.data = vec![12]), Refusal::Lengths);
    assert_eq!(refusal(8, |it| it.data = vec![]), Refusal::Lengths);
    assert_eq!(refusal(8, |it| it.header[at::PBC] += 1), Refusal::Lengths);
    assert_eq!(
        refusal(8, |it| _ = it.set(at::LRH_LEN, &[0, 3])),
        Refusal::Lengths
    );
    assert_eq!(refusal(3000, |it| _ = it.set_first_len(1028)), Refusal::Mtu);
    assert_eq!(refusal(8, |it| it.fragsize = 0), Refusal::FragSize);
    assert_eq!(refusal(8, |it| it.fragsize = 100), Refusal::FragSize);
    assert_eq!(Request::eager(9000, 8192).send(), Err(Refusal::Mtu));
}

#[test]
fn a_fragment_may_fill_an_omni_path_mtu() {
    let port = OpaPortParams::new(port(), [Some(OpaMtu::Bytes8192); Vl::COUNT]);
    let packets = |len, fragsize| {
        Request::eager(len, fragsize)
            .send_on(&policy(), &port)
            .map(|it| it.len())
    };
    assert_eq!(packets(9000, 8192), Ok(2));
    assert_eq!(packets(9000, 10240), Err(Refusal::Mtu));
}

#[test]
fn tids_that_do_not_suit_the_packets_are_refused() {
    let tids = [tid(3, 1, 1), tid(3, 2, 1)];
    let with = |list: &[u32]| {
        let mut request = Request::expected(&tids, 64, 8000, 4096);
        request.tids = Some(list.to_vec());
        request.send().map(|packets| packets.len())
    };
    assert_eq!(with(&tids), Ok(2));
    for list in [
        &tids[..1],
        &[tids[0], 0],
        &[tids[0], tid(3, 0, 1)],
        &[tid(4, 1, 1), tids[1]],
        &[tid(3, 2, 1), tids[1]],
        &[tid(3, 1, 0), tids[1]],
    ] {
        assert_eq!(with(list), Err(Refusal::TidList), "{list:x?}");
    }
}
