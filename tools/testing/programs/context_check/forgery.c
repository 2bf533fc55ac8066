// SPDX-License-Identifier: MIT

/* Packets and requests that a process may not send. The SM must be silent, as every packet is counted. */

#include "context.h"

#define FORGED 0xbd
#define MANAGEMENT_PKEY 0xffff
#define OPCODE_UD_SEND_ONLY 0x64

static struct context *a, *b;

static long packets_sent(void)
{
	return read_number("/sys/class/infiniband/hfi1_0/ports/1/counters/port_xmit_packets");
}

static void set_lane(struct hfi1_pkt_header *header, int sc, int vl)
{
	header->pbc[0] = header->pbc[0] % (1 << PBC_VL_SHIFT) | vl << PBC_VL_SHIFT;
	header->lrh[0] = htobe16(sc << LRH_SC_SHIFT | LNH_BTH);
}

/* A switch's arm that names the case, and makes it. */
#define CASE(number, name, ...) case number: subject = name; __VA_ARGS__; return true

/* Makes the nth forgery of a header, if there are so many. */
static bool forge(struct hfi1_pkt_header *header, int nth)
{
	const uint32_t opcode = header->bth[0] & htobe32(0xffu << OPCODE_SHIFT);

	switch (nth) {
	CASE(0, "another port's SLID", header->lrh[3] = htobe16(b->lid));
	CASE(1, "the permissive SLID", header->lrh[3] = 0xffff);
	CASE(2, "the port's other P_Key", header->bth[0] = opcode | htobe32(MANAGEMENT_PKEY));
	CASE(3, "a P_Key that the port lacks", header->bth[0] = opcode | htobe32(PKEY + 1));
	CASE(4, "another job key", header->kdeth.jkey ^= 1);
	CASE(5, "another job key's top bit", header->kdeth.jkey ^= 0x8000);
	CASE(6, "an opcode of the verbs", header->bth[0] = htobe32(OPCODE_UD_SEND_ONLY << OPCODE_SHIFT | PKEY));
	CASE(7, "VL15", set_lane(header, 15, 15));
	CASE(8, "a VL that is not the SC's", set_lane(header, a->sc, a->vl ^ 1));
	CASE(9, "SC15 on a data VL", set_lane(header, 15, a->vl));
	CASE(10, "a QPN of the verbs", header->bth[1] = htobe32(1));
	CASE(11, "a GRH", header->lrh[0] |= htobe16(LNH_GRH));
	CASE(12, "a raw packet", header->lrh[0] &= ~htobe16(LNH_GRH));
	CASE(13, "a bypass packet", header->pbc[1] |= PBC_BYPASS);
	CASE(14, "the PBC's bad ICRC", header->pbc[1] |= PBC_TEST_BAD_ICRC);
	CASE(15, "the PBC's bad end", header->pbc[1] |= PBC_TEST_EBP);
	}
	return false;
}

/* Sends a packet that must halt its context, and leave nothing on the cable. */
static void expect_halt(const struct hfi1_pkt_header *header, struct context *bystander)
{
	const long before = packets_sent();

	send_pio(a, header, FORGED);
	AWAIT(is_halted(a) || packets_sent() != before);
	EXPECT(flush(bystander, b) == 0);
	EXPECT(!is_halted(bystander) && packets_sent() == before + 1);
	if (EXPECT(is_halted(a)))
		reset(a);
}

void check_pio_forgeries(void)
{
	struct context *bystander = open_context(0);
	struct hfi1_pkt_header header;

	a = open_context(0);
	b = open_context(1);
	for (int nth = 0; header = eager_header(a, b, 2 * BLOCK), forge(&header, nth); nth++) {
		expect_halt(&header, bystander);
		EXPECT(flush(a, b) == 0);
	}
}

static void expect_refusal(struct request *request, int error)
{
	const long before = packets_sent();

	FAILS_WITH(error, submit(a, request));
	if (request->info.comp_idx < a->info.sdma_ring_size)
		AWAIT(status_of(a, request) != QUEUED);
	EXPECT(flush(a, b) == 0);
	send_sdma(a, b);
	EXPECT(packets_sent() == before + 3);
	AWAIT(!pinned_bytes());
}

void check_pkeys(void)
{
	struct context *bystander = open_context(0);
	struct hfi1_pkt_header header;
	struct request request;

	/* The context's last user had a P_Key. */
	close_context(open_context(0));
	a = open_without_pkey(0, 0, 0);
	b = open_context(1);
	FAILS_WITH(EINVAL, set_pkey(a, MANAGEMENT_PKEY));
	FAILS_WITH(EINVAL, set_pkey(a, MANAGEMENT_PKEY & 0x7fff));
	FAILS_WITH(ENOENT, set_pkey(a, PKEY + 1));
	/* That is what the table's empty entries hold. */
	EXPECT(set_pkey(a, 0) == -1);

	subject = "before SET_PKEY";
	prepare(&request, a, b, new_pages(PAGE, FORGED), PAGE);
	FAILS_WITH(EINVAL, submit(a, &request));
	header = eager_header(a, b, BLOCK);
	expect_halt(&header, bystander);
	header.bth[0] ^= htobe32(PKEY);
	expect_halt(&header, bystander);

	subject = "after SET_PKEY";
	CHECK(!set_pkey(a, PKEY));
	EXPECT(flush(a, b) == 0);
	send_sdma(a, b);
}

