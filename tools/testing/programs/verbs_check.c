// SPDX-License-Identifier: MIT

/*
 * verbs_check CHECK: does to hfi1_0 and hfi1_1 what no stock program does. They must be Active and
 * cabled together.
 */

#include "verbs_pair.h"
#include "fail_nth.h"

#include <fcntl.h>

static void check_access(void)
{
	static const int opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD };
	uint64_t base = (uintptr_t)b.memory;
	struct ibv_mr *local = ibv_reg_mr(b.pd, b.memory, SIZE, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_mr *foreign = ibv_reg_mr(ibv_alloc_pd(b.context), b.memory, SIZE, ALL_ACCESS);
	struct ibv_mr *shorter = ibv_reg_mr(b.pd, b.memory, SIZE - 4, ALL_ACCESS);
	struct ibv_mr *gone = ibv_reg_mr(b.pd, b.memory, SIZE, ALL_ACCESS);
	const struct { uint64_t address; uint32_t rkey; } places[] = {
		{ base, b.mr->rkey ^ 1 }, { base, 0 }, { base, -1 }, { base, gone->rkey },
		{ base, local->rkey }, { base, foreign->rkey }, { base - 8, b.mr->rkey },
		{ base + SIZE - 8, shorter->rkey }, { -8, b.mr->rkey },
	};

	CHECK(!ibv_dereg_mr(gone));
	for (size_t i = 0; i < COUNT(opcodes) * COUNT(places); i++) {
		struct ibv_send_wr wr = { .opcode = opcodes[i / COUNT(places)] };
		uint64_t address = places[i % COUNT(places)].address;
		uint32_t rkey = places[i % COUNT(places)].rkey;

		if (wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
			wr.wr.atomic = (typeof(wr.wr.atomic)){ address, 1, 0, rkey };
		else
			wr.wr.rdma = (typeof(wr.wr.rdma)){ address, rkey };
		connect_qps(IBV_QPT_RC, NULL);
		post_send(wr, sge_of(&a, 0, 4000));
		CHECK(next_wc(a.cq).status == IBV_WC_REM_ACCESS_ERR);
		CHECK(next_async_event(&b) == IBV_EVENT_QP_ACCESS_ERR);
	}

	/* The local DMA lkey is not for processes. */
	connect_qps(IBV_QPT_RC, NULL);
	post_send((struct ibv_send_wr){ .opcode = IBV_WR_SEND }, (struct ibv_sge){ 0xffff888001000000, 8, 0 });
	CHECK(next_wc(a.cq).status == IBV_WC_LOC_PROT_ERR);
	CHECK(is_untouched(&a) && is_untouched(&b));
}

static void check_limits(void)
{
	struct ibv_srq_init_attr srq = { .attr = { 1, 1 } };
	struct ibv_qp_init_attr init = qp_init_attr(&a, IBV_QPT_RC, NULL);
	uint32_t *caps[] = {
		&init.cap.max_send_wr, &init.cap.max_recv_wr, &init.cap.max_send_sge,
		&init.cap.max_recv_sge,
	};
	struct ibv_device_attr max;

	CHECK(!ibv_query_device(a.context, &max));
	for (size_t i = 0; i < COUNT(caps); i++) {
		*caps[i] = 1 + (i < 2 ? max.max_qp_wr : max.max_sge);
		CHECK(!ibv_create_qp(a.pd, &init) && errno == EINVAL);
		--*caps[i];
	}
	CHECK(ibv_create_qp(a.pd, &init));
	CHECK(!ibv_create_cq(a.context, max.max_cqe + 1, NULL, NULL, 0) && errno == EINVAL);
	CHECK(ibv_resize_cq(a.cq, max.max_cqe + 1) == EINVAL);
	CHECK(!ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){ .attr = { max.max_srq_wr + 1, 1 } }));
	CHECK(!ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){ .attr = { 1, max.max_srq_sge + 1 } }));
	RUNS_OUT(ibv_create_srq(a.pd, &srq), max.max_srq, 0);
	RUNS_OUT(ibv_reg_mr(a.pd, a.memory, 1, 0), max.max_mr, 1);

	/* Nothing completes in SQD. */
	connect_qps(IBV_QPT_RC, NULL);
	CHECK(!ibv_modify_qp(a.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_SQD }, IBV_QP_STATE));
	CHECK(ibv_modify_qp(a.qp, &(struct ibv_qp_attr){ .max_rd_atomic = max.max_qp_init_rd_atom + 1 },
			    IBV_QP_MAX_QP_RD_ATOMIC) == EINVAL);
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND }, *bad;

	RUNS_OUT(!(errno = ibv_post_send(a.qp, &wr, &bad)), 16, 0);
}

