// SPDX-License-Identifier: MIT
#include "service/order.h"

#include <poll.h>
#include <string.h>

void answer_done(struct answer *answer) {
  free(answer->body);
  roster_done(&answer->targets);
  free(answer->loads.items);
  excerpt_done(&answer->excerpt);
  *answer = (struct answer){0};
}

/* With a NUL after it, or NULL. */
static char *copy_of(const char *bytes, size_t size) {
  char *copy = malloc(size + 1);

  if (copy)
    *(char *)mempcpy(copy, bytes, size) = '\0';
  return copy;
}

static int take_window(struct excerpt *excerpt, const struct message *message) {
  const struct span *span = (const void *)message->data;
  struct excerpt_window window = {*span, .size = message->size - sizeof(*span)};

  if (array_reserve(&excerpt->windows, 1) < 0 ||
      !(window.bytes = copy_of((const char *)(span + 1), window.size)))
    return -ENOMEM;
  excerpt->windows.items[excerpt->windows.count++] = window;
  return 0;
}

static int take_spans(spans_t *spans, const struct message *message) {
  const struct span *given = (const void *)message->data;
  int status = 0;

  for (size_t i = 0; status == 0 && i < message->size / sizeof(*given); i++)
    status = array_push(spans, given[i]);
  return status;
}

static int take_part(struct answer *answer, const struct message *message) {
  switch (message->type) {
  case MESSAGE_TARGETS:
    return targets_take(message, &answer->targets);
  case MESSAGE_LOADS:
    return loads_take(message, &answer->loads);
  case MESSAGE_SPANS:
    return take_spans(&answer->excerpt.recorded, message);
  case MESSAGE_WINDOW:
    return take_window(&answer->excerpt, message);
  default:
    free(answer->body);
    answer->body = copy_of(message->data, answer->size = message->size);
    return answer->body ? 0 : -ENOMEM;
  }
}

static int wait_for_more(struct channel *channel, uint64_t deadline,
                         int client) {
  struct pollfd fds[] = {{.fd = channel->fd, .events = POLLIN},
                         {.fd = client, .events = POLLRDHUP}};
  uint64_t now = clock_now();

  if (now >= deadline)
    return -ETIMEDOUT;

  struct timespec left = clock_timespec(deadline - now);
  ppoll(fds, COUNT_OF(fds), &left, NULL);
  return fds[1].revents ? -ECANCELED : channel_receive(channel);
}

static int explain(int status, struct error *error) {
  switch (status) {
  case -ETIMEDOUT:
    return fail(error, ETIMEDOUT,
                "the profile service did not finish in time (see Timeout)");
  case -EPIPE:
    return fail(error, EPIPE,
                "the profile service is busy or has ended; try again");
  default:
    return fail_errno(error, status);
  }
}

int order_place(int connection, const struct order *order, uint64_t deadline,
                int client, struct answer *ret, struct error *error) {
  struct channel channel = {.fd = connection, .max_size = MAX_SERVICE_MESSAGE};
  const struct ending *ending = NULL;
  struct message message;
  int status = channel_put(&channel, 0, order, sizeof(*order));

  ret->excerpt.wanted = order->span;
  if (status == 0)
    status = channel_flush(&channel);
  while (status == 0 && !ending &&
         (status = channel_next(&channel, &message)) >= 0) {
    if (status > 0 && message.type == MESSAGE_END)
      ending = (const void *)message.data;
    else
      status = status > 0 ? take_part(ret, &message)
                          : wait_for_more(&channel, deadline, client);
  }
  if (ending) {

    *error = ending->error;
    status = ending->status;
  } else {
    explain(status, error);
  }
  channel_close(&channel);
  return status;
}
