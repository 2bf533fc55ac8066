// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Posts that leave their WQEs to a later run of the QP.

use crate::rig::*;
use proptest::prelude::*;
use rhfi_verbs::{QpState, QpType, WcStatus, WrOpcode};

/// Posts `count` short writes, one at a time, and returns what each post has sent.
fn post_singly(peer: &mut Peer, count: usize) -> Vec<Vec<Packet>> {
    let post = |_| {
        peer.post_send(WRITE, 0..8);
        peer.run_unless_batching()
    };
    Vec::from_iter((0..count).map(post))
}

fn lens(sent: &[Vec<Packet>]) -> Vec<usize> {
    Vec::from_iter(sent.iter().map(Vec::len))
}

#[test]
fn posts_behind_four_wqes_go_in_batches() {
    let [mut a, _] = Setup::RC.pair();
    let expected = [&[1; 4][..], &[0; 31], &[32], &[0; 2]].concat();
    assert_eq!(lens(&post_singly(&mut a, expected.len())), expected);
}

#[test]
fn the_first_ack_sends_the_batch() {
    let [mut a, mut b] = Setup::RC.pair();
    let sent = post_singly(&mut a, 7);
    assert_eq!(psns(&a.respond_to(&b.respond_to(&sent[0]))), [4, 5, 6]);
}

/// Posts `count` short writes, and has them all complete. Returns how many packets each post has sent.
fn burst(a: &mut Peer, b: &mut Peer, count: usize) -> Vec<usize> {
    let sent = post_singly(a, count);
    let completed = a.wq.send_cq.len() + count;
    let batch = a.respond_to(&b.respond_to(&sent.concat()));
    assert!(a.respond_to(&b.respond_to(&batch)).is_empty());
    assert_eq!(a.wq.send_cq.len(), completed);
    lens(&sent)
}

#[test]
fn after_a_deep_burst_the_next_waits_behind_its_first_packet() {
    let [mut a, mut b] = Setup::RC.pair();
    assert_eq!(burst(&mut a, &mut b, 6), [1, 1, 1, 1, 0, 0]);
    assert_eq!(burst(&mut a, &mut b, 6), [1, 0, 0, 0, 0, 0]);
    assert_eq!(burst(&mut a, &mut b, 1), [1]);
    assert_eq!(burst(&mut a, &mut b, 6), [1, 0, 0, 0, 0, 0]);
}

#[test]
fn only_the_first_of_several_shallow_bursts_waits() {
    let [mut a, mut b] = Setup::RC.pair();
    burst(&mut a, &mut b, 6);
    assert_eq!(burst(&mut a, &mut b, 4), [1, 0, 0, 0]);
    assert_eq!(burst(&mut a, &mut b, 4), [1; 4]);
    assert_eq!(burst(&mut a, &mut b, 4), [1; 4]);
}

#[test]
fn a_shallow_stream_after_a_deep_burst_waits_once() {
    let [mut a, mut b] = Setup::RC.pair();
    burst(&mut a, &mut b, 6);
    let first = post_singly(&mut a, 2);
    assert_eq!(lens(&first), [1, 0]);
    let mut under_way = a.respond_to(&b.respond_to(&first[0]));
    for _ in 0..8 {
        let sent = post_singly(&mut a, 1).concat();
        assert_eq!(sent.len(), 1);
        assert!(a.respond_to(&b.respond_to(&under_way)).is_empty());
        under_way = sent;
    }
}

#[test]
fn no_post_waits_behind_one_long_message() {
    let [mut a, mut b] = Setup::RC.pair();
    burst(&mut a, &mut b, 6);
    a.post_send(WRITE, 0..2 * MTU);
    assert_eq!(a.run_unless_batching().len(), 2);
    assert_eq!(lens(&post_singly(&mut a, 4)), [1, 1, 1, 0]);
}

#[test]
fn without_an_ack_timer_no_post_waits() {
    let [mut a, _] = Setup::RC.pair();
    a.modify(|modify| modify.attributes.timeout = 0);
    assert_eq!(lens(&post_singly(&mut a, 8)), [1; 8]);
}

#[test]
fn unreliable_posts_wait_only_behind_dma() {
    let [mut a, _] = Setup::UC.pair();
    assert_eq!(lens(&post_singly(&mut a, 6)), [1; 6]);
    a.tx.dma_limit = Some(6);
    assert_eq!(lens(&post_singly(&mut a, 6)), [1, 1, 1, 1, 0, 0]);
    a.tx.dma_limit = None;
    assert_eq!(a.time_out().len(), 2);
    assert_eq!(a.wq.send_cq, [WcStatus::Success; 12]);
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Post(WrOpcode),
    /// The oldest packet on the link arrives and is answered, or else is lost.
    Packet(bool),
    /// The DMA stalls, or goes on.
    Dma(bool),
    Timer,
    Modify(QpState),
}

fn step() -> impl Strategy<Value = Step> {
    let opcode = prop::sample::select(&[WRITE, SEND, WrOpcode::Register]);
    let state = prop::sample::select(&[QpState::SendDrained, QpState::ReadyToSend]);
    prop_oneof![
        12 => opcode.prop_map(Step::Post),
        4 => prop::bool::weighted(0.8).prop_map(Step::Packet),
        2 => any::<bool>().prop_map(Step::Dma),
        1 => Just(Step::Timer),
        1 => state.prop_map(Step::Modify),
    ]
}

proptest! {
    #[test]
    fn a_wqe_that_waits_for_a_batch_has_a_deadline(
        qp_type in prop::sample::select(&[QpType::Rc, QpType::Uc]),
        timeout in prop::sample::select(&[0, 10]),
        steps in prop::collection::vec(step(), 0..100),
    ) {
        let [mut a, mut b] = Setup { memory: MTU, ..Setup::of(qp_type) }.pair();
        a.modify(|modify| modify.attributes.timeout = timeout);
        let mut link = std::collections::VecDeque::new();
        for step in steps {
            match step {
                Step::Post(opcode) => {
                    a.post_send(opcode, 0..8);
                    prop_assert!(!a.qp.can_batch(&a.wq) || a.deadline.is_some());
                    link.extend(a.run_unless_batching());
                }
                Step::Packet(arrives) => {
                    let packet = link.pop_front().filter(|_| arrives);
                    for response in b.respond_to(packet.as_slice()) {
                        link.extend(a.respond_to(&[response]));
                    }
                }
                Step::Dma(stalls) => a.tx.dma_limit = stalls.then_some(a.tx.awaited.len()),
                Step::Timer if a.deadline.is_some() => link.extend(a.time_out()),
                Step::Modify(state) if a.qp.state() != QpState::Error => {
                    a.modify_state(state);
                    link.extend(a.run());
                }
                _ => {}
            }
        }
    }
}
