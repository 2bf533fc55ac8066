/* SPDX-License-Identifier: MIT */

/* Fault injection for the calling task. The includer defines CHECK(). */

#include <fcntl.h>
#include <stdio.h>

/* Makes the @nth allocation from now fail, or none if that is 0. */
static void fail_nth(int nth)
{
	static int file;

	if (!file)
		CHECK((file = open("/proc/self/fail-nth", O_WRONLY)) > 0);
	CHECK(dprintf(file, "%d", nth) > 0);
}