/* Overwrites every ring that the provider has mapped of hfi1_1. */
static void scribble(unsigned int *seed)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	uint32_t *start, *end;
	char line[256];
	int rings = 0;

	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, b.context->device->dev_name) || sscanf(line, "%p-%p", &start, &end) != 2)
			continue;
		for (rings++; start < end; start++)
			*start = rand_r(seed) % 4 ? rand_r(seed) % 17 : rand_r(seed) * 3u;
	}
	CHECK(rings >= 2 && !fclose(maps));
}

static void check_rings(void)
{
	unsigned int seed = 1;

	for (int round = 0; round < 50; round++) {
		/* The last one may have overrun. */
		CHECK(!ibv_destroy_cq(b.cq) && (b.cq = ibv_create_cq(b.context, 64, NULL, NULL, 0)));
		connect_qps(IBV_QPT_RC, NULL);
		scribble(&seed);
		ibv_resize_cq(b.cq, 8 + round);
		post_send((struct ibv_send_wr){ .opcode = IBV_WR_SEND }, sge_of(&a, 0, 3000));
		CHECK(next_wc(a.cq).status != IBV_WC_SUCCESS);
		CHECK(!ibv_destroy_qp(a.qp) && !ibv_destroy_qp(b.qp));
	}
	CHECK(is_untouched(&b));
}

