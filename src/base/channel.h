// SPDX-License-Identifier: MIT
/* Messages between two of cgperf's own processes, over a Unix socket. */
#ifndef CGPERF_BASE_CHANNEL_H
#define CGPERF_BASE_CHANNEL_H

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/uio.h>

/* A stream socket with a buffer in each direction. */
struct channel {
  /* Set these, and zero the rest. */
  int fd;
  size_t max_size; /* of a message that comes in */

  ARRAY(char) in, out;
  size_t taken, sent;
};

/* `data` is aligned to 8, and lasts until the next channel_receive(). */
struct message {
  uint32_t type;
  size_t size;
  const char *data;
};

/* Closes the socket, if there is one, and drops what is in the buffers. */
void channel_close(struct channel *channel);

/* Both add one message to the outgoing buffer, and return 0 or -ENOMEM. */
int channel_put(struct channel *channel, uint32_t type, const void *data,
                size_t size);
int channel_put_parts(struct channel *channel, uint32_t type,
                      const struct iovec *parts, size_t count);

/* A text with its NUL, as a part of a message. */
static inline struct iovec text_part(const char *text) {
  return (struct iovec){(char *)text, strlen(text) + 1};
}

/* Adds a message that is only a text, with its NUL. */
int channel_put_text(struct channel *channel, uint32_t type, const char *text);

static inline size_t channel_unsent(const struct channel *channel) {
  return channel->out.count - channel->sent;
}

/* Sends as much as the socket takes now. -EPIPE means that the peer is gone. */
int channel_send(struct channel *channel);

/* Sends all of it, and waits for that if need be. */
int channel_flush(struct channel *channel);

/* Reads what has arrived, without waiting. -EPIPE means the peer is gone. */
int channel_receive(struct channel *channel);

/*
 * For a channel without a socket: makes the outgoing messages the incoming
 * ones, and drops any earlier input.
 */
void channel_loop_back(struct channel *channel);

/* Returns 1 with the next whole message, 0 if there is none, or -EMSGSIZE. */
int channel_next(struct channel *channel, struct message *ret);

/* The same, but it waits up to `patience_ms` for each piece, or -1 for ever. */
int channel_await(struct channel *channel, int patience_ms,
                  struct message *ret);

/*
 * The text that begins at *offset of a message, which this moves past its NUL.
 * Returns NULL if there is no whole text.
 */
const char *message_text(const struct message *message, size_t *offset);

/*
 * One packet on a SOCK_SEQPACKET socket, which may carry a descriptor; -1 is
 * none. Both wait. A packet of another size gives -EBADMSG.
 */
int packet_send(int socket, const void *data, size_t size, int fd);
int packet_receive(int socket, void *data, size_t size, int *ret_fd);

#endif
