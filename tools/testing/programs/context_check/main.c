// SPDX-License-Identifier: MIT
/*
 * context_check CHECK: uses /dev/hfi1_0 and /dev/hfi1_1 as no library would, to check that rhfi keeps
 * a process to its own context. The two adapters must be cabled together, and have the P_Key 0x8001.
 */

#include "context.h"

const char *subject;
static int failures;

bool expect(bool holds, const char *file, int line, const char *text)
{
	if (!holds) {
		warn("%s:%d: %s: %s; errno", file, line, subject, text);
		failures++;
	}
	return holds;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} checks[] = {
		{ "all_contexts", check_all_contexts },
		{ "allocations", check_allocations },
		{ "exchange", check_exchange },
		{ "fresh_pages", check_fresh_pages },
		{ "info", check_info },
		{ "job_keys", check_job_keys },
		{ "link_down", check_link_down },
		{ "mappings", check_mappings },
		{ "misbehave", misbehave },
		{ "own_pages", check_own_pages },
		{ "pin_limit", check_pin_limit },
		{ "pio_forgeries", check_pio_forgeries },
		{ "pkeys", check_pkeys },
		{ "requests_in_flight", check_requests_in_flight },
		{ "sdma_forgeries", check_sdma_forgeries },
		{ "sdma_requests", check_sdma_requests },
		{ "sharing", check_sharing },
		{ "stuck_engine", check_stuck_engine },
		{ "tids", check_tids },
		{ "unbind", check_unbind },
	};

	for (int i = 0; i < COUNT(checks); i++) {
		if (argc == 2 && !strcmp(argv[1], checks[i].name)) {
			subject = checks[i].name;
			checks[i].run();
			return failures != 0;
		}
	}
	fputs("usage: context_check CHECK, which is one of:", stderr);
	for (int i = 0; i < COUNT(checks); i++)
		fprintf(stderr, " %s", checks[i].name);
	fputs("\n", stderr);
	return 2;
}