static void check_events(void)
{
	struct ibv_srq *srq = ibv_create_srq(b.pd, &(struct ibv_srq_init_attr){ .attr = { 2, 1 } });
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	CHECK(srq);
	connect_qps(IBV_QPT_RC, srq);
	CHECK(!post_recv(&b, sge_of(&b, 0, 8)) && !post_recv(&b, sge_of(&b, 8, 8)));
	CHECK(!ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = 9, .srq_limit = 2 },
			      IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT));
	post_send((struct ibv_send_wr){ .opcode = IBV_WR_SEND }, sge_of(&a, 0, 8));
	CHECK(next_async_event(&b) == IBV_EVENT_SRQ_LIMIT_REACHED);
	post_send((struct ibv_send_wr){ .opcode = IBV_WR_SEND }, sge_of(&a, 8, 8));
	CHECK(!next_wc(b.cq).status && !next_wc(b.cq).status && !memcmp(a.memory, b.memory, 16));

	CHECK(!ibv_modify_qp(a.qp, &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	CHECK(next_async_event(&a) == IBV_EVENT_SQ_DRAINED);
	CHECK(!ibv_modify_qp(b.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
	CHECK(next_async_event(&b) == IBV_EVENT_QP_LAST_WQE_REACHED);
}

/* The second message overruns a CQ that an idle QP shares. */
static void check_overrun(void)
{
	struct ibv_qp *idle;
	int fatal = 0, cq_errors = 0;

	CHECK(b.cq = ibv_create_cq(b.context, 1, NULL, NULL, 0));
	connect_qps(IBV_QPT_UD, NULL);
	idle = b.qp;
	connect_qps(IBV_QPT_RC, NULL);
	for (int i = 0; i < 2; i++) {
		CHECK(!post_recv(&b, sge_of(&b, 0, 8)));
		post_send((struct ibv_send_wr){ .opcode = IBV_WR_SEND }, sge_of(&a, 0, 8));
	}
	CHECK(next_wc(a.cq).status == IBV_WC_SUCCESS && next_wc(a.cq).status == IBV_WC_REM_OP_ERR);
	for (int i = 0; i < 3; i++) {
		enum ibv_event_type event = next_async_event(&b);

		fatal += event == IBV_EVENT_QP_FATAL;
		cq_errors += event == IBV_EVENT_CQ_ERR;
	}
	CHECK(fatal == 2 && cq_errors == 1);
	CHECK(state_of(b.qp) == IBV_QPS_ERR && state_of(idle) == IBV_QPS_ERR);
}

static void check_inline(void)
{
	struct ibv_sge sge = { (uintptr_t)a.memory, 8 };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE, .sg_list = &sge, .num_sge = 1,
	}, *bad;

	connect_qps(IBV_QPT_RC, NULL);
	CHECK(ibv_post_send(a.qp, &wr, &bad) == EINVAL && bad == &wr);
	wr.num_sge = 0;
	CHECK(!post_recv(&b, sge_of(&b, 0, 8)) && !ibv_post_send(a.qp, &wr, &bad));
	CHECK(next_wc(a.cq).status == IBV_WC_SUCCESS);
}

/* The SM must have mapped SL 0 to a data VL, and SL 9 to none. */
static void check_sl(void)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_1024,
		.ah_attr = { .dlid = b.lid, .sl = 9, .port_num = 1 },
	};
	int path = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

	create_qp(&a, IBV_QPT_UC, NULL);
	CHECK(!ibv_modify_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(!ibv_create_ah(a.pd, &attr.ah_attr) && errno == EINVAL);
	CHECK(ibv_modify_qp(a.qp, &attr, path) == EINVAL);
	attr.ah_attr.sl = 0;
	CHECK(ibv_create_ah(a.pd, &attr.ah_attr) && !ibv_modify_qp(a.qp, &attr, path));
}

static void check_uc_length(void)
{
	struct ibv_wc wc;

	connect_qps(IBV_QPT_UC, NULL);
	CHECK(!post_recv(&b, sge_of(&b, 0, 2000)));
	post_send((struct ibv_send_wr){ .opcode = IBV_WR_SEND }, sge_of(&a, 0, 2001));
	post_send((struct ibv_send_wr){ .opcode = IBV_WR_SEND }, sge_of(&a, 7, 2000));
	wc = next_wc(b.cq);
	CHECK(wc.status == IBV_WC_SUCCESS && wc.byte_len == 2000 && !memcmp(a.memory + 7, b.memory, 2000));
}

static void check_multicast(void)
{
	struct ibv_ah_attr group = {
		.grh.dgid.raw = { 0xff, 0x12, [15] = 1 }, .dlid = 0xc123, .is_global = 1, .port_num = 1,
	};
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .wr.ud = { ibv_create_ah(a.pd, &group), 0xffffff, QKEY } };
	struct ibv_qp *members[2];

	for (int i = 0; i < 2; i++) {
		connect_qps(IBV_QPT_UD, NULL);
		members[i] = b.qp;
		CHECK(!ibv_attach_mcast(b.qp, &group.grh.dgid, group.dlid));
		CHECK(!post_recv(&b, sge_of(&b, 1000 * i, 1000)) && !post_recv(&b, sge_of(&b, 0, 1000)));
	}
	CHECK(!ibv_attach_mcast(a.qp, &group.grh.dgid, group.dlid) && !post_recv(&a, sge_of(&a, 1000, 1000)));
	post_send(wr, sge_of(&a, 0, 500));
	for (int i = 0; i < 2; i++)
		CHECK(next_wc(a.cq).status == IBV_WC_SUCCESS && next_wc(b.cq).wc_flags & IBV_WC_GRH);
	CHECK(!memcmp(a.memory, b.memory + GRH, 500) && !memcmp(a.memory, b.memory + 1000 + GRH, 500));
	CHECK(!memcmp(a.memory, a.memory + 1000 + GRH, 500));

	CHECK(!ibv_detach_mcast(members[0], &group.grh.dgid, group.dlid));
	post_send(wr, sge_of(&a, 0, 1));
	CHECK(next_wc(b.cq).qp_num == members[1]->qp_num);
}

/* SGE lists of odd lengths, in packets that go by PIO, by SDMA, and by both in turn. */
static void check_lists(void)
{
	unsigned int seed = 1;

	connect_qps(IBV_QPT_RC, NULL);
	for (int round = 0; round < 200; round++) {
		int len = rand_r(&seed) % (round % 20 ? 24 : SIZE / 4), from = rand_r(&seed) % 4096;
		int cut = rand_r(&seed) % (len + 1), other_cut = rand_r(&seed) % (len + 1);
		struct ibv_sge out[] = { sge_of(&a, from, cut), sge_of(&a, from + cut, len - cut) };
		struct ibv_sge in[] = { sge_of(&b, 1, other_cut), sge_of(&b, 1 + other_cut, len - other_cut) };
		struct ibv_send_wr send = { .opcode = IBV_WR_SEND, .sg_list = out, .num_sge = 2 }, *bad_send;
		struct ibv_recv_wr receive = { .sg_list = in, .num_sge = 2 }, *bad_receive;

		b.memory[1 + len] = 0;
		CHECK(!ibv_post_recv(b.qp, &receive, &bad_receive) && !ibv_post_send(a.qp, &send, &bad_send));
		CHECK(next_wc(a.cq).status == IBV_WC_SUCCESS && (int)next_wc(b.cq).byte_len == len);
		CHECK(!memcmp(a.memory + from, b.memory + 1, len) && !b.memory[1 + len]);
	}
}

