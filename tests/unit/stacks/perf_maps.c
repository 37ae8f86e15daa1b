// SPDX-License-Identifier: MIT
#include "stacks/perf_maps.h"

#include "base/channel.h"
#include "base/clock.h"
#include "base/text.h"
#include "unit.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Sends the opener's answer before the question. */
static void offer_map(int socket) {
  int fd = openat(fixture.root, "perf.map", O_RDONLY | O_CLOEXEC);

  assert_int_equal(packet_send(socket, &(struct file_answer){0},
                               sizeof(struct file_answer), fd),
                   0);
  close(fd);
}

TEST(perf_maps_and_binaries_share_their_room_until_the_maps_are_idle) {
  struct library library;
  struct perf_maps maps = {.library = &library};
  char text[8192] = "";
  bool is_cut = false;
  int ends[2];

  for (int i = 1; i <= 200; i++)
    text_append(text, sizeof(text), "%x 10 function\n", 16 * i);
  fixture_file("perf.map", "%s", text);
  assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
  library_init(&library, ends[0], 4096);
  for (uint64_t program = 1; program <= 4; program++) {
    offer_map(ends[1]);
    assert_string_equal(perf_maps_find(&maps,
                                       &(struct user_state){.program = program},
                                       16, &is_cut),
                        "function");
  }
  assert_true(is_cut);
  assert_in_range(library_room(&library), 1, 512);

  library.now += 61 * NS_PER_SECOND;
  perf_maps_sweep(&maps);
  assert_int_equal(library.bytes, 0);
  perf_maps_done(&maps);
  library_done(&library);
  close(ends[0]);
  close(ends[1]);
}

TEST(a_perf_map_that_is_written_anew_is_read_anew) {
  struct library library;
  struct perf_maps maps = {.library = &library};
  struct user_state user = {.program = 1};
  bool is_cut = false;
  int ends[2];

  fixture_file("perf.map", "10 10 old\n30 10 gone\n");
  assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
  library_init(&library, ends[0], 1 << 20);
  offer_map(ends[1]);
  assert_string_equal(perf_maps_find(&maps, &user, 0x10, &is_cut), "old");

  fixture_file("perf.map", "10 10 new\n20 10 more\n40 10 most\n");
  library.now++;
  assert_string_equal(perf_maps_find(&maps, &user, 0x10, &is_cut), "new");
  assert_null(perf_maps_find(&maps, &user, 0x30, &is_cut));
  perf_maps_done(&maps);
  library_done(&library);
  close(ends[0]);
  close(ends[1]);
}

SUITE(WITH_FIXTURE(a_perf_map_that_is_written_anew_is_read_anew),
      WITH_FIXTURE(
          perf_maps_and_binaries_share_their_room_until_the_maps_are_idle));
