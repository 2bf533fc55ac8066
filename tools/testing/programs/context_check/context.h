/* SPDX-License-Identifier: MIT */

/* A user context of /dev/hfi1_N, driven with no library. */

#define _GNU_SOURCE
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <rdma/hfi/hfi1_user.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

/* What a check needs in order to go on. */
#define CHECK(condition) \
	((condition) ? (void)0 : err(1, "%s:%d: %s: %s; errno", __FILE_NAME__, __LINE__, subject, #condition))
/* What it is about. A failure is counted, so that one run shows them all. */
#define EXPECT(condition) expect(condition, __FILE_NAME__, __LINE__, #condition)
#define FAILS_WITH(error, call) (errno = 0, EXPECT((call) == -1 && errno == (error)))
#define AWAIT(condition) \
	for (time_t deadline = time(NULL) + PATIENCE; !(condition); usleep(200)) \
		CHECK(time(NULL) < deadline || (condition))
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define PATIENCE atoi(getenv("PATIENCE") ?: "30")

#define PAGE 4096
#define BLOCK 64
#define FRAGMENT 2048
#define PKEY 0x8001
#define USER 1000
#define MAX_CONTEXTS 64
/* For labctl: a packet then takes a second, so a request of a hundred outlasts any check. */
#define SLOW_SDMA "fault hfi1_0 slow-sdma --cycles 8000000"
/* Each packet takes far longer than the driver waits. */
#define STUCK_SDMA "fault hfi1_0 slow-sdma --cycles 4000000000"

#define PBC_VL_SHIFT 12
/* These are in the PBC's second 16 bits. */
#define PBC_TEST_BAD_ICRC (1 << 7)
#define PBC_CREDIT_RETURN (1 << 9)
#define PBC_BYPASS (1 << 12)
#define PBC_TEST_EBP (1 << 13)
#define LRH_SC_SHIFT 12
#define LNH_BTH 2
#define LNH_GRH 3
#define OPCODE_SHIFT 24
#define QPN_PREFIX_SHIFT 16
#define CREDIT_COUNTER 0x7ff
#define CREDIT_HALTED (1 << 11)
/* The fields of a word that TID_UPDATE returns. */
#define TID_PAGES 0x7ff
#define TID_CTRL_SHIFT 20
#define TID_INDEX_SHIFT 22

/* The mappings. Those before SOP are read-only, and those from SHARED_REGISTERS on need sharing. */
enum area {
	CREDITS, RCVHDRQ, EAGER_BUFFERS, COMPLETIONS, EVENTS, STATUS,
	SOP, PIO, REGISTERS,
	SHARED_REGISTERS, SHARED_RCVHDRQ, SHARED_EAGER, AREAS
};

struct mapping {
	const char *name;
	/* From USER_INFO. Its low bits place a word in the page. */
	uint64_t token;
	size_t size;
	int prot;
	uint8_t *at;
};

struct context {
	int fd, unit, lid, sc, vl;
	struct hfi1_ctxt_info info;
	struct hfi1_base_info base;
	struct mapping maps[AREAS];
	/* The PIO blocks written, rcvhdrq entries read and SDMA requests made. */
	unsigned int blocks, entries, requests;
};

/* What writev takes for one request. */
struct request {
	struct sdma_req_info info;
	struct hfi1_pkt_header header;
	struct iovec vectors[12];
	int count;
};

/* What the checks are at, for their messages. */
extern const char *subject;
bool expect(bool holds, const char *file, int line, const char *text);

/* context.c */
long read_number(const char *format, ...);
void labctl(const char *arguments);
void become(uid_t uid);
uint8_t *new_pages(size_t size, int byte);
bool is_all(const void *data, size_t size, int byte);
long pinned_bytes(void);
int open_unit(int unit);
int assign(int fd, int sharers, int job);
void *map_at(int fd, uint64_t token, size_t size, int prot);
struct context *open_without_pkey(int unit, int sharers, int job);
struct context *open_shared(int unit, int sharers, int job);
struct context *open_context(int unit);
void close_context(struct context *context);
int set_pkey(struct context *context, uint16_t pkey);
volatile uint64_t *word(struct context *context, enum area area);
bool is_halted(struct context *context);
void reset(struct context *context);
int tid_update(struct context *context, void *data, size_t size, uint32_t *tids);
int tid_free(struct context *context, uint32_t *tids, int count);

/* packets.c */
struct hfi1_pkt_header eager_header(struct context *from, struct context *to, size_t size);
void aim_at_tid(struct hfi1_pkt_header *header, uint32_t tid);
void write_block(struct context *context, enum area window, const void *data);
void send_pio(struct context *from, const struct hfi1_pkt_header *header, int byte);
void await_credits(struct context *context);
void open_flow(struct context *context);
void send_expected(struct context *from, struct context *to, uint32_t tid, int byte);
void prepare(struct request *request, struct context *from, struct context *to, void *data, size_t size);
int submit(struct context *from, struct request *request);
uint32_t status_of(struct context *from, struct request *request);
bool receive(struct context *context, size_t size, int byte);
void send_sdma(struct context *from, struct context *to);
int flush(struct context *from, struct context *to);

/* The checks */
void check_pio_forgeries(void), check_pkeys(void), check_sdma_forgeries(void), check_sdma_requests(void);
void check_mappings(void), check_own_pages(void), check_fresh_pages(void), check_job_keys(void);
void check_sharing(void), check_tids(void), check_pin_limit(void), check_requests_in_flight(void);
void check_info(void), check_all_contexts(void), check_link_down(void), check_unbind(void);
void check_allocations(void), check_exchange(void), check_stuck_engine(void), misbehave(void);
