// SPDX-License-Identifier: MIT
#include "base/channel.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_SIZE ((size_t)128 << 10)

/* It precedes each message, which is then padded to a multiple of its size. */
struct heading {
  uint32_t type, size;
};

static size_t padded(size_t size) {
  return roundup(size, sizeof(struct heading));
}

void channel_close(struct channel *channel) {
  if (channel->fd >= 0)
    close(channel->fd);
  free(channel->in.items);
  free(channel->out.items);
  *channel = (struct channel){.fd = -1, .max_size = channel->max_size};
}

int channel_put_parts(struct channel *channel, uint32_t type,
                      const struct iovec *parts, size_t count) {
  size_t size = 0;

  for (size_t i = 0; i < count; i++)
    size += parts[i].iov_len;
  struct heading heading = {type, (uint32_t)size};
  if (size > UINT32_MAX ||
      array_reserve(&channel->out, sizeof(heading) + padded(size)) < 0)
    return -ENOMEM;

  char *at = mempcpy(channel->out.items + channel->out.count, &heading,
                     sizeof(heading));
  for (size_t i = 0; i < count; i++)
    if (parts[i].iov_len)
      at = mempcpy(at, parts[i].iov_base, parts[i].iov_len);
  memset(at, 0, padded(size) - size);
  channel->out.count += sizeof(heading) + padded(size);
  return 0;
}

int channel_put(struct channel *channel, uint32_t type, const void *data,
                size_t size) {
  return channel_put_parts(channel, type, &(struct iovec){(void *)data, size},
                           1);
}

int channel_put_text(struct channel *channel, uint32_t type, const char *text) {
  return channel_put(channel, type, text, strlen(text) + 1);
}

int channel_send(struct channel *channel) {
  while (channel_unsent(channel)) {
    ssize_t count = send(channel->fd, channel->out.items + channel->sent,
                         channel_unsent(channel), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0)
      return errno == EAGAIN || errno == EINTR ? 0 : -EPIPE;
    channel->sent += (size_t)count;
  }
  channel->out.count = channel->sent = 0;
  return 0;
}

int channel_flush(struct channel *channel) {
  int status;

  while ((status = channel_send(channel)) == 0 && channel_unsent(channel))
    poll(&(struct pollfd){.fd = channel->fd, .events = POLLOUT}, 1, -1);
  return status;
}

int channel_receive(struct channel *channel) {
  if (channel->taken) {
    channel->in.count -= channel->taken;
    memmove(channel->in.items, channel->in.items + channel->taken,
            channel->in.count);
    channel->taken = 0;
  }
  if (array_reserve(&channel->in, READ_SIZE) < 0)
    return -ENOMEM;

  ssize_t count = recv(channel->fd, channel->in.items + channel->in.count,
                       READ_SIZE, MSG_DONTWAIT);
  if (count <= 0)
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -EPIPE;
  channel->in.count += (size_t)count;
  return 0;
}

void channel_loop_back(struct channel *channel) {
  free(channel->in.items);
  *channel = (struct channel){
      .fd = channel->fd,
      .max_size = channel->max_size,
      .in = {channel->out.items, channel->out.count, channel->out.capacity}};
}

int channel_next(struct channel *channel, struct message *ret) {
  size_t held = channel->in.count - channel->taken;
  struct heading heading;

  if (held < sizeof(heading))
    return 0;

  const char *at = channel->in.items + channel->taken;
  memcpy(&heading, at, sizeof(heading));
  if (heading.size > channel->max_size)
    return -EMSGSIZE;
  if (held - sizeof(heading) < padded(heading.size))
    return 0;
  *ret = (struct message){heading.type, heading.size, at + sizeof(heading)};
  channel->taken += sizeof(heading) + padded(heading.size);
  return 1;
}

int channel_await(struct channel *channel, int patience_ms,
                  struct message *ret) {
  struct pollfd readable = {.fd = channel->fd, .events = POLLIN};
  int status;

  while ((status = channel_next(channel, ret)) == 0) {
    if (poll(&readable, 1, patience_ms) == 0)
      return 0;
    if ((status = channel_receive(channel)) < 0)
      break;
  }
  return status;
}

const char *message_text(const struct message *message, size_t *offset) {
  if (*offset >= message->size)
    return NULL;

  const char *text = message->data + *offset;
  const char *end = memchr(text, '\0', message->size - *offset);
  if (!end)
    return NULL;
  *offset += (size_t)(end - text) + 1;
  return text;
}

union one_descriptor {
  struct cmsghdr aligned;
  char bytes[CMSG_LEN(sizeof(int))];
};

int packet_send(int socket, const void *data, size_t size, int fd) {
  union one_descriptor control = {
      .aligned = {sizeof(control.bytes), SOL_SOCKET, SCM_RIGHTS}};
  struct msghdr packet = {.msg_iov = &(struct iovec){(void *)data, size},
                          .msg_iovlen = 1,
                          .msg_control = control.bytes,
                          .msg_controllen = fd < 0 ? 0 : sizeof(control.bytes)};

  memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof(fd));
  return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) < 0 ? -errno
                                                                        : 0;
}

int packet_receive(int socket, void *data, size_t size, int *ret_fd) {
  union one_descriptor control;
  struct msghdr packet = {.msg_iov = &(struct iovec){data, size},
                          .msg_iovlen = 1,
                          .msg_control = control.bytes,
                          .msg_controllen = ret_fd ? sizeof(control.bytes) : 0};
  ssize_t count =
      TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
  int fd = -1;

  if (count < 0)
    return -errno;
  if (packet.msg_controllen == sizeof(control.bytes))
    memcpy(&fd, control.bytes + CMSG_LEN(0), sizeof(fd));
  if ((size_t)count != size || packet.msg_flags & MSG_TRUNC) {
    if (fd >= 0)
      close(fd);
    return count ? -EBADMSG : -EPIPE;
  }
  if (ret_fd)
    *ret_fd = fd;
  return 0;
}