static void randomize(uint8_t *bytes, int len, unsigned int *seed)
{
	for (int i = 0, value = rand_r(seed), step = rand_r(seed) | 1; i < len; i++)
		bytes[i] = value + i * step + i / 256;
}

/*
 * Sends, writes and reads until a WR fails, and prints a line for every ten that have been
 * checked. The exit status is WRONG_DATA if a byte is not what it should be.
 */
static void check_traffic(void)
{
	static const int opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
	unsigned int seed = atoi(getenv("SEED") ?: "1");

	connect_qps(IBV_QPT_RC, NULL);
	for (int round = 1;; round++) {
		int len = rand_r(&seed) % (round % 4 ? 200 : SIZE / 2), at = rand_r(&seed) % (SIZE / 2);
		struct ibv_send_wr wr = {
			.opcode = opcodes[rand_r(&seed) % COUNT(opcodes)],
			.wr.rdma = { (uintptr_t)b.memory + at, b.mr->rkey },
		};
		int reads = wr.opcode == IBV_WR_RDMA_READ;
		uint8_t *from = (reads ? b.memory : a.memory) + at, *to = (reads ? a.memory : b.memory) + at;
		uint8_t beyond = to[len];

		randomize(from, len, &seed);
		CHECK(wr.opcode != IBV_WR_SEND || !post_recv(&b, sge_of(&b, at, len)));
		post_send(wr, sge_of(&a, at, len));
		CHECK(next_wc(a.cq).status == IBV_WC_SUCCESS);
		CHECK(wr.opcode != IBV_WR_SEND || next_wc(b.cq).status == IBV_WC_SUCCESS);
		if (memcmp(from, to, len) || to[len] != beyond)
			errx(WRONG_DATA, "wrong data after opcode %d with %d bytes", wr.opcode, len);
		if (round % 10 == 0)
			CHECK(puts("10") >= 0 && !fflush(stdout));
	}
}

/* The same for UC sends, which may be lost. The immediate data is the seed of a message's bytes. */
static void check_uc_traffic(void)
{
	static uint8_t wanted[SIZE];
	unsigned int seed = atoi(getenv("SEED") ?: "1"), arrived = 0;

	connect_qps(IBV_QPT_UC, NULL);
	CHECK(!post_recv(&b, sge_of(&b, 0, SIZE / 4)));
	for (int lost = 0; lost < 20; lost++) {
		/* One in three is too long for the receive. */
		int len = rand_r(&seed) % (3 * SIZE / 8);
		struct ibv_send_wr wr = { .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = seed };
		struct ibv_wc wc;

		randomize(a.memory, len, &seed);
		post_send(wr, sge_of(&a, 0, len));
		CHECK(next_wc(a.cq).status == IBV_WC_SUCCESS && !poll(NULL, 0, 200));
		if (!ibv_poll_cq(b.cq, 1, &wc))
			continue;
		CHECK(wc.status == IBV_WC_SUCCESS);
		randomize(wanted, wc.byte_len, &wc.imm_data);
		if (memcmp(wanted, b.memory, wc.byte_len))
			errx(WRONG_DATA, "wrong data in a UC send of %u bytes", wc.byte_len);
		CHECK(!post_recv(&b, sge_of(&b, 0, SIZE / 4)));
		lost = 0;
		if (++arrived % 10 == 0)
			CHECK(puts("10") >= 0 && !fflush(stdout));
	}
	errx(1, "no UC send arrives any more");
}

/* A message of SIZE bytes crosses whole, on a QP that has asked for 10240. Prints its path MTU's code. */
static void check_path_mtu(void)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	path_mtu = OPA_MTU_10240;
	connect_qps(IBV_QPT_RC, NULL);
	CHECK(!post_recv(&b, sge_of(&b, 0, SIZE)));
	post_send((struct ibv_send_wr){ .opcode = IBV_WR_SEND }, sge_of(&a, 0, SIZE));
	CHECK(next_wc(a.cq).status == IBV_WC_SUCCESS && next_wc(b.cq).byte_len == SIZE);
	CHECK(!memcmp(a.memory, b.memory, SIZE));
	CHECK(!ibv_query_qp(a.qp, &attr, IBV_QP_PATH_MTU, &init));
	printf("%d\n", attr.path_mtu);
}

