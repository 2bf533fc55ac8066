// SPDX-License-Identifier: MIT
/*
 * psm_check [OPTION...] RANK RANKS HOST PORT: exchanges messages through libpsm2, and checks every byte.
 *
 * Rank 0 listens on the TCP port, and the others find it at HOST. Each even rank then sends to the next
 * one, which sends as much back. libpsm2's own variables choose the unit and the way of the data.
 *
 *   -s SIZE,...  the sizes of a round's messages, in bytes
 *   -w COUNT     the messages of each size that are in flight at once
 *   -n ROUNDS    the least number of rounds
 *   -f FILE      go on for as long as the even rank finds this file
 *   -z           an odd rank stops itself with SIGSTOP once it is connected
 *
 * It exits with 3 if a byte is wrong.
 */

#define _GNU_SOURCE
#include <err.h>
#include <netdb.h>
#include <poll.h>
#include <psm2.h>
#include <psm2_mq.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))
#define PSM(call) check_psm(call, #call)
#define PATIENCE atoi(getenv("PATIENCE") ?: "60")
#define WRONG_DATA 3
#define MAX_RANKS 16
#define MAX_SIZES 64
/* The bytes on each side of a message that must stay zero. */
#define GUARD 64
#define WHOLE_TAG (~0ull)

/* These lie on both sides of each size at which libpsm2 changes its protocol, or a packet or page ends. */
static char default_sizes[] = "0,1,8,9,63,4096,4097,8193,10241,16384,16385,64000,64001,131073,1048579,4194304";
static size_t sizes[MAX_SIZES], size_count, window = 1;
static int rank, ranks, sockets[MAX_RANKS];
static psm2_ep_t ep;
static psm2_mq_t mq;
static psm2_epaddr_t peer;
/* Both ends count the messages, in both directions. The count is a message's tag, and seeds its data. */
static uint64_t messages, bytes_checked;

static void check_psm(psm2_error_t error, const char *call)
{
	if (error != PSM2_OK)
		errx(1, "rank %d: %s: %s", rank, call, psm2_error_get_string(error));
}

