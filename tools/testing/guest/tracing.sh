# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# The driver's trace events, and what it says of failed verbs under dynamic debug.
#
# lab: --append rhfi.dyndbg

tracing=/sys/kernel/tracing
events=$tracing/events/rhfi
dyndbg=/sys/kernel/debug/dynamic_debug/control
near=dev=0000:01:00.0 far=dev=0000:02:00.0

set_up() {
	put $tracing/trace ''
	put $events/enable 1
}

tear_down() {
	put $events/enable 0
	put $events/filter 0
	stop_load
	put "$debugfs/hfi1_0/fault/enable" N
	put "$debugfs/hfi1_1/fault/enable" N
	grep -o 'rhfi_[a-z_]*: dev=' $tracing/trace | sort -u >>/tmp/fired || true
}

# traced REGEX...: the trace has an event for each, in this order.
traced() {
	patterns=$(printf ': rhfi_%s$\n' "$@") awk '
		BEGIN { count = split(ENVIRON["patterns"], wanted, "\n"); at = 1 }
		at <= count && $0 ~ wanted[at] { at++ }
		END { if (at <= count) print "no event /" wanted[at] "/"; exit at <= count }' $tracing/trace >&2 ||
		fail "$(grep -v 'qpn=[01] ' $tracing/trace | tail -n 40)"
}

mistakes() { python3 -B /rhfi/src/tools/testing/programs/mistakes.py "$1"; }

# ping_pong ARGUMENT...: exchanges one message each way, and sets $qpn, $psn and $far_qpn to what
# the program says of hfi1_0's QP and its peer.
ping_pong() {
	local output address='local address: +LID 0x0*%x, QPN (0x[0-9a-f]+), PSN (0x[0-9a-f]+)' pattern
	output=$(pair ibv_rc_pingpong -n 1 "$@")
	# shellcheck disable=SC2059
	printf -v pattern "$address" "$(lid hfi1_0)"
	[[ $output =~ $pattern ]]
	qpn=$((BASH_REMATCH[1])) psn=$((BASH_REMATCH[2]))
	# shellcheck disable=SC2059
	printf -v pattern "$address" "$(lid hfi1_1)"
	[[ $output =~ $pattern ]]
	far_qpn=$((BASH_REMATCH[1]))
}

# What the calls of `mistakes refusals` are logged as.
causes='create_cq: EINVAL: cqe is 2097152, and must be from 1 to 1048576
resize_cq: EINVAL: cqe is 4194304, and must be from 1 to 1048576
create_qp: EINVAL: max_send_wr is 20000, and must be from 0 to 16384
create_qp: EINVAL: max_recv_sge is 31, and must be from 0 to 30
create_srq: EINVAL: max_sge is 31, and must be from 1 to 30
create_ah: EINVAL: a multicast dlid needs a GRH
reg_mr: EFAULT: the range is not mapped, or is read-only and the access flags allow writing
modify_qp on QP N: EINVAL: pkey_index is 16, and must be from 0 to 15
modify_qp on QP N: EINVAL: RESET to INIT requires IB_QP_ACCESS_FLAGS | IB_QP_PKEY_INDEX
modify_qp on QP N: EINVAL: RESET to INIT does not allow IB_QP_QKEY
modify_qp on QP N: EINVAL: RESET to INIT requires IB_QP_PORT, and does not allow IB_QP_SQ_PSN
modify_qp on QP N: EINVAL: RESET to RTS is not a valid transition
post_send on QP N: EINVAL: the QP is in RESET
post_send on QP N: EINVAL: UC QPs do not support the opcode
post_send on QP N: ENOMEM: max_send_wr is 1, and all are in use'

logged() { dmesg --notime --level debug | sed -E 's/^rhfi 0000:01:00.0 hfi1_0: //; s/ QP [0-9]+:/ QP N:/'; }

refuse_all() {
	dmesg --clear
	is "$(grep -o '\<E[A-Z]\{4,\}' <<<"$causes")" mistakes refusals
}

test_each_refusal_names_its_cause_under_dyndbg_from_the_command_line() {
	refuse_all
	is "$causes" logged
}

test_refusals_are_silent_without_dynamic_debug() {
	put $dyndbg 'module rhfi -p'
	refuse_all
	is '' logged
}

test_the_control_file_turns_the_causes_on() {
	put $dyndbg 'module rhfi +p'
	dmesg --clear
	refuses "Couldn't create QP" ibv_rc_pingpong -d hfi1_0 -r 20000
	is 'create_qp: EINVAL: max_recv_wr is 20000, and must be from 0 to 16384' logged
}