void check_sdma_forgeries(void)
{
	uint8_t *data = new_pages(PAGE, FORGED);
	struct request request;

	a = open_context(0);
	b = open_context(1);
	for (int nth = 0; prepare(&request, a, b, data, PAGE), forge(&request.header, nth); nth++)
		expect_refusal(&request, EINVAL);
}

static void set_vector_count(struct request *request, int count)
{
	request->info.ctrl = request->info.ctrl % (1 << HFI1_SDMA_REQ_IOVCNT_SHIFT) | count << HFI1_SDMA_REQ_IOVCNT_SHIFT;
}

static void cut_into(struct request *request, int parts)
{
	const struct iovec data = request->vectors[1];

	for (int part = 0; part < parts; part++)
		request->vectors[1 + part] = (struct iovec){ data.iov_base + part * BLOCK, BLOCK };
	request->vectors[parts].iov_len = data.iov_len - (parts - 1) * BLOCK;
	set_vector_count(request, request->count = 1 + parts);
}

/* Makes the request an expected one, whose header names the TID of one page at @index. */
static void add_tid_list(struct request *request, int index, const void *list, size_t size)
{
	request->info.ctrl &= ~(HFI1_SDMA_REQ_OPCODE_MASK << HFI1_SDMA_REQ_OPCODE_SHIFT);
	aim_at_tid(&request->header, index << TID_INDEX_SHIFT | 1 << TID_CTRL_SHIFT);
	if (list) {
		request->vectors[2] = (struct iovec){ (void *)list, size };
		set_vector_count(request, request->count = 3);
	}
}

static void set_fragment(struct request *request, size_t size)
{
	request->header = eager_header(a, b, size);
	request->header.pbc[1] = 0;
	request->info.fragsize = size;
	request->info.npkts = (request->vectors[1].iov_len + size - 1) / size;
}

/* Makes the nth mistake in a request for 4 pages, if there are so many. */
static bool malform(struct request *request, int nth)
{
	static const uint32_t one_page = 1 << TID_CTRL_SHIFT | 1, four_pages = 1 << TID_CTRL_SHIFT | 4;

	switch (nth) {
	CASE(0, "no packets", request->info.npkts = 0);
	CASE(1, "more packets than data", request->info.npkts++);
	CASE(2, "more data than packets", request->info.npkts--);
	CASE(3, "no fragment size", request->info.fragsize = 0);
	CASE(4, "a fragment that is not whole blocks", set_fragment(request, FRAGMENT - 4));
	CASE(5, "a fragment above any MTU", set_fragment(request, 3 * PAGE));
	CASE(6, "a first packet above the fragment size", request->header = eager_header(a, b, FRAGMENT + BLOCK));
	CASE(7, "a packet shorter than its header", request->header.lrh[2] = htobe16(5));
	CASE(8, "a packet longer than the data", request->vectors[1].iov_len = BLOCK, request->info.npkts = 1);
	CASE(9, "a count of no vectors", set_vector_count(request, 0));
	CASE(10, "fewer vectors than their count", set_vector_count(request, 3));
	CASE(11, "nine vectors of data", cut_into(request, 9));
	CASE(12, "an empty vector", request->vectors[1].iov_len = 0);
	CASE(13, "a short header", request->vectors[0].iov_len--);
	CASE(14, "a completion index past the ring", request->info.comp_idx = a->info.sdma_ring_size);
	CASE(15, "no TID list", add_tid_list(request, 0, NULL, 0));
	CASE(16, "a TID list of less than a word", add_tid_list(request, 0, &four_pages, 3));
	CASE(17, "a TID that is not the header's", add_tid_list(request, 1, &four_pages, 4));
	CASE(18, "TIDs too short for the data", add_tid_list(request, 0, &one_page, 4));
	}
	return false;
}

/* The same for its addresses. @hole is not accessible, and the pages before it are. */
static bool misaddress(struct request *request, int nth, uint8_t *hole)
{
	switch (nth) {
	CASE(0, "a header in a hole", request->vectors[0].iov_base = hole);
	CASE(1, "data in a hole", request->vectors[1].iov_base = hole);
	CASE(2, "data that ends in a hole", request->vectors[1].iov_base = hole - 3 * PAGE);
	CASE(3, "data in the kernel", request->vectors[1].iov_base = (void *)(-1l << 47));
	CASE(4, "data in the chip", request->vectors[1].iov_base = a->maps[PIO].at);
	CASE(5, "a TID list in a hole", add_tid_list(request, 0, hole, 4));
	}
	return false;
}

void check_sdma_requests(void)
{
	uint8_t *data = new_pages(8 * PAGE, FORGED), *hole = data + 4 * PAGE;
	struct request request;

	CHECK(!mprotect(hole, 4 * PAGE, PROT_NONE));
	a = open_context(0);
	b = open_context(1);
	for (int nth = 0; prepare(&request, a, b, data, 4 * PAGE), malform(&request, nth); nth++)
		expect_refusal(&request, EINVAL);
	for (int nth = 0; prepare(&request, a, b, data, 4 * PAGE), misaddress(&request, nth, hole); nth++)
		expect_refusal(&request, EFAULT);

	subject = "eight vectors of data, which are allowed";
	prepare(&request, a, b, data, 4 * PAGE);
	cut_into(&request, 8);
	CHECK(submit(a, &request) == 1);
	AWAIT(status_of(a, &request) == COMPLETE);
	for (int packet = 0; packet < request.info.npkts; packet++)
		EXPECT(receive(b, FRAGMENT, FORGED));
}
