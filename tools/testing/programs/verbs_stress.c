// SPDX-License-Identifier: MIT

/* verbs_stress CHECK: as verbs_check, with deep queues and many objects. */

#include "verbs_pair.h"

#include <sched.h>
#include <sys/mman.h>

#define MIB (1 << 20)

static struct ibv_ah_attr group = {
	.grh.dgid.raw = { 0xff, 0x12, [15] = 1 }, .dlid = 0xc123, .is_global = 1, .port_num = 1,
};

/* Keeps what the check has made, for the test to look at, until it is killed. */
static void hold(void)
{
	CHECK(puts("ready") >= 0 && !fflush(stdout));
	pause();
}

static void resize_cqs(int cqe) { CHECK(!ibv_resize_cq(a.cq, cqe) && !ibv_resize_cq(b.cq, cqe)); }

static struct ibv_mr *large_mr(struct end *end, size_t len)
{
	void *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr = ibv_reg_mr(end->pd, memory, len, ALL_ACCESS);

	CHECK(mr);
	return mr;
}

/* Polls the last byte of RDMA WRITEs, as MPI libraries do, from each CPU in turn. */
static void check_last_byte(void)
{
	static const int lengths[] = { 1024, 1024, 1024, 1000, 257, 64, 33, 9, 2053 };
	int cpus = sysconf(_SC_NPROCESSORS_ONLN);

	CHECK(cpus > 1);
	connect_qps(IBV_QPT_RC, NULL);
	for (int round = 0; round < 1500; round++) {
		int len = lengths[round % COUNT(lengths)], value = 1 + round % 255;
		int at = (-(uintptr_t)b.memory & 0xfff) + (round % 4 ? 0x70 : round % 256);
		volatile uint8_t *to = b.memory + at;
		time_t deadline = time(NULL) + PATIENCE;
		cpu_set_t cpu = {};

		CPU_SET(round / 250 % cpus, &cpu);
		CHECK(!sched_setaffinity(0, sizeof(cpu), &cpu));
		memset(a.memory, value, len);
		memset(b.memory + at, 0, len);
		post_send((struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { (uintptr_t)to, b.mr->rkey } },
			  sge_of(&a, 0, len));
		for (unsigned int spins = 1; !to[len - 1]; spins++)
			CHECK(spins % MIB || time(NULL) < deadline);
		for (int i = 0; i < len; i++)
			if (to[i] != value)
				errx(WRONG_DATA, "the last of %d bytes shows before byte %d", len, i);
		CHECK(next_wc(a.cq).status == IBV_WC_SUCCESS);
	}
}

/* Sends 4096 packets in one list of WQEs, when the test says so by a line of input. */
static void check_uc_stream(void)
{
	struct ibv_sge sge = sge_of(&a, 0, SIZE);
	struct ibv_send_wr wrs[64], *bad;

	qp_cap.max_send_wr = COUNT(wrs);
	connect_qps(IBV_QPT_UC, NULL);
	for (size_t i = 0; i < COUNT(wrs); i++)
		wrs[i] = (struct ibv_send_wr){
			.opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = 1,
			.next = i + 1 < COUNT(wrs) ? &wrs[i + 1] : NULL,
		};
	CHECK(puts("ready") >= 0 && !fflush(stdout) && getchar() == '\n');
	CHECK(!ibv_post_send(a.qp, wrs, &bad));
	for (size_t i = 0; i < COUNT(wrs); i++)
		CHECK(next_wc(a.cq).status == IBV_WC_SUCCESS);
}

/* Lists, flushes and resizes, each of several times what is done under one hold of a lock. */
static void check_deep_queues(void)
{
	enum { DEPTH = 3000 };
	static struct ibv_send_wr wrs[DEPTH + 1];
	struct ibv_srq_init_attr init = { .attr = { DEPTH, 1 } };
	struct ibv_srq *srq = ibv_create_srq(b.pd, &init);
	struct ibv_recv_wr receive = {}, *bad_receive;
	struct ibv_send_wr *bad;
	struct ibv_sge too_many[3] = {};

	qp_cap.max_send_wr = qp_cap.max_recv_wr = DEPTH + 1;
	resize_cqs(2 * DEPTH);
	CHECK(srq);
	connect_qps(IBV_QPT_RC, srq);
	for (int i = 0; i < DEPTH; i++) {
		wrs[i] = (struct ibv_send_wr){ .wr_id = i, .opcode = IBV_WR_SEND, .next = &wrs[i + 1] };
		receive.wr_id = i;
		CHECK(!ibv_post_srq_recv(srq, &receive, &bad_receive));
		CHECK(!ibv_post_recv(a.qp, &receive, &bad_receive));
	}
	wrs[DEPTH] = (struct ibv_send_wr){ .opcode = IBV_WR_SEND, .sg_list = too_many, .num_sge = 3 };
	CHECK(ibv_post_send(a.qp, wrs, &bad) && bad == &wrs[DEPTH]);

	/* The sends are arriving meanwhile. */
	for (int i = 0; i < 20; i++) {
		CHECK(!ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = DEPTH + i }, IBV_SRQ_MAX_WR));
		resize_cqs(DEPTH + i);
	}
	for (int round = 0; round < 3; round++) {
		if (round == 2)
			CHECK(!ibv_modify_qp(a.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
		for (int i = 0; i < DEPTH; i++) {
			struct ibv_wc wc = next_wc(round == 1 ? b.cq : a.cq);

			CHECK((int)wc.wr_id == i && wc.status == (round == 2 ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS));
		}
	}
}

/* Each of 200 members gets each of two datagrams, once. */
static void check_large_group(void)
{
	enum { MEMBERS = 200 };
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .wr.ud = { ibv_create_ah(a.pd, &group), 0xffffff, QKEY } };
	struct ibv_wc wc;

	resize_cqs(3 * MEMBERS);
	create_qp(&a, IBV_QPT_UD, NULL);
	for (int i = 0; i < MEMBERS; i++) {
		create_qp(&b, IBV_QPT_UD, NULL);
		move_to_rts(&b, &a);
		CHECK(!ibv_attach_mcast(b.qp, &group.grh.dgid, group.dlid));
		for (int j = 0; j < 3; j++)
			CHECK(!post_recv(&b, sge_of(&b, 0, 1000)));
	}
	move_to_rts(&a, &b);
	for (int len = 1; len <= 2; len++)
		post_send(wr, sge_of(&a, 0, len));
	for (unsigned int len = 1; len <= 2; len++) {
		for (unsigned int i = 0, last = 0; i < MEMBERS; i++, last = wc.qp_num) {
			wc = next_wc(b.cq);
			CHECK(wc.status == IBV_WC_SUCCESS && wc.byte_len == GRH + len && wc.qp_num > last);
		}
	}
}

