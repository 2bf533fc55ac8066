// SPDX-License-Identifier: MIT

/* verbs_cost MEASURE: the loads of the benchmarks that no stock program has, on hfi1_0 and hfi1_1. */

#include "verbs_pair.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <x86intrin.h>

#define TRACED 8

static const struct kind {
	const char *name;
	int opcode, len;
} kinds[] = {
	{ "send_2", IBV_WR_SEND, 2 }, { "write_64", IBV_WR_RDMA_WRITE, 64 },
	{ "write_64k", IBV_WR_RDMA_WRITE, SIZE }, { "read_64k", IBV_WR_RDMA_READ, SIZE },
};

/*
 * Posts a WR, polls for its completion, and returns the TSC ticks that went on anything but polling
 * an empty CQ. In a guest of one CPU under `--accel icount`, those are the instructions that both
 * ends have run for the WR, however long the emulator took.
 */
static uint64_t cost_of(const struct kind *kind)
{
	struct ibv_send_wr wr = { .opcode = kind->opcode, .wr.rdma = { (uintptr_t)b.memory, b.mr->rkey } };
	uint64_t start, last, empty_poll = UINT64_MAX, polls = 0;
	struct ibv_wc wc;

	CHECK(wr.opcode != IBV_WR_SEND || !post_recv(&b, sge_of(&b, 0, SIZE)));
	start = last = __rdtsc();
	for (post_send(wr, sge_of(&a, 0, kind->len)); !ibv_poll_cq(a.cq, 1, &wc); polls++) {
		uint64_t now = __rdtsc(), gap = now - last;

		empty_poll = gap < empty_poll ? gap : empty_poll;
		last = now;
	}
	last = __rdtsc();
	CHECK(wc.status == IBV_WC_SUCCESS);
	CHECK(wr.opcode != IBV_WR_SEND || next_wc(b.cq).status == IBV_WC_SUCCESS);
	return last - start - (polls > 1 ? (polls - 1) * empty_poll : 0);
}

static int by_value(const void *one, const void *other)
{
	uint64_t x = *(const uint64_t *)one, y = *(const uint64_t *)other;

	return (x > y) - (x < y);
}

/* Prints the cost of each kind of WR. The median leaves out those that met a timer tick. */
static void measure_instructions(void)
{
	uint64_t costs[201];

	path_mtu = IBV_MTU_4096;
	connect_qps(IBV_QPT_RC, NULL);
	for (const struct kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
		for (size_t i = 0; i < COUNT(costs); i++)
			costs[i] = cost_of(kind);
		qsort(costs, COUNT(costs), sizeof(*costs), by_value);
		printf("%s %lu\n", kind->name, costs[COUNT(costs) / 2]);
	}
}

/* A TCP socket that is bound to an IPoIB interface, and so cannot take the loopback interface. */
static int tcp_socket(const char *interface, struct sockaddr_in *address)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), room = 16 * SIZE;
	socklen_t len = sizeof(*address);

	CHECK(!setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, strlen(interface)));
	CHECK(!setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room)));
	CHECK(!bind(fd, (void *)address, len) && !getsockname(fd, (void *)address, &len));
	return fd;
}

static void connect_tcp(int ends[2])
{
	struct sockaddr_in near = { AF_INET, 0, { inet_addr("10.1.0.1") } };
	struct sockaddr_in far = { AF_INET, 0, { inet_addr("10.1.0.2") } };
	int listener = tcp_socket("ib1", &far);

	ends[0] = tcp_socket("ib0", &near);
	CHECK(!listen(listener, 1) && !connect(ends[0], (void *)&far, sizeof(far)));
	CHECK((ends[1] = accept(listener, NULL, NULL)) >= 0);
}

static void cross_by_tcp(int ends[2])
{
	CHECK(send(ends[0], a.memory, SIZE, 0) == SIZE && recv(ends[1], b.memory, SIZE, MSG_WAITALL) == SIZE);
}

/* Prints the number of messages of each kind and their names, and waits for a line. */
static void hand_over(void)
{
	printf("%d", TRACED);
	for (size_t i = 0; i < COUNT(kinds); i++)
		printf(" %s", kinds[i].name);
	CHECK(puts(" tcp_64k") >= 0 && !fflush(stdout) && getchar() == '\n');
}

/*
 * The load for a trace of the kernel's instructions, in which each message ends at a getppid(). Each
 * kind of WR has a QP of its own, as both drivers choose between PIO and SDMA by a QP's earlier packets.
 */
static void run_for_trace(void)
{
	struct ibv_qp *qps[COUNT(kinds)][2];
	int tcp[2];

	connect_tcp(tcp);
	for (int warm_up = 0; warm_up < 4 * TRACED; warm_up++)
		cross_by_tcp(tcp);
	path_mtu = OPA_MTU_10240;
	for (size_t i = 0; i < COUNT(kinds); i++) {
		connect_qps(IBV_QPT_RC, NULL);
		qps[i][0] = a.qp, qps[i][1] = b.qp;
		for (int warm_up = 0; warm_up < 4 * TRACED; warm_up++)
			cost_of(&kinds[i]);
	}
	hand_over();
	getppid();
	for (size_t i = 0; i < COUNT(kinds) * TRACED; i++) {
		a.qp = qps[i / TRACED][0], b.qp = qps[i / TRACED][1];
		cost_of(&kinds[i / TRACED]);
		getppid();
	}
	for (int i = 0; i < TRACED; i++) {
		cross_by_tcp(tcp);
		getppid();
	}
	hand_over();
}

static long free_memory(void)
{
	struct sysinfo info;

	CHECK(!sysinfo(&info));
	return info.freeram * info.mem_unit;
}

/* Prints the bytes of the whole machine's memory that each of 10,000 RC QPs in RTS takes. */
static void measure_memory(void)
{
	const int pairs = 5000;
	long before = free_memory();

	for (int i = 0; i < pairs; i++)
		connect_qps(IBV_QPT_RC, NULL);
	printf("%ld\n", (before - free_memory()) / (2 * pairs));
}

int main(int argc, char **argv)
{
	static const struct check measures[] = {
		{ "instructions", measure_instructions }, { "memory", measure_memory }, { "trace", run_for_trace },
	};

	run_check(argc, argv, measures, COUNT(measures));
}
