// SPDX-License-Identifier: MIT

/* A process that does its worst to hold others up, and the traffic of another context beside it. */

#include "context.h"

#define FLOOD (32 * FRAGMENT)
#define QPN_CONTEXTS 256

void check_exchange(void)
{
	struct context *a = open_context(0), *b = open_context(1);

	for (int round = 0; round < 10; round++) {
		EXPECT(flush(a, b) == 0 && flush(b, a) == 0);
		send_sdma(a, b);
		send_sdma(b, a);
	}
}

static void scribble(struct context *context)
{
	for (int at = 0; at < PAGE / 8; at++)
		word(context, REGISTERS)[at] = (uint64_t)mrand48() << 32 ^ mrand48();
}

/* Sends an eager and an expected packet to each context number, and so to those of the kernel too. */
static void spray(struct context *from, struct context *to)
{
	struct context target = *to;

	for (target.info.ctxt = 0; target.info.ctxt < QPN_CONTEXTS; target.info.ctxt++) {
		struct hfi1_pkt_header header = eager_header(from, &target, BLOCK);

		send_pio(from, &header, 0);
		aim_at_tid(&header, 1 << TID_CTRL_SHIFT);
		send_pio(from, &header, 0);
	}
}

/* Keeps the completion ring full. */
static void flood(struct context *from, struct context *to, uint8_t *data)
{
	struct request request;

	prepare(&request, from, to, data, FLOOD);
	AWAIT(status_of(from, &request) != QUEUED);
	CHECK(submit(from, &request) == 1 || errno == ENOMEM);
}

/* Runs until it is killed. It prints a line once it has sent more than a receive queue holds. */
void misbehave(void)
{
	uint8_t *data = new_pages(FLOOD, 0);
	struct hfi1_pkt_header header;

	become(USER);
	struct context *flooder = open_context(0), *unfinished = open_context(0);
	struct context *deaf = open_context(1), *scribbler = open_context(1);
	const int enough = deaf->info.rcvhdrq_cnt / (FLOOD / FRAGMENT) + flooder->info.sdma_ring_size;

	header = eager_header(unfinished, deaf, FRAGMENT);
	write_block(unfinished, SOP, &header);
	write_block(unfinished, PIO, data);
	word(unfinished, PIO)[unfinished->blocks * BLOCK / 8] = 0;
	spray(flooder, deaf);
	for (int round = 0;; round++) {
		flood(flooder, deaf, data);
		if (round % 16 == 0) {
			scribble(scribbler);
			scribble(unfinished);
			flood(flooder, scribbler, data);
		}
		if (round == enough) {
			printf("context %d of hfi1_1 is full\n", deaf->info.ctxt);
			fflush(stdout);
		}
	}
}

/* No QP is there to notice that the engine makes no progress. */
void check_stuck_engine(void)
{
	struct context *a = open_context(0), *b = open_context(1);
	struct request request;

	labctl(STUCK_SDMA);
	prepare(&request, a, b, new_pages(FLOOD, 0), FLOOD);
	CHECK(submit(a, &request) == 1);
	AWAIT(status_of(a, &request) != QUEUED);
	EXPECT(!pinned_bytes());
	labctl("fault hfi1_0 none");
	flush(a, b);
	send_sdma(a, b);
}