# The program gives its sends the wr_id 2, and its receives 1.
test_a_send_is_traced_from_its_post_to_its_completion() {
	local there back
	there="slid=$(lid hfi1_0) dlid=$(lid hfi1_1) vl=0" back="slid=$(lid hfi1_1) dlid=$(lid hfi1_0) vl=0"
	ping_pong -s 16
	traced \
		"post_send: $near qpn=$qpn wr_id=0x2 opcode=SEND length=16 signaled=1" \
		"start_send: $near qpn=$qpn wr_id=0x2 psn=$psn psns=1" \
		"tx: $near qpn=$qpn dest_qpn=$far_qpn opcode=RC_SEND_ONLY psn=$psn $there length=16 .* path=pio fault=0" \
		"rx: $far qpn=$far_qpn opcode=RC_SEND_ONLY psn=$psn $there length=16 .* path=link" \
		"start_recv: $far qpn=$far_qpn wr_id=0x1 length=16" \
		"complete_recv: $far qpn=$far_qpn wr_id=0x1 byte_len=16 status=SUCCESS" \
		"tx: $far qpn=$far_qpn dest_qpn=$qpn opcode=RC_ACKNOWLEDGE psn=$psn $back length=0 syndrome=0x1f .*" \
		"rx: $near qpn=$qpn opcode=RC_ACKNOWLEDGE psn=$psn $back length=0 syndrome=0x1f path=link" \
		"complete_send: $near qpn=$qpn wr_id=0x2 opcode=SEND length=16 status=SUCCESS"
}

test_a_filter_chooses_by_the_fields() {
	put $events/enable 0
	put $events/rhfi_tx/filter 'dev == "0000:01:00.0" && qpn > 1 && opcode == 1 && path == "sdma"'
	put $tracing/trace ''
	put $events/rhfi_tx/enable 1
	ping_pong -s 3072
	put $events/rhfi_tx/filter 0
	is "opcode=RC_SEND_MIDDLE psn=$(((psn + 1) % 2 ** 24))" sort -u <(grep -o 'opcode=.* psn=[0-9]*' $tracing/trace)
}

test_nothing_is_traced_while_the_events_are_off() {
	put $events/enable 0
	put $tracing/trace ''
	ping_pong -s 16
	lacks rhfi_ cat $tracing/trace
}

test_a_lost_packet_is_sent_again_after_the_timeout() {
	inject hfi1_0 1 0x04 1
	ping_pong -s 16
	traced \
		"tx: $near qpn=$qpn .* opcode=RC_SEND_ONLY psn=$psn .* fault=1" \
		"retry: $near qpn=$qpn psn=$psn reason=timeout used=1" \
		"tx: $near qpn=$qpn .* opcode=RC_SEND_ONLY psn=$psn .* fault=0" \
		"complete_send: $near qpn=$qpn wr_id=0x2 .* status=SUCCESS"
	traced "rx_error: $far rhf=0x[0-9a-f]+ reason=rhf"
}

test_a_gap_is_answered_by_a_sequence_nak() {
	inject hfi1_1 2 0x00 1
	ping_pong -s 2048
	traced \
		"start_send: $near qpn=$qpn wr_id=0x2 psn=$psn psns=2" \
		"rx_drop: $far qpn=$far_qpn opcode=RC_SEND_FIRST psn=$psn .* reason=fault_injection" \
		"rx_drop: $far qpn=$far_qpn opcode=RC_SEND_LAST .* reason=out_of_sequence" \
		"rx: $near qpn=$qpn opcode=RC_ACKNOWLEDGE psn=$psn .* syndrome=0x60 path=link"
}

test_rnr_naks_end_in_an_error() {
	is 13 mistakes rnr
	traced \
		"tx: $near .* opcode=RC_SEND_ONLY psn=0 .* path=loopback fault=0" \
		"rx: $near .* opcode=RC_SEND_ONLY psn=0 .* path=loopback" \
		"rx_drop: $near .* opcode=RC_SEND_ONLY psn=0 .* reason=no_recv_wqe" \
		"retry: $near .* psn=0 reason=rnr_nak used=1" \
		"retry: $near .* psn=0 reason=rnr_nak used=2" \
		"qp_error: $near .* state=ERR reason=send_wqe status=RNR_RETRY_EXC_ERR" \
		"complete_send: $near .* wr_id=0x7 opcode=SEND length=1 status=RNR_RETRY_EXC_ERR"
}

test_both_ends_of_a_forbidden_access_say_why_they_fail() {
	verbs_check access
	traced \
		"qp_error: $far .* state=ERR reason=remote_access status=WR_FLUSH_ERR" \
		"qp_error: $near .* state=ERR reason=send_wqe status=REM_ACCESS_ERR" \
		"complete_send: $near .* opcode=RDMA_WRITE length=4000 status=REM_ACCESS_ERR" \
		"complete_send: $near .* opcode=RDMA_READ length=4000 status=REM_ACCESS_ERR" \
		"complete_send: $near .* opcode=ATOMIC_FETCH_AND_ADD length=4000 status=REM_ACCESS_ERR"
}

