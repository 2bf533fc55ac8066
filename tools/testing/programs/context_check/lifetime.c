// SPDX-License-Identifier: MIT

/* A context from its assignment to the end of its link or its driver. */

#include "context.h"

#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>

#define NO_CPU 0xffff
#define READY (HFI1_STATUS_IB_READY | HFI1_STATUS_IB_CONF)

static volatile struct hfi1_status *status(struct context *context)
{
	return (void *)context->maps[STATUS].at;
}

void check_info(void)
{
	const uint64_t on = HFI1_CAP_TID_UNMAP | HFI1_CAP_SDMA | HFI1_CAP_HDRSUPP;
	const uint64_t off = HFI1_CAP_DMA_RTAIL | HFI1_CAP_SDMA_AHG;
	const int fd = open_unit(1);
	struct context *context = open_context(1);
	struct hfi1_ctxt_info info;
	struct request request;
	int version;

	EXPECT((context->info.runtime_flags & (on | off)) == on);
	EXPECT(context->info.rec_cpu == NO_CPU && context->info.unit == 1);
	EXPECT(status(context)->dev == (HFI1_STATUS_INITTED | HFI1_STATUS_CHIP_PRESENT));
	EXPECT((status(context)->port & READY) == READY);
	FAILS_WITH(EINVAL, assign(context->fd, 0, 0));

	subject = "before ASSIGN_CTXT";
	EXPECT(!ioctl(fd, HFI1_IOCTL_GET_VERS, &version) && version >> HFI1_SWMAJOR_SHIFT == HFI1_USER_SWMAJOR);
	FAILS_WITH(EINVAL, ioctl(fd, HFI1_IOCTL_CTXT_INFO, &info));
	FAILS_WITH(EFAULT, ioctl(fd, HFI1_IOCTL_ASSIGN_CTXT, NULL));
	FAILS_WITH(ENODEV, ioctl(fd, HFI1_IOCTL_ASSIGN_CTXT, &(struct hfi1_user_info){}));
	prepare(&request, context, context, &info, 8);
	EXPECT(writev(fd, request.vectors, request.count) == -1);
}

static int free_contexts(void)
{
	return read_number("/sys/class/infiniband/hfi1_0/nfreectxts");
}

void check_all_contexts(void)
{
	const int count = read_number("/sys/class/infiniband/hfi1_0/nctxts"), fd = open_unit(0);
	struct context *near = NULL, *far = open_context(1);

	for (int left = count; left; left--) {
		EXPECT(free_contexts() == left);
		near = open_context(0);
		EXPECT(flush(near, far) == 0 && flush(far, near) == 0);
		send_sdma(near, far);
	}
	EXPECT(!free_contexts());
	FAILS_WITH(EBUSY, assign(fd, 0, 0));

	subject = "a context that is closed, but still mapped";
	CHECK(near && dup2(fd, near->fd) >= 0);
	FAILS_WITH(EBUSY, assign(fd, 0, 0));
	close_context(near);
	EXPECT(free_contexts() == 1 && !assign(fd, 0, 0));
}

void check_link_down(void)
{
	struct context *ends[] = { open_context(0), open_context(1) }, *other = open_context(0);
	const unsigned long all = ~0ul;

	labctl("link hfi1_0 down");
	for (int end = 0; end < 2; end++) {
		AWAIT(*word(ends[end], EVENTS) & HFI1_EVENT_LINKDOWN);
		AWAIT(!(status(ends[end])->port & HFI1_STATUS_IB_READY));
	}
	labctl("link hfi1_0 up");
	for (int end = 0; end < 2; end++) {
		AWAIT((status(ends[end])->port & READY) == READY);
		reset(ends[end]);
		CHECK(!ioctl(ends[end]->fd, HFI1_IOCTL_ACK_EVENT, &all));
		EXPECT(is_all(ends[end]->maps[EVENTS].at, PAGE, 0));
	}
	EXPECT(*word(other, EVENTS) & HFI1_EVENT_LINKDOWN);
	EXPECT(flush(ends[0], ends[1]) == 0);
	send_sdma(ends[1], ends[0]);
}

