// SPDX-License-Identifier: MIT

/* What a process can see and change: its own pages, and those of no other. */

#include "context.h"

#define FLOWS 32
#define TID_INDEXES 1024
#define OLD 0x11
#define NEW 0x22

static bool is_refused(int fd, uint64_t token, size_t size, int prot)
{
	void *at = map_at(fd, token, size, prot);

	CHECK(!at || !munmap(at, size));
	return !at;
}

static bool has_token(struct context *context, uint64_t token)
{
	for (struct mapping *map = context->maps; map < context->maps + AREAS; map++)
		if (map->size && map->token / PAGE == token / PAGE)
			return true;
	return false;
}

void check_mappings(void)
{
	struct context *own = open_context(0), *other = open_shared(0, 2, 1);
	const int unassigned = open_unit(0), fd = own->fd;

	for (enum area area = 0; area < AREAS; area++) {
		const struct mapping *map = &own->maps[area], *others = &other->maps[area];

		subject = map->name;
		EXPECT(is_refused(unassigned, others->token, others->size, map->prot));
		EXPECT(has_token(own, others->token) || is_refused(fd, others->token, others->size, map->prot));
		if (area >= SHARED_REGISTERS) {
			EXPECT(is_refused(fd, map->token, others->size, map->prot));
			continue;
		}
		EXPECT(is_refused(fd, map->token, map->size + PAGE, map->prot));
		EXPECT(map->size == PAGE || is_refused(fd, map->token, map->size - PAGE, map->prot));
		EXPECT(has_token(own, map->token + PAGE) || is_refused(fd, map->token + PAGE, map->size, map->prot));
		EXPECT(mmap(NULL, map->size, map->prot, MAP_PRIVATE, fd, map->token & -PAGE) == MAP_FAILED);
		if (area < SOP) {
			EXPECT(is_refused(fd, map->token, map->size, PROT_READ | PROT_WRITE));
			FAILS_WITH(EACCES, mprotect(map->at, map->size, PROT_READ | PROT_WRITE));
		}
		EXPECT(mremap(map->at, map->size, map->size + PAGE, MREMAP_MAYMOVE) == MAP_FAILED);
	}
	subject = "the tail page, which needs DMA_RTAIL";
	EXPECT(is_refused(fd, own->base.rcvhdrtail_base, PAGE, PROT_READ));
	subject = "a made-up offset";
	for (int bit = 12; bit < 63; bit++) {
		const uint64_t token = own->maps[REGISTERS].token ^ 1ull << bit;

		EXPECT(has_token(own, token) || is_refused(fd, token, PAGE, PROT_READ));
	}
}

/* Leaves a trace in each page that the chip or the driver writes, and in those that the process does. */
static void use(struct context *one, struct context *another)
{
	struct context *ends[] = { one, another };

	for (int end = 0; end < 2; end++) {
		flush(ends[end], ends[!end]);
		send_sdma(ends[end], ends[!end]);
		await_credits(ends[end]);
		for (int flow = 0; flow < FLOWS; flow++)
			word(ends[end], REGISTERS)[ur_rcvtidflowtable + flow] = OLD;
		for (struct mapping *map = ends[end]->maps + SHARED_REGISTERS; map < ends[end]->maps + AREAS; map++)
			for (size_t at = 0; at < map->size; at += 64 * PAGE)
				map->at[at] = OLD;
	}
}

static void expect_fresh(struct context *context)
{
	for (enum area area = 0; area < AREAS; area++) {
		const struct mapping *map = &context->maps[area];
		const size_t start = map->token % PAGE;
		/* The chip may have said why it has returned no credits. */
		const size_t used = area == STATUS ? sizeof(struct hfi1_status) : area == CREDITS ? sizeof(uint64_t) : 0;

		subject = map->name;
		if (map->size && (area < SOP || area > REGISTERS))
			EXPECT(is_all(map->at, start, 0) && is_all(map->at + start + used, map->size - start - used, 0));
	}
	subject = "the credit word and the registers";
	EXPECT(!(*word(context, CREDITS) & (CREDIT_COUNTER | CREDIT_HALTED)));
	for (enum hfi1_ureg reg = 0; reg < ur_maxreg; reg++)
		EXPECT(!word(context, REGISTERS)[reg]);
	for (int flow = 0; flow < FLOWS; flow++)
		if (!EXPECT(!word(context, REGISTERS)[ur_rcvtidflowtable + flow]))
			break;
}

void check_own_pages(void)
{
	struct context *idle[] = { open_shared(0, 2, 1), open_shared(1, 2, 1) };

	use(open_shared(0, 2, 2), open_shared(1, 2, 2));
	expect_fresh(idle[0]);
	expect_fresh(idle[1]);
}

void check_fresh_pages(void)
{
	const int count = read_number("/sys/class/infiniband/hfi1_0/nctxts");
	struct context *near[MAX_CONTEXTS], *far = open_context(1);

	/* The driver may hand the contexts out in any order, so all of them are used. */
	CHECK(count <= MAX_CONTEXTS);
	for (int i = 0; i < count; i++)
		use(near[i] = open_shared(0, i ? 0 : 2, 1), far);
	for (int i = 0; i < count; i++)
		close_context(near[i]);
	become(USER);
	for (int i = 0; i < count; i++)
		expect_fresh(open_shared(0, i ? 0 : 2, 1));
}

