/* SPDX-License-Identifier: MIT */

/* The two ends of a test of the verbs: a on hfi1_0, and b on hfi1_1. */

#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define SIZE 65536
#define GRH sizeof(struct ibv_grh)
#define QKEY 0x1234
#define PATIENCE atoi(getenv("PATIENCE") ?: "30")
#define WRONG_DATA 3
#define OPA_MTU_10240 (IBV_MTU_4096 + 2)
#define ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
		    IBV_ACCESS_REMOTE_ATOMIC)

static struct end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	uint16_t lid;
	_Alignas(8) uint8_t memory[SIZE];
} a, b;

/* Of the QPs that are made from now on. */
static struct ibv_qp_cap qp_cap = { 16, 16, 2, 2 };
static enum ibv_mtu path_mtu = IBV_MTU_1024;
static int ack_timeout = 17;

static inline void fill(struct end *end)
{
	for (int i = 0; i < SIZE; i++)
		end->memory[i] = i % 251 + end->lid;
}

static inline int is_untouched(struct end *end)
{
	for (int i = 0; i < SIZE; i++)
		if (end->memory[i] != (uint8_t)(i % 251 + end->lid))
			return 0;
	return 1;
}

static inline void open_end(struct end *end, const char *name)
{
	struct ibv_device **device = ibv_get_device_list(NULL);
	struct ibv_port_attr port;

	while (device && *device && strcmp(ibv_get_device_name(*device), name))
		device++;
	CHECK(device && *device && (end->context = ibv_open_device(*device)));
	CHECK(!ibv_query_port(end->context, 1, &port));
	CHECK(end->pd = ibv_alloc_pd(end->context));
	CHECK(end->cq = ibv_create_cq(end->context, 64, NULL, NULL, 0));
	CHECK(end->mr = ibv_reg_mr(end->pd, end->memory, SIZE, ALL_ACCESS));
	end->lid = port.lid;
	fill(end);
}

static inline struct ibv_qp_init_attr qp_init_attr(struct end *end, enum ibv_qp_type type, struct ibv_srq *srq)
{
	return (struct ibv_qp_init_attr){
		.send_cq = end->cq, .recv_cq = end->cq, .srq = srq, .qp_type = type,
		.cap = qp_cap, .sq_sig_all = 1,
	};
}

static inline void create_qp(struct end *end, enum ibv_qp_type type, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr init = qp_init_attr(end, type, srq);

	CHECK(end->qp = ibv_create_qp(end->pd, &init));
}

static inline void move_to_rts(struct end *end, struct end *peer)
{
	static const int ud_masks[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN };
	static const int rc_masks[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC,
	};
	static const int uc_masks[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN, IBV_QP_SQ_PSN,
	};
	enum ibv_qp_type type = end->qp->qp_type;
	const int *masks = type == IBV_QPT_UD ? ud_masks : type == IBV_QPT_UC ? uc_masks : rc_masks;
	struct ibv_qp_attr attr = {
		.port_num = 1, .qkey = QKEY, .qp_access_flags = ALL_ACCESS, .path_mtu = path_mtu,
		.ah_attr = { .dlid = peer->lid, .port_num = 1 }, .dest_qp_num = peer->qp->qp_num,
		.max_rd_atomic = 1, .max_dest_rd_atomic = 1, .min_rnr_timer = 1, .timeout = ack_timeout,
		.retry_cnt = 7,
	};

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		CHECK(!ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | *masks++));
}

static inline void connect_qps(enum ibv_qp_type type, struct ibv_srq *srq_of_b)
{
	create_qp(&a, type, NULL);
	create_qp(&b, type, srq_of_b);
	move_to_rts(&a, &b);
	move_to_rts(&b, &a);
}

static inline struct ibv_sge sge_of(struct end *end, int offset, int len)
{
	return (struct ibv_sge){ (uintptr_t)end->memory + offset, len, end->mr->lkey };
}

static inline void post_send(struct ibv_send_wr wr, struct ibv_sge sge)
{
	struct ibv_send_wr *bad;

	wr.sg_list = &sge;
	wr.num_sge = 1;
	CHECK(!ibv_post_send(a.qp, &wr, &bad));
}

static inline int post_recv(struct end *end, struct ibv_sge sge)
{
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	return end->qp->srq ? ibv_post_srq_recv(end->qp->srq, &wr, &bad) :
			      ibv_post_recv(end->qp, &wr, &bad);
}

static inline struct ibv_wc next_wc(struct ibv_cq *cq)
{
	time_t deadline = time(NULL) + PATIENCE;
	struct ibv_wc wc;

	while (!ibv_poll_cq(cq, 1, &wc))
		CHECK(time(NULL) < deadline && !poll(NULL, 0, 1));
	return wc;
}

static inline enum ibv_event_type next_async_event(struct end *end)
{
	struct pollfd ready = { end->context->async_fd, POLLIN, 0 };
	struct ibv_async_event event;

	CHECK(poll(&ready, 1, PATIENCE * 1000) == 1 && !ibv_get_async_event(end->context, &event));
	ibv_ack_async_event(&event);
	return event.event_type;
}

static inline enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK(!ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

/* The expression makes exactly @limit objects, of which @used exist already. */
#define RUNS_OUT(make, limit, used) do { \
	int made = used; \
	while (made <= (limit) && (make)) \
		made++; \
	CHECK(made == (limit) && errno == ENOMEM); \
} while (0)

struct check {
	const char *name;
	void (*run)(void);
};

/* Opens both ends, and runs the check that the command line names. */
static inline void run_check(int argc, char **argv, const struct check *checks, size_t count)
{
	for (size_t i = 0; argc == 2 && i < count; i++) {
		if (strcmp(argv[1], checks[i].name))
			continue;
		open_end(&a, "hfi1_0");
		open_end(&b, "hfi1_1");
		checks[i].run();
		exit(0);
	}
	fprintf(stderr, "usage: %s", argv[0]);
	for (size_t i = 0; i < count; i++)
		fprintf(stderr, "%c%s", i ? '|' : ' ', checks[i].name);
	fputc('\n', stderr);
	exit(2);
}
