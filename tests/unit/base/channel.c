// SPDX-License-Identifier: MIT
#include "base/channel.h"

#include "unit.h"

#include <sys/socket.h>
#include <unistd.h>

static void connect_pair(struct channel *from, struct channel *to) {
  int ends[2];

  assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
  *from = (struct channel){.fd = ends[0]};
  *to = (struct channel){.fd = ends[1], .max_size = 1 << 20};
}

TEST(a_message_larger_than_the_socket_arrives_whole_and_in_order) {
  static char large[(1 << 20) - 3];
  struct channel from, to;
  struct message message;
  size_t offset = 0;

  large[sizeof(large) - 1] = 'z';
  connect_pair(&from, &to);
  assert_int_equal(channel_put(&from, 1, large, sizeof(large)), 0);
  assert_int_equal(channel_put_text(&from, 2, "next"), 0);
  do {
    assert_int_equal(channel_send(&from), 0);
    assert_int_equal(channel_receive(&to), 0);
  } while (channel_next(&to, &message) == 0);
  assert_int_equal(message.size, sizeof(large));
  assert_memory_equal(message.data, large, sizeof(large));

  assert_int_equal(channel_flush(&from), 0);
  channel_close(&from);
  assert_int_equal(channel_await(&to, -1, &message), 1);
  assert_int_equal(message.type, 2);
  assert_string_equal(message_text(&message, &offset), "next");
  assert_null(message_text(&message, &offset));
  assert_int_equal(channel_await(&to, -1, &message), -EPIPE);
  channel_close(&to);
}

TEST(a_message_past_the_limit_is_refused_and_a_text_needs_its_end) {
  struct channel from, to;
  struct message message;

  connect_pair(&from, &to);
  to.max_size = 4;
  assert_int_equal(channel_put(&from, 1, "text", 4), 0);
  assert_int_equal(channel_put_text(&from, 1, "text"), 0);
  assert_int_equal(channel_flush(&from), 0);
  assert_int_equal(channel_await(&to, -1, &message), 1);
  assert_null(message_text(&message, &(size_t){0}));
  assert_int_equal(channel_await(&to, -1, &message), -EMSGSIZE);
  channel_close(&from);
  channel_close(&to);
}

SUITE(PLAIN(a_message_larger_than_the_socket_arrives_whole_and_in_order),
      PLAIN(a_message_past_the_limit_is_refused_and_a_text_needs_its_end));