/* 15 QPs with the deepest send queues, and the largest SRQ. */
static void hold_deep_qps(void)
{
	qp_cap = (struct ibv_qp_cap){ 16384, 1, 30, 1 };
	for (int i = 0; i < 15; i++)
		create_qp(&a, IBV_QPT_RC, NULL);
	CHECK(ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){ .attr = { 131072, 30 } }));
	hold();
}

/* More QPs on one CQ of hfi1_1 than would be a receive context's even share of max_qp. */
static void hold_many_qps(void)
{
	qp_cap = (struct ibv_qp_cap){ 1, 1, 1, 1 };
	for (int i = 0; i < 3000; i++)
		create_qp(&b, IBV_QPT_UD, NULL);
	hold();
}

/* Takes every object of hfi1_1 that a process may have. */
static void hold_everything(void)
{
	struct ibv_ah_attr address = { .dlid = a.lid, .port_num = 1 };
	struct ibv_srq_init_attr srq = { .attr = { 1, 1 } };
	struct ibv_device_attr max;
	struct ibv_qp_init_attr init;
	struct ibv_srq *shared = ibv_create_srq(b.pd, &srq);

	qp_cap = (struct ibv_qp_cap){ 1, 1, 1, 1 };
	init = qp_init_attr(&b, IBV_QPT_RC, shared);
	create_qp(&b, IBV_QPT_UD, NULL);
	CHECK(shared && !ibv_query_device(b.context, &max));
	RUNS_OUT(ibv_create_ah(b.pd, &address), max.max_ah, 0);
	RUNS_OUT(ibv_alloc_pd(b.context), max.max_pd, 1);
	RUNS_OUT(ibv_reg_mr(b.pd, b.memory, 1, 0), max.max_mr, 1);
	RUNS_OUT(ibv_create_srq(b.pd, &srq), max.max_srq, 1);
	RUNS_OUT(ibv_create_qp(b.pd, &init), max.max_qp, 1);
	RUNS_OUT(ibv_create_cq(b.context, 1, NULL, NULL, 0), max.max_cq, 1);
	RUNS_OUT((memcpy(group.grh.dgid.raw + 8, &made, sizeof(made)),
		  !(errno = ibv_attach_mcast(b.qp, &group.grh.dgid, group.dlid))),
		 max.max_total_mcast_qp_attach, 0);
	hold();
}

/* 2048 RC QPs each write 1 MiB at once. Most wait far longer than their timeout for their turn. */
static void check_many_writers(void)
{
	enum { QPS = 2048 };
	static struct ibv_qp *writers[QPS];
	struct ibv_mr *from = large_mr(&a, MIB), *to = large_mr(&b, MIB);
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { (uintptr_t)to->addr, to->rkey } };
	int failed = 0;

	ack_timeout = 14;
	path_mtu = IBV_MTU_4096;
	resize_cqs(QPS);
	for (int i = 0; i < QPS; i++) {
		connect_qps(IBV_QPT_RC, NULL);
		writers[i] = a.qp;
	}
	for (int i = 0; i < QPS; i++) {
		a.qp = writers[i];
		post_send(wr, (struct ibv_sge){ (uintptr_t)from->addr, MIB, from->lkey });
	}
	for (int i = 0; i < QPS; i++)
		failed += next_wc(a.cq).status != IBV_WC_SUCCESS;
	if (failed)
		errx(1, "%d of %d writes have failed", failed, QPS);
}

int main(int argc, char **argv)
{
	static const struct check checks[] = {
		{ "deep_qps", hold_deep_qps }, { "deep_queues", check_deep_queues },
		{ "everything", hold_everything }, { "large_group", check_large_group },
		{ "many_qps", hold_many_qps },
		{ "last_byte", check_last_byte }, { "many_writers", check_many_writers },
		{ "uc_stream", check_uc_stream },
	};

	run_check(argc, argv, checks, COUNT(checks));
}
