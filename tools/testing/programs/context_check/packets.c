// SPDX-License-Identifier: MIT

/* Sending and receiving KDETH packets, in the forms that libpsm2 gives them. */

#include "context.h"

#define OPCODE_EAGER 0xc3
#define KDETH_VERSION (1 << 30)
#define KDETH_TID_SHIFT 16
#define KDETH_TID_CTRL_SHIFT 26
#define FLOW_VALID (1ull << 32)
#define FLOW_KEEP_AFTER_SEQUENCE_ERROR (1ull << 34)
#define RHF_HAS_EAGER_DATA (1 << 15)
#define RHF_SEQUENCES 13
#define PBC_LENGTH 0xfff
#define PBC_BYTES 8
#define ICRC_BYTES 4

/* Of a packet with @size bytes of payload. */
struct hfi1_pkt_header eager_header(struct context *from, struct context *to, size_t size)
{
	const size_t length = sizeof(struct hfi1_pkt_header) + size;

	return (struct hfi1_pkt_header){
		.pbc = { from->vl << PBC_VL_SHIFT | length / 4, PBC_CREDIT_RETURN },
		.lrh = { htobe16(from->sc << LRH_SC_SHIFT | LNH_BTH), htobe16(to->lid),
			 htobe16((length - PBC_BYTES + ICRC_BYTES) / 4), htobe16(from->lid) },
		.bth = { htobe32((uint32_t)OPCODE_EAGER << OPCODE_SHIFT | PKEY),
			 htobe32(to->base.bthqp << QPN_PREFIX_SHIFT | to->info.ctxt) },
		.kdeth = { .ver_tid_offset = KDETH_VERSION, .jkey = from->base.jkey },
	};
}

void aim_at_tid(struct hfi1_pkt_header *header, uint32_t tid)
{
	header->kdeth.ver_tid_offset |= (tid >> TID_INDEX_SHIFT) << KDETH_TID_SHIFT |
					(tid >> TID_CTRL_SHIFT & 3) << KDETH_TID_CTRL_SHIFT;
}

void write_block(struct context *context, enum area window, const void *data)
{
	volatile uint64_t *to = word(context, window) + context->blocks++ % context->info.credits * BLOCK / 8;
	uint64_t words[BLOCK / 8];

	memcpy(words, data, BLOCK);
	for (int i = 0; i < BLOCK / 8; i++)
		to[i] = words[i];
	__sync_synchronize();
}

static int blocks_in_use(struct context *context)
{
	return (context->blocks - *word(context, CREDITS)) & CREDIT_COUNTER;
}

/* The payload is @byte throughout. */
void send_pio(struct context *from, const struct hfi1_pkt_header *header, int byte)
{
	const int blocks = ((header->pbc[0] & PBC_LENGTH) * 4 + BLOCK - 1) / BLOCK;
	uint8_t payload[BLOCK];

	memset(payload, byte, BLOCK);
	AWAIT(blocks_in_use(from) + blocks <= from->info.credits);
	write_block(from, SOP, header);
	for (int block = 1; block < blocks; block++)
		write_block(from, PIO, payload);
}

/* Waits until all that was sent by PIO has left. */
void await_credits(struct context *context)
{
	AWAIT(!blocks_in_use(context));
}

/* Has flow 0 take a packet with the PSN 0, and others after it. */
void open_flow(struct context *context)
{
	volatile uint64_t *flow = word(context, REGISTERS) + ur_rcvtidflowtable;

	*flow = FLOW_VALID | FLOW_KEEP_AFTER_SEQUENCE_ERROR;
	CHECK(*flow & FLOW_VALID);
}

/* Sends a block to the start of a TID, as the first packet of flow 0. It has arrived on return. */
void send_expected(struct context *from, struct context *to, uint32_t tid, int byte)
{
	struct hfi1_pkt_header header = eager_header(from, to, BLOCK);

	open_flow(to);
	aim_at_tid(&header, tid);
	send_pio(from, &header, byte);
	flush(from, to);
}

/* Makes a request for eager packets, with the next completion index. */
void prepare(struct request *request, struct context *from, struct context *to, void *data, size_t size)
{
	*request = (struct request){
		.info = {
			.ctrl = EAGER << HFI1_SDMA_REQ_OPCODE_SHIFT | 2 << HFI1_SDMA_REQ_IOVCNT_SHIFT | 1,
			.npkts = (size + FRAGMENT - 1) / FRAGMENT,
			.fragsize = FRAGMENT,
			.comp_idx = from->requests++ % from->info.sdma_ring_size,
		},
		.header = eager_header(from, to, size < FRAGMENT ? size : FRAGMENT),
		.vectors = { { request, sizeof(request->info) + sizeof(request->header) }, { data, size } },
		.count = 2,
	};
	request->header.pbc[1] = 0;
}

/* Returns the number of requests taken, or -1. */
int submit(struct context *from, struct request *request)
{
	return writev(from->fd, request->vectors, request->count);
}

uint32_t status_of(struct context *from, struct request *request)
{
	volatile struct hfi1_sdma_comp_entry *ring = (void *)from->maps[COMPLETIONS].at;

	return ring[request->info.comp_idx].status;
}

static uint64_t next_rhf(struct context *context)
{
	const size_t entry = context->entries % context->info.rcvhdrq_cnt;

	return word(context, RCVHDRQ)[(entry + 1) * context->info.rcvhdrq_entsize / 8 - 1];
}

/* Waits for the next entry of the rcvhdrq. Returns whether its eager payload is @size times @byte. */
bool receive(struct context *context, size_t size, int byte)
{
	const struct hfi1_ctxt_info *info = &context->info;
	uint64_t rhf;

	AWAIT(((rhf = next_rhf(context)) >> 28 & 0xf) == context->entries % RHF_SEQUENCES + 1);
	context->entries++;
	word(context, REGISTERS)[ur_rcvhdrhead] = context->entries % info->rcvhdrq_cnt * info->rcvhdrq_entsize / 4;

	const size_t buffer = rhf >> 16 & 0x7ff, offset = (rhf >> 32 & 0xfff) * BLOCK;

	return rhf & RHF_HAS_EAGER_DATA &&
	       is_all(context->maps[EAGER_BUFFERS].at + buffer * info->rcvegr_size + offset, size, byte);
}

/* Sends two packets from read-only memory, and checks that they are the next to arrive. */
void send_sdma(struct context *from, struct context *to)
{
	const int byte = from->requests % 100 + 1;
	uint8_t *data = new_pages(2 * FRAGMENT, byte);
	struct request request;

	CHECK(!mprotect(data, 2 * FRAGMENT, PROT_READ));
	prepare(&request, from, to, data, 2 * FRAGMENT);
	CHECK(submit(from, &request) == 1);
	AWAIT(status_of(from, &request) != QUEUED);
	CHECK(status_of(from, &request) == COMPLETE);
	EXPECT(receive(to, FRAGMENT, byte) && receive(to, FRAGMENT, byte));
	CHECK(!munmap(data, 2 * FRAGMENT));
}

/* Sends a marker by PIO, and waits for it. Returns the number of entries that came before it. */
int flush(struct context *from, struct context *to)
{
	const struct hfi1_pkt_header header = eager_header(from, to, BLOCK);
	const int marker = 0xee;
	int others = 0;

	send_pio(from, &header, marker);
	while (!receive(to, BLOCK, marker))
		others++;
	return others;
}
