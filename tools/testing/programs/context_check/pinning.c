// SPDX-License-Identifier: MIT

/* The pages that TID_UPDATE and writev pin, and the limit on them. */

#include "context.h"

#include <sys/resource.h>

#define PART (16 * PAGE)
#define PARTS 4
#define LIMIT (PARTS * PART)

static void set_limit(void)
{
	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ LIMIT, LIMIT }));
}

void check_pin_limit(void)
{
	uint8_t *data = new_pages(2 * LIMIT, 0);
	uint32_t tids[2 * LIMIT / PAGE];
	struct context *a, *b;
	struct request request;
	int count;

	set_limit();
	become(USER);
	a = open_context(0);
	b = open_context(1);

	subject = "a request above the limit";
	prepare(&request, a, b, data, LIMIT + PAGE);
	FAILS_WITH(ENOMEM, submit(a, &request));
	FAILS_WITH(ENOMEM, tid_update(a, data, LIMIT + PAGE, tids));
	EXPECT(!pinned_bytes());

	subject = "up to the limit";
	for (int part = 0; part < PARTS; part++) {
		CHECK((count = tid_update(a, data + part * PART, PART, tids)) > 0);
		EXPECT(pinned_bytes() == (part + 1) * PART);
	}

	subject = "at the limit";
	FAILS_WITH(ENOMEM, tid_update(a, data + LIMIT, PAGE, tids + count));
	FAILS_WITH(ENOMEM, tid_update(b, data + LIMIT, PAGE, tids + count));
	prepare(&request, a, b, data + LIMIT, PAGE);
	FAILS_WITH(ENOMEM, submit(a, &request));
	EXPECT(pinned_bytes() == LIMIT && flush(a, b) == 0);

	subject = "after TID_FREE";
	EXPECT(!tid_free(a, tids, count) && pinned_bytes() == LIMIT - PART);
	send_sdma(a, b);
	AWAIT(pinned_bytes() == LIMIT - PART);

	subject = "with CAP_IPC_LOCK";
	become(0);
	EXPECT(tid_update(a, data + LIMIT, LIMIT, tids) > 0 && pinned_bytes() == 2 * LIMIT - PART);

	subject = "after the close";
	close_context(a);
	EXPECT(!pinned_bytes());
}

void check_requests_in_flight(void)
{
	uint8_t *data = new_pages(LIMIT, 0);
	struct request first, second;
	struct context *a, *b;

	set_limit();
	labctl(SLOW_SDMA);
	become(USER);
	a = open_context(0);
	b = open_context(1);
	prepare(&first, a, b, data, LIMIT - PAGE);
	CHECK(submit(a, &first) == 1);
	EXPECT(pinned_bytes() > LIMIT - PART);

	prepare(&second, a, b, data, PART + PAGE);
	FAILS_WITH(ENOMEM, submit(a, &second));
	prepare(&second, a, b, data, PAGE);
	second.info.comp_idx = first.info.comp_idx;
	FAILS_WITH(EBADSLT, submit(a, &second));
	EXPECT(status_of(a, &first) == QUEUED);

	subject = "after the close";
	become(0);
	labctl("fault hfi1_0 none");
	close_context(a);
	AWAIT(!pinned_bytes());
}