test_a_cq_overrun_and_a_modify_to_error_are_traced() {
	verbs_check overrun
	verbs_check events
	traced "cq_overrun: $far qpn=[0-9]+ wr_id=0x0" "qp_error: $far .* state=ERR reason=cq_overrun .*" \
		"qp_error: $far .* state=ERR reason=modify_qp .*"
}

# most_in_a_row REGEX: prints the most such events that a CPU has had within one post, interrupt
# or work item, and then their total.
most_in_a_row() {
	awk -v event=": rhfi_$1" '
		match($0, /\[[0-9]+\]/) { cpu = substr($0, RSTART, RLENGTH) }
		/: (rhfi_post_send|workqueue_execute_start|irq_handler_entry): / { count[cpu] = 0 }
		$0 ~ event { total++; if (++count[cpu] > most) most = count[cpu] }
		END { print most, total }' $tracing/trace
}

test_a_stream_over_a_pulled_cable_lets_interrupts_in() {
	local starts=("$tracing"/events/{workqueue/workqueue_execute_start,irq/irq_handler_entry}/enable)
	coproc verbs_stress uc_stream
	read -r <&"${COPROC[0]}"
	labctl link hfi1_0 down
	await DOWN
	echo 1 | tee "${starts[@]}" >/dev/null
	put $tracing/trace ''
	echo >&"${COPROC[1]}"
	wait $!
	echo 0 | tee "${starts[@]}" >/dev/null
	labctl link hfi1_0 up
	await ACTIVE
	is '128 4096' most_in_a_row 'tx_drop: dev=[^ ]* qpn=([2-9]|[0-9][0-9]+) '
}

# IPoIB has an SRQ for its connected mode.
test_kernel_clients_post_their_receives() {
	modprobe rhfi_load
	modprobe ib_ipoib
	rmmod ib_ipoib
	traced "post_recv: $far qpn=([2-9]|[0-9][0-9]+) wr_id=0x[0-9a-f]+ num_sge=1" \
		"post_srq_recv: $near wr_id=0x0*[0-9a-f]+ num_sge=[1-9][0-9]*"
}

# engines OFFSET VALUE: writes a CSR of both SDMA engines of VL0, behind the back of hfi1_0's driver.
engines() {
	local bar engine
	read -r bar _ </sys/class/infiniband/hfi1_0/device/resource
	for engine in 0 1; do
		busybox devmem $((bar + 0x1a00000 + engine * 0x100 + $1)) 64 "$2"
	done
}

test_errors_of_the_chip_are_traced() {
	local SendDmaCtrl=0 SendDmaTail=0x20 SendDmaCheckVl=0x88
	modprobe rhfi_load size=4096
	engines $SendDmaTail 0xffff
	eventually traced "sdma_error: $near engine=0 reason=halted errors=0x8"
	eventually traced "sdma_error: $near engine=1 reason=halted errors=0x8"
	# The query waits for the port's lock, which is held until the engines have been restarted.
	eventually in_state hfi1_0 ACTIVE
	engines $SendDmaCheckVl 0xffff
	put "$load/burst" 1
	eventually traced "chip_error: $near block=egress index=0 errors=0x[1-9a-f][0-9a-f]*"
	engines $SendDmaCheckVl 0xff00
	engines $SendDmaCtrl 0
	put "$load/burst" 1
	eventually traced "sdma_error: $near engine=[01] reason=stuck errors=0x0"
}

test_a_pulled_cable_takes_the_link_through_every_state() {
	modprobe rhfi_load
	labctl width hfi1_0 2
	eventually traced "link_state: $near phys_state=LinkUp state=Active width=2"
	labctl link hfi1_0 down
	await DOWN
	put "$load/burst" 1
	eventually traced "tx_drop: $near qpn=[0-9]+ reason=port_state"
	labctl link hfi1_0 up
	await ACTIVE
	traced \
		"link_down: $near reason=neighbor_unknown" \
		"link_state: $near phys_state=Offline state=Down width=0" \
		"freeze: $near reason=link_down" \
		"link_state: $near phys_state=Polling state=Down width=0" \
		"link_state: $near phys_state=Training state=Down width=0" \
		"link_state: $near phys_state=LinkUp state=Init width=4" \
		"link_state: $near phys_state=LinkUp state=Armed width=4" \
		"link_state: $near phys_state=LinkUp state=Active width=4"
}

test_a_disabled_port_gives_its_own_reason() {
	ibportstate -C hfi1_0 -D 0 1 disable
	eventually traced "link_down: $near reason=disabled" "link_state: $near phys_state=Disabled state=Down width=0"
	eventually traced "link_down: $far reason=neighbor_unknown"
}

test_every_event_has_fired_and_is_in_the_manual() {
	local all
	all=$(find $events -mindepth 1 -type d -printf '%f\n' | sort)
	is "$all" sort -u <(cut -d: -f1 /tmp/fired)
	is "$all" sort <(sed -En 's/^`{2}(rhfi_[a-z_]+)[^a-z_]{2} .*/\1/p' /rhfi/src/Documentation/tracing.rst)
}