static sigjmp_buf after_fault;

static void on_fault(int signal)
{
	siglongjmp(after_fault, 1);
}

static bool gives_sigbus(const struct mapping *map, size_t offset)
{
	volatile uint64_t *at = (uint64_t *)(map->at + offset);

	CHECK(signal(SIGBUS, on_fault) != SIG_ERR);
	if (sigsetjmp(after_fault, true))
		return true;
	if (map->prot & PROT_READ)
		(void)*at;
	else
		*at = 0;
	return false;
}

static void expect_revoked(struct context *context, struct request *request)
{
	struct pollfd polled = { context->fd, POLLIN };
	uint32_t tid;

	for (struct mapping *map = context->maps; map < context->maps + AREAS; map++) {
		subject = map->name;
		EXPECT(gives_sigbus(map, 0) && gives_sigbus(map, map->size - PAGE));
		EXPECT(!map_at(context->fd, map->token, map->size, map->prot));
	}
	subject = "the file";
	FAILS_WITH(EIO, ioctl(context->fd, HFI1_IOCTL_CTXT_INFO, &(struct hfi1_ctxt_info){}));
	FAILS_WITH(EIO, ioctl(context->fd, HFI1_IOCTL_CTXT_RESET));
	FAILS_WITH(EIO, set_pkey(context, PKEY));
	FAILS_WITH(EIO, tid_update(context, new_pages(PAGE, 0), PAGE, &tid));
	FAILS_WITH(EIO, submit(context, request));
	EXPECT(poll(&polled, 1, 0) == 1 && polled.revents & POLLERR);
	EXPECT(!pinned_bytes());
}

static void tell_driver(const char *action, const char *address)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/sys/bus/pci/drivers/rhfi/%s", action);
	CHECK((fd = open(path, O_WRONLY)) >= 0 && write(fd, address, strlen(address)) > 0 && !close(fd));
}

static bool is_asleep(pid_t pid)
{
	char path[32], state = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	CHECK((file = fopen(path, "r")) && fscanf(file, "%*d %*s %c", &state) == 1 && !fclose(file));
	return state == 'S';
}

/* The process that holds the device unbinds it, so a driver that waited for its users would hang. */
void check_unbind(void)
{
	struct context *a = open_shared(0, 2, 1), *b = open_context(1);
	const char *address = basename(realpath("/sys/class/infiniband/hfi1_0/device", NULL));
	const int unassigned = open_unit(0);
	struct request request;
	uint32_t tid;
	pid_t sleeper;
	int result;

	/* Some pages are present by now, and others have never been touched. */
	flush(a, b);
	flush(b, a);
	send_sdma(a, b);
	CHECK(!ioctl(a->fd, HFI1_IOCTL_POLL_TYPE, &(int){ HFI1_POLL_TYPE_URGENT }));
	CHECK((sleeper = fork()) >= 0);
	if (!sleeper) {
		struct pollfd polled = { a->fd, POLLIN };

		_exit(poll(&polled, 1, 1000 * PATIENCE) != 1 || !(polled.revents & POLLERR));
	}
	AWAIT(is_asleep(sleeper));
	CHECK(tid_update(a, new_pages(PAGE, 0), PAGE, &tid) == 1);
	labctl(SLOW_SDMA);
	prepare(&request, a, b, new_pages(100 * FRAGMENT, 0), 100 * FRAGMENT);
	CHECK(submit(a, &request) == 1 && pinned_bytes() > PAGE);

	tell_driver("unbind", address);
	expect_revoked(a, &request);
	FAILS_WITH(EIO, assign(unassigned, 0, 0));
	FAILS_WITH(ENOENT, access("/dev/hfi1_0", F_OK));
	EXPECT(waitpid(sleeper, &result, 0) == sleeper && !result);

	/* The old file gives no way into the new device, and its end takes nothing from that. */
	labctl("fault hfi1_0 none");
	tell_driver("bind", address);
	expect_revoked(a, &request);
	close_context(a);
	EXPECT(free_contexts() == read_number("/sys/class/infiniband/hfi1_0/nctxts"));
}