void check_job_keys(void)
{
	const uid_t strangers[] = { 0, 1, USER + 1 };
	uint8_t *page = new_pages(PAGE, OLD);
	struct context *a, *b;
	uint32_t tid;

	become(USER);
	a = open_context(0);
	b = open_context(1);
	CHECK(tid_update(b, page, PAGE, &tid) == 1);
	open_flow(b);
	for (int i = 0; i < COUNT(strangers); i++) {
		become(strangers[i]);
		struct context *stranger = open_context(0);
		struct hfi1_pkt_header header = eager_header(stranger, b, BLOCK);

		EXPECT(stranger->base.jkey != a->base.jkey);
		send_pio(stranger, &header, NEW);
		aim_at_tid(&header, tid);
		send_pio(stranger, &header, NEW);
		await_credits(stranger);
		EXPECT(flush(a, b) == 0 && !is_halted(stranger));
		EXPECT(is_all(page, PAGE, OLD));
		close_context(stranger);
	}
}

static void expect_apart(struct context *first, uid_t uid, int job, const char *who)
{
	struct context *other;

	subject = who;
	become(uid);
	other = open_shared(0, 2, job);
	EXPECT(other->info.ctxt != first->info.ctxt && !*word(other, SHARED_REGISTERS));
	close_context(other);
}

void check_sharing(void)
{
	struct context *first, *second;

	become(USER);
	first = open_shared(0, 2, 1);
	*word(first, SHARED_REGISTERS) = OLD;
	expect_apart(first, USER, 2, "another UUID");
	expect_apart(first, USER + 1, 1, "another uid");
	expect_apart(first, USER + (1 << 16), 1, "a uid that differs only above a job key's 16 bits");

	subject = "the same uid and UUID";
	become(USER);
	second = open_shared(0, 2, 1);
	EXPECT(second->info.ctxt == first->info.ctxt && second->info.subctxt != first->info.subctxt);
	EXPECT(*word(second, SHARED_REGISTERS) == OLD);
	FAILS_WITH(EBUSY, assign(open_unit(0), 2, 1));
	FAILS_WITH(EINVAL, assign(open_unit(0), HFI1_MAX_SHARED_CTXTS + 1, 1));
}

/* Aims a packet at every TID of a context that has none. */
static void try_every_tid(struct context *from, struct context *to)
{
	open_flow(to);
	for (uint32_t index = 0; index < TID_INDEXES; index++) {
		for (uint32_t ctrl = 1; ctrl <= 2; ctrl++) {
			struct hfi1_pkt_header header = eager_header(from, to, BLOCK);

			aim_at_tid(&header, index << TID_INDEX_SHIFT | ctrl << TID_CTRL_SHIFT);
			send_pio(from, &header, NEW);
		}
		if (index % 16 == 15)
			flush(from, to);
	}
}

void check_tids(void)
{
	struct context *a = open_context(0), *stranger = open_context(1);
	struct context *b = open_shared(1, 2, 1), *sibling = open_shared(1, 2, 1);
	uint8_t *page = new_pages(PAGE, OLD), *other = new_pages(PAGE, OLD);
	uint32_t tid, own, made_up[] = { 0, ~0u };

	subject = "a TID that is not the caller's";
	CHECK(tid_update(b, page, PAGE, &tid) == 1);
	FAILS_WITH(EINVAL, tid_free(stranger, &tid, 1));
	CHECK(tid_update(sibling, other, PAGE, &own) == 1);
	FAILS_WITH(EINVAL, tid_free(sibling, &tid, 1));
	for (int i = 0; i < COUNT(made_up); i++)
		FAILS_WITH(EINVAL, tid_free(sibling, &made_up[i], 1));
	FAILS_WITH(EINVAL, tid_free(sibling, &own, INT32_MAX));
	EXPECT(!tid_free(sibling, &own, 1));

	subject = "the TIDs of another context";
	try_every_tid(a, stranger);
	EXPECT(is_all(page, PAGE, OLD));

	subject = "a TID in use";
	send_expected(a, b, tid, NEW);
	EXPECT(is_all(page, BLOCK, NEW) && is_all(page + BLOCK, PAGE - BLOCK, OLD));

	subject = "a TID that is freed";
	EXPECT(!tid_free(b, &tid, 1));
	FAILS_WITH(EINVAL, tid_free(b, &tid, 1));
	memset(page, OLD, PAGE);
	send_expected(a, b, tid, NEW);
	EXPECT(is_all(page, PAGE, OLD));

	subject = "the TID of a process that has left the context";
	CHECK(tid_update(sibling, page, PAGE, &tid) == 1);
	close_context(sibling);
	send_expected(a, b, tid, NEW);
	EXPECT(is_all(page, PAGE, OLD));

	subject = "memory that the process cannot write";
	CHECK(!mprotect(page, PAGE, PROT_READ) && !munmap(other, PAGE));
	FAILS_WITH(EFAULT, tid_update(b, page, PAGE, &tid));
	FAILS_WITH(EFAULT, tid_update(b, other, PAGE, &tid));
	FAILS_WITH(EFAULT, tid_update(b, b->maps[STATUS].at, PAGE, &tid));
	FAILS_WITH(EFAULT, tid_update(b, b->maps[REGISTERS].at, PAGE, &tid));
	FAILS_WITH(EFAULT, tid_update(b, new_pages(PAGE, 0), PAGE, (uint32_t *)page));
	EXPECT(!pinned_bytes());
}
