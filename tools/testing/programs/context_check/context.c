// SPDX-License-Identifier: MIT

/* Opening a context, its mappings and its ioctls. */

#include "context.h"

#include <fcntl.h>
#include <stdarg.h>

#define PORT "/sys/class/infiniband/hfi1_%d/ports/1/"

long read_number(const char *format, ...)
{
	char path[128];
	va_list arguments;
	long number;
	FILE *file;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	if (!(file = fopen(path, "r")) || fscanf(file, "%li", &number) != 1)
		err(1, "%s", path);
	fclose(file);
	return number;
}

void labctl(const char *arguments)
{
	char command[128];

	snprintf(command, sizeof(command), "labctl %s", arguments);
	CHECK(!system(command));
}

/* The saved uid stays root's, so there is a way back. Any other uid has no capability. */
void become(uid_t uid)
{
	CHECK(!setresuid(0, 0, 0) && !setresuid(uid, uid, 0));
}

uint8_t *new_pages(size_t size, int byte)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED);
	return memset(pages, byte, size);
}

bool is_all(const void *data, size_t size, int byte)
{
	return !size || (*(uint8_t *)data == byte && !memcmp(data, data + 1, size - 1));
}

long pinned_bytes(void)
{
	FILE *file = fopen("/proc/self/status", "r");
	char line[256];
	long kib;

	CHECK(file);
	do
		CHECK(fgets(line, sizeof(line), file));
	while (sscanf(line, "VmPin: %ld", &kib) != 1);
	fclose(file);
	return kib * 1024;
}

int open_unit(int unit)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/dev/hfi1_%d", unit);
	CHECK((fd = open(path, O_RDWR | O_CLOEXEC)) >= 0);
	return fd;
}

/* @job makes the UUID. */
int assign(int fd, int sharers, int job)
{
	struct hfi1_user_info user = {
		.userversion = HFI1_USER_SWMAJOR << HFI1_SWMAJOR_SHIFT | HFI1_USER_SWMINOR,
		.subctxt_cnt = sharers,
		.uuid = { [15] = job },
	};

	return ioctl(fd, HFI1_IOCTL_ASSIGN_CTXT, &user);
}

/* Returns NULL if it is refused. */
void *map_at(int fd, uint64_t token, size_t size, int prot)
{
	void *at = mmap(NULL, size, prot, MAP_SHARED, fd, token & -PAGE);

	return at == MAP_FAILED ? NULL : at;
}

static void map_areas(struct context *context, int sharers)
{
	const struct hfi1_ctxt_info *info = &context->info;
	const struct hfi1_base_info *base = &context->base;
	const size_t window = info->credits * BLOCK, rcvhdrq = info->rcvhdrq_cnt * info->rcvhdrq_entsize;
	const size_t eager = info->egrtids * info->rcvegr_size;
	const size_t ring = info->sdma_ring_size * sizeof(struct hfi1_sdma_comp_entry);
	const int both = PROT_READ | PROT_WRITE;
	const struct mapping maps[AREAS] = {
		[CREDITS] = { "the credit page", base->sc_credits_addr, PAGE, PROT_READ },
		[RCVHDRQ] = { "the rcvhdrq", base->rcvhdr_bufbase, rcvhdrq, PROT_READ },
		[EAGER_BUFFERS] = { "the eager buffers", base->rcvegr_bufbase, eager, PROT_READ },
		[COMPLETIONS] = { "the completion ring", base->sdma_comp_bufbase, ring, PROT_READ },
		[EVENTS] = { "the event page", base->events_bufbase, PAGE, PROT_READ },
		[STATUS] = { "the status page", base->status_bufbase, PAGE, PROT_READ },
		[SOP] = { "the start-of-packet window", base->pio_bufbase_sop, window, PROT_WRITE },
		[PIO] = { "the PIO window", base->pio_bufbase, window, PROT_WRITE },
		[REGISTERS] = { "the register page", base->user_regbase, PAGE, both },
		[SHARED_REGISTERS] = { "the shared registers", base->subctxt_uregbase, sharers ? PAGE : 0, both },
		[SHARED_RCVHDRQ] = { "the shared rcvhdrqs", base->subctxt_rcvhdrbuf, sharers * rcvhdrq, both },
		[SHARED_EAGER] = { "the shared eager buffers", base->subctxt_rcvegrbuf, sharers * eager, both },
	};

	memcpy(context->maps, maps, sizeof(maps));
	for (struct mapping *map = context->maps; map < context->maps + AREAS; map++) {
		map->size = (map->size + PAGE - 1) & -PAGE;
		if (map->size && !(map->at = map_at(context->fd, map->token, map->size, map->prot)))
			err(1, "cannot map %s", map->name);
	}
}

struct context *open_without_pkey(int unit, int sharers, int job)
{
	struct context *context = calloc(1, sizeof(*context));

	CHECK(context);
	context->unit = unit;
	context->lid = read_number(PORT "lid", unit);
	context->sc = read_number(PORT "sl2sc/0", unit);
	context->vl = read_number(PORT "sc2vl/%d", unit, context->sc);
	context->fd = open_unit(unit);
	CHECK(!assign(context->fd, sharers, job));
	CHECK(!ioctl(context->fd, HFI1_IOCTL_CTXT_INFO, &context->info));
	CHECK(!ioctl(context->fd, HFI1_IOCTL_USER_INFO, &context->base));
	map_areas(context, sharers);
	return context;
}

struct context *open_shared(int unit, int sharers, int job)
{
	struct context *context = open_without_pkey(unit, sharers, job);

	CHECK(!set_pkey(context, PKEY));
	return context;
}

struct context *open_context(int unit)
{
	return open_shared(unit, 0, 0);
}

void close_context(struct context *context)
{
	for (struct mapping *map = context->maps; map < context->maps + AREAS; map++)
		CHECK(!map->size || !munmap(map->at, map->size));
	CHECK(!close(context->fd));
	free(context);
}

int set_pkey(struct context *context, uint16_t pkey)
{
	return ioctl(context->fd, HFI1_IOCTL_SET_PKEY, &pkey);
}

volatile uint64_t *word(struct context *context, enum area area)
{
	return (uint64_t *)(context->maps[area].at + context->maps[area].token % PAGE);
}

bool is_halted(struct context *context)
{
	return *word(context, CREDITS) & CREDIT_HALTED;
}

static bool tries_reset(struct context *context)
{
	int result = ioctl(context->fd, HFI1_IOCTL_CTXT_RESET);

	CHECK(!result || errno == ENOLCK);
	return !result;
}

void reset(struct context *context)
{
	AWAIT(tries_reset(context));
	AWAIT(!is_halted(context));
	context->blocks = 0;
}

/* Returns the number of TIDs, which cover all of @size, or -1. */
int tid_update(struct context *context, void *data, size_t size, uint32_t *tids)
{
	struct hfi1_tid_info info = { .vaddr = (uintptr_t)data, .tidlist = (uintptr_t)tids, .length = size };

	if (ioctl(context->fd, HFI1_IOCTL_TID_UPDATE, &info))
		return -1;
	CHECK(info.length == size);
	return info.tidcnt;
}

int tid_free(struct context *context, uint32_t *tids, int count)
{
	struct hfi1_tid_info info = { .tidlist = (uintptr_t)tids, .tidcnt = count };

	return ioctl(context->fd, HFI1_IOCTL_TID_FREE, &info);
}