/* On a VL whose MTU is 10240. */
static void check_large_datagram(void)
{
	struct ibv_ah_attr address = { .dlid = b.lid, .port_num = 1 };
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND };

	connect_qps(IBV_QPT_UD, NULL);
	wr.wr.ud = (typeof(wr.wr.ud)){ ibv_create_ah(a.pd, &address), b.qp->qp_num, QKEY };
	CHECK(!post_recv(&b, sge_of(&b, 0, SIZE)));
	post_send(wr, sge_of(&a, 0, 10240));
	CHECK(next_wc(a.cq).status == IBV_WC_SUCCESS && next_wc(b.cq).byte_len == GRH + 10240);
	CHECK(!memcmp(a.memory, b.memory + GRH, 10240));
	post_send(wr, sge_of(&a, 0, 10241));
	CHECK(next_wc(a.cq).status == IBV_WC_LOC_LEN_ERR);
}

/* Whether the allocation that was to fail has been reached. It will not fail later. */
static int has_failed(void)
{
	int file = open("/proc/self/fail-nth", O_RDONLY);
	char text[16] = "";

	CHECK(read(file, text, sizeof(text) - 1) > 0 && !close(file));
	fail_nth(0);
	return !atoi(text);
}

/* Fails each allocation of @make in turn, and undoes it with @undo where it works all the same. */
#define STARVE(make, undo) do { \
	int nth = 0, failed = 1; \
	while (failed) { \
		fail_nth(++nth); \
		typeof(make) made = make; \
		failed = has_failed(); \
		CHECK(made ? !(undo) : failed); \
	} \
	printf("%d allocations in %s\n", nth - 1, #make); \
} while (0)

static void check_allocations(void)
{
	struct ibv_srq *srq = ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){ .attr = { 2, 1 } });
	struct ibv_ah_attr address = { .dlid = b.lid, .port_num = 1 };
	struct ibv_qp_init_attr init = qp_init_attr(&a, IBV_QPT_RC, NULL);
	union ibv_gid group = { .raw = { 0xff, 0x12 } };

	STARVE(ibv_alloc_pd(a.context), ibv_dealloc_pd(made));
	STARVE(ibv_create_ah(a.pd, &address), ibv_destroy_ah(made));
	STARVE(ibv_create_cq(a.context, 200, NULL, NULL, 0), ibv_destroy_cq(made));
	STARVE(ibv_reg_mr(a.pd, a.memory, SIZE, ALL_ACCESS), ibv_dereg_mr(made));
	STARVE(ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){ .attr = { 200, 1 } }), ibv_destroy_srq(made));
	STARVE(ibv_create_qp(a.pd, &init), ibv_destroy_qp(made));
	STARVE(!ibv_resize_cq(a.cq, 100), 0);
	STARVE(!ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = 9 }, IBV_SRQ_MAX_WR), 0);
	create_qp(&a, IBV_QPT_UD, NULL);
	STARVE(!ibv_attach_mcast(a.qp, &group, 0xc123), ibv_detach_mcast(a.qp, &group, 0xc123));
	check_lists();
}

/* A datagram for a QPN that differs from a QP's in one of the low bits does not reach that QP. */
static void check_qpn(void)
{
	struct ibv_ah_attr address = { .dlid = b.lid, .port_num = 1 };
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND };

	connect_qps(IBV_QPT_UD, NULL);
	wr.wr.ud = (typeof(wr.wr.ud)){ ibv_create_ah(a.pd, &address), 0, QKEY };
	CHECK(!post_recv(&b, sge_of(&b, 0, SIZE)));
	for (int bit = 0; bit < 8; bit++) {
		wr.wr.ud.remote_qpn = b.qp->qp_num ^ 1 << bit;
		post_send(wr, sge_of(&a, 0, 1));
		CHECK(next_wc(a.cq).status == IBV_WC_SUCCESS);
	}
	wr.wr.ud.remote_qpn = b.qp->qp_num;
	post_send(wr, sge_of(&a, 0, 2));
	CHECK(next_wc(b.cq).byte_len == GRH + 2);
}

int main(int argc, char **argv)
{
	static const struct check checks[] = {
		{ "access", check_access }, { "allocations", check_allocations },
		{ "events", check_events }, { "inline", check_inline }, { "limits", check_limits },
		{ "lists", check_lists }, { "multicast", check_multicast }, { "overrun", check_overrun },
		{ "rings", check_rings }, { "sl", check_sl }, { "traffic", check_traffic },
		{ "uc_length", check_uc_length }, { "uc_traffic", check_uc_traffic },
		{ "large_datagram", check_large_datagram }, { "path_mtu", check_path_mtu },
		{ "qpn", check_qpn },
	};

	run_check(argc, argv, checks, COUNT(checks));
}