static void meet(const char *host, const char *port)
{
	struct addrinfo *address, hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	CHECK(fd >= 0 && !getaddrinfo(rank ? host : NULL, port, &hints, &address));
	if (rank) {
		for (int tries = 10 * PATIENCE; connect(fd, address->ai_addr, address->ai_addrlen); usleep(100000))
			CHECK(tries-- > 0);
		CHECK(write(fd, &rank, sizeof(rank)) == sizeof(rank));
		sockets[0] = fd;
		return;
	}
	CHECK(!setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	CHECK(!bind(fd, address->ai_addr, address->ai_addrlen) && !listen(fd, MAX_RANKS));
	for (int met = 1, other; met < ranks; met++) {
		CHECK(poll(&(struct pollfd){ fd, POLLIN }, 1, 1000 * PATIENCE) == 1);
		int client = accept(fd, NULL, NULL);

		CHECK(recv(client, &other, sizeof(other), MSG_WAITALL) == sizeof(other) && other > 0 && other < ranks);
		sockets[other] = client;
	}
	close(fd);
}

/* A peer may still need an ACK, and a process that shares the context its packets. */
static void read_with_progress(int fd, void *data, ssize_t size)
{
	while (!poll(&(struct pollfd){ fd, POLLIN }, 1, 1))
		psm2_poll(ep);
	if (recv(fd, data, size, MSG_WAITALL) != size)
		errx(1, "rank %d: another rank has gone", rank);
}

/* Gives every rank each one's entry of @ids, and so is a barrier too. */
static void gather(psm2_epid_t ids[MAX_RANKS])
{
	const ssize_t one = sizeof(*ids), all = ranks * one;

	if (rank) {
		CHECK(write(sockets[0], &ids[rank], one) == one);
		read_with_progress(sockets[0], ids, all);
		return;
	}
	for (int other = 1; other < ranks; other++)
		read_with_progress(sockets[other], &ids[other], one);
	for (int other = 1; other < ranks; other++)
		CHECK(write(sockets[other], ids, all) == all);
}

static uint64_t pattern(uint64_t tag, size_t offset)
{
	return (((tag + 1) << 32) + offset + rank / 2) * 0x9e3779b97f4a7c15;
}

static void fill(uint8_t *data, size_t size, uint64_t tag)
{
	size_t at;
	uint64_t word;

	for (at = 0; word = pattern(tag, at), at + sizeof(word) <= size; at += sizeof(word))
		memcpy(data + at, &word, sizeof(word));
	memcpy(data + at, &word, size - at);
}

static void verify(const uint8_t *data, size_t size, uint64_t tag)
{
	static const uint8_t zeros[GUARD];
	size_t at;
	uint64_t word;

	for (at = 0; word = pattern(tag, at), at + sizeof(word) <= size; at += sizeof(word))
		if (memcmp(data + at, &word, sizeof(word)))
			break;
	if (at + sizeof(word) <= size || memcmp(data + at, &word, size - at))
		errx(WRONG_DATA, "rank %d: message %lu of %zu bytes is wrong at %zu", rank, tag, size, at);
	if (memcmp(data - GUARD, zeros, GUARD) || memcmp(data + size, zeros, GUARD))
		errx(WRONG_DATA, "rank %d: message %lu of %zu bytes has overrun its buffer", rank, tag, size);
	bytes_checked += size;
}

/* Sends or receives a window of messages. Their pages are new each time, so a stale TID or pin shows. */
static void transfer(size_t size, bool send)
{
	/* The two ends' buffers are aligned differently, and in each way in turn. */
	const size_t skew = messages / window * (send ? 3 : 5) % 8;
	const size_t stride = GUARD + skew + size + GUARD, length = window * stride;
	uint8_t *area = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	psm2_mq_req_t *requests = calloc(window, sizeof(*requests));
	psm2_mq_status_t status;

	CHECK(area != MAP_FAILED && requests);
	for (size_t i = 0; i < window; i++) {
		uint8_t *data = area + i * stride + GUARD + skew;

		if (send) {
			fill(data, size, messages + i);
			PSM(psm2_mq_isend(mq, peer, 0, messages + i, data, size, data, &requests[i]));
		} else {
			PSM(psm2_mq_irecv(mq, messages + i, WHOLE_TAG, 0, data, size, data, &requests[i]));
		}
	}
	for (size_t i = 0; i < window; i++, messages++) {
		PSM(psm2_mq_wait(&requests[i], &status));
		PSM(status.error_code);
		if (send)
			continue;
		if (status.msg_length != size || status.nbytes != size)
			errx(WRONG_DATA, "rank %d: message %lu has %u bytes, not %zu", rank, messages, status.nbytes, size);
		verify(status.context, size, messages);
	}
	free(requests);
	CHECK(!munmap(area, length));
}

/* Returns the even rank's @more at both ends. */
static bool agree(bool more)
{
	psm2_mq_req_t request;

	if (rank % 2) {
		PSM(psm2_mq_irecv(mq, WHOLE_TAG, WHOLE_TAG, 0, &more, sizeof(more), NULL, &request));
		PSM(psm2_mq_wait(&request, NULL));
	} else {
		PSM(psm2_mq_send(mq, peer, 0, WHOLE_TAG, &more, sizeof(more)));
	}
	return more;
}

int main(int argc, char **argv)
{
	int major = PSM2_VERNO_MAJOR, minor = PSM2_VERNO_MINOR, option, least = 1, rounds = 0;
	char *list = default_sizes, *file = NULL;
	psm2_epid_t ids[MAX_RANKS] = {};
	struct psm2_ep_open_opts options;
	psm2_uuid_t job = {};
	psm2_error_t error;
	bool stop = false;

	while ((option = getopt(argc, argv, "s:w:n:f:z")) != -1) {
		switch (option) {
		case 's': list = optarg; break;
		case 'w': window = atoi(optarg); break;
		case 'n': least = atoi(optarg); break;
		case 'f': file = optarg; break;
		case 'z': stop = true; break;
		default: return 2;
		}
	}
	if (argc - optind != 4)
		errx(2, "usage: psm_check [-s SIZE,...] [-w COUNT] [-n ROUNDS] [-f FILE] [-z] RANK RANKS HOST PORT");
	argv += optind;
	rank = atoi(argv[0]);
	ranks = atoi(argv[1]);
	if (rank < 0 || rank >= ranks || ranks > MAX_RANKS || ranks % 2 || (int)window < 1)
		errx(2, "the ranks must be an even number up to %d, and the window at least 1", MAX_RANKS);
	for (char *size; (size = strsep(&list, ",")); sizes[size_count++] = strtoul(size, NULL, 0))
		if (size_count == MAX_SIZES)
			errx(2, "there may be %d sizes", MAX_SIZES);
	setlinebuf(stdout);

	meet(argv[2], argv[3]);
	snprintf((char *)job, sizeof(job), "job %s", argv[3]);
	PSM(psm2_init(&major, &minor));
	PSM(psm2_ep_open_opts_get_defaults(&options));
	PSM(psm2_ep_open(job, &options, &ep, &ids[rank]));
	PSM(psm2_mq_init(ep, PSM2_MQ_ORDERMASK_ALL, NULL, 0, &mq));
	gather(ids);
	PSM(psm2_ep_connect(ep, 1, &ids[rank ^ 1], NULL, &error, &peer, PATIENCE * 1000000000ll));
	gather(ids);
	printf("rank %d is process %d, on context %lu of LID %lu\n", rank, getpid(), psm2_epid_context(ids[rank]),
	       psm2_epid_nid(ids[rank]));
	if (stop && rank % 2)
		raise(SIGSTOP);

	do {
		for (size_t i = 0; i < size_count; i++) {
			transfer(sizes[i], rank % 2 == 0);
			transfer(sizes[i], rank % 2 == 1);
		}
	} while (agree(++rounds < least || (file && !access(file, F_OK))));

	gather(ids);
	printf("rank %d has checked %lu bytes in %d rounds\n", rank, bytes_checked, rounds);
	PSM(psm2_mq_finalize(mq));
	PSM(psm2_ep_close(ep, PSM2_EP_CLOSE_GRACEFUL, PATIENCE * 1000000000ll));
	PSM(psm2_finalize());
	return 0;
}
