// SPDX-License-Identifier: MIT

/* Each allocation for a process fails in turn. It needs a kernel with fault injection. */

#include "context.h"
#include "../fail_nth.h"

#include <fcntl.h>

#define SIZE (4 * PAGE)

/* @undo follows each @call that works. Where one fails, it must be for want of memory. */
#define STARVE(name, call, undo) do { \
	int nth = 0, failed = 1; \
	subject = name; \
	while (failed) { \
		fail_nth(++nth); \
		long result = (long)(call), error = errno; \
		failed = !read_number("/proc/self/fail-nth"); \
		fail_nth(0); \
		if (result != -1) \
			undo; \
		else \
			EXPECT(failed && error == ENOMEM); \
		EXPECT(!pinned_bytes()); \
	} \
	printf("%d allocations in %s\n", nth - 1, name); \
} while (0)

static void await_completion(struct context *from, struct request *request)
{
	AWAIT(status_of(from, request) == COMPLETE);
}

void check_allocations(void)
{
	long free = read_number("/sys/class/infiniband/hfi1_0/nfreectxts");
	uint8_t *data = new_pages(SIZE, 0);
	uint32_t tids[1];
	int fd = open_unit(0);
	struct request request;
	struct context *a, *b;

	STARVE("ASSIGN_CTXT", assign(fd, 1, 0), CHECK(!close(fd) && (fd = open_unit(0))));
	EXPECT(read_number("/sys/class/infiniband/hfi1_0/nfreectxts") == free);

	a = open_context(0);
	b = open_context(1);
	STARVE("mmap", map_at(a->fd, a->maps[STATUS].token, PAGE, PROT_READ) ?: MAP_FAILED,
	       munmap((void *)result, PAGE));
	STARVE("TID_UPDATE", tid_update(a, data, PAGE, tids), CHECK(!tid_free(a, tids, result)));
	prepare(&request, a, b, data, SIZE);
	STARVE("writev", submit(a, &request), await_completion(a, &request));
	flush(a, b);
	send_sdma(a, b);
}
