// SPDX-License-Identifier: MIT
#include "why/places.h"

#include "base/text.h"
#include "unit.h"

static struct activity_total totals[NR_ACTIVITIES];

static struct profile *begin(void) {
  struct profile *profile = profile_new();

  memset(totals, 0, sizeof(totals));
  assert_int_equal(profile_add_type(profile, "samples", "count"), 0);
  assert_int_equal(profile_add_type(profile, "time", "nanoseconds"), 0);
  return profile;
}

/* The leaf comes first. A frame such as "/lib/libc.so.6" changes the file. */
static void add(struct profile *profile, int thread, const char *wait,
                int64_t count, double seconds, const char *frames) {
  struct profile_label labels[] = {{.key = PROFILE_TID, .number = thread},
                                   {.key = PROFILE_WAIT, .text = wait}};
  uint32_t stack[16], depth = 0, mapping = 0;
  char text[256], *rest = text;

  text_format(text, sizeof(text), "%s", frames);
  for (const char *name; (name = strsep(&rest, " "));)
    if (*name == '/' || strcmp(name, PROFILE_KERNEL) == 0)
      mapping =
          profile_add_mapping(profile, &(struct profile_mapping){.file = name});
    else
      stack[depth++] = profile_add_frame(profile, mapping, name);
  assert_int_equal(
      profile_add_sample(
          profile,
          &(struct profile_sample){stack, labels,
                                   (int64_t[]){count, (int64_t)(seconds * 1e9)},
                                   depth, wait ? 2 : 1}),
      0);
}

static void end(struct profile *profile) {
  assert_int_equal(places_find(profile, 10, totals), 0);
  profile_free(profile);
}

TEST(a_stack_has_an_activity_and_a_function_of_the_program) {
  static const struct {
    const char *wait, *frames;
    enum activity activity;
    const char *function, *callee;
  } cases[] = {
      {NULL, "/lib/libc.so.6 fancy_copy /app parse.isra.0 main",
       ACTIVITY_RUNNING, "parse", "fancy_copy"},
      {NULL, "/usr/lib/libz.so.1 deflate /app send_page", ACTIVITY_RUNNING,
       "send_page", "deflate"},
      {NULL, "/usr/lib/liblzma.so.5 liblzma.so.5+0x10 lzma_code /xz xz+0x20",
       ACTIVITY_RUNNING, "lzma_code", ""},
      {NULL, "/lib/libc.so.6 memcpy /app app+0x20 _start", ACTIVITY_RUNNING, "",
       "memcpy"},
      {NULL, "call_stub /lib/libjvm.so JavaCalls::call", ACTIVITY_RUNNING, "",
       ""},
      {NULL, "[kernel] clear_page handle_mm_fault /app fill", ACTIVITY_FAULTING,
       "fill", "the kernel"},
      {NULL, "[kernel] try_to_free_mem_cgroup_pages handle_mm_fault /app fill",
       ACTIVITY_RECLAIMING, "fill", "the kernel"},
      {"disk", "[kernel] do_swap_page /app look_up", ACTIVITY_PAGING, "look_up",
       "the kernel"},
      {"disk", "[kernel] ext4_sync_file /lib/libc.so.6 fsync /app save",
       ACTIVITY_DISK, "save", "fsync"},
      {"sleep", "/postgres WaitLatch pg_sleep ExecResult", ACTIVITY_SLEEP,
       "pg_sleep", "WaitLatch"},
      {"idle", "[kernel] do_epoll_wait /app loop", ACTIVITY_LISTENING, "loop",
       "the kernel"},
      {"idle", "[kernel] futex_wait /app worker", ACTIVITY_IDLE, "worker",
       "the kernel"},
  };

  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    struct profile *profile = begin();
    const struct place *place = totals[cases[i].activity].places;

    add(profile, 1, cases[i].wait, 1, 2, cases[i].frames);
    end(profile);
    assert_near(place->time, 0.2);
    assert_string_equal(place->function, cases[i].function);
    assert_string_equal(place->callee, cases[i].callee);
  }
}

TEST(the_largest_places_are_kept_and_the_total_has_all) {
  const struct activity_total *running = &totals[ACTIVITY_RUNNING];
  struct profile *profile = begin();
  double shares[MAX_PLACES];
  char frames[32];

  for (int i = 1; i <= 7; i++) {
    text_format(frames, sizeof(frames), "/app f%d", i * 3 % 7);
    add(profile, 1, NULL, i, i, frames);
  }
  add(profile, 2, NULL, 12, 12, "/app f3 retry");
  add(profile, 3, NULL, 99, 99, "[kernel] worker_thread kthread");
  assert_int_equal(places_find(profile, 10, totals), 0);
  assert_near(running->time, 4);
  assert_int_equal(running->nr_places, MAX_PLACES);
  assert_string_equal(running->places[0].function, "f3");
  assert_string_equal(running->places[0].caller, "retry");
  assert_near(running->places[0].threads, 2);
  assert_near(running->places[MAX_PLACES - 1].time, 0.4);
  assert_int_equal(places_weigh(profile, running, shares), 0);
  assert_near(shares[0], 13.0 / 139);
  profile_free(profile);
}

TEST(a_thread_that_also_waits_for_requests_is_not_dedicated) {
  const struct place *places = totals[ACTIVITY_SLEEP].places;
  struct profile *profile = begin();

  add(profile, 1, "sleep", 50, 10, "/app chore");
  add(profile, 2, "sleep", 50, 9.9, "/app back_off");
  add(profile, 2, "idle", 50, 0.1, "[kernel] tcp_recvmsg /app next_request");
  end(profile);
  assert_near(places[0].dedicated, 1);
  assert_string_equal(places[1].function, "back_off");
  assert_true(places[1].dedicated == 0);
}

SUITE(PLAIN(a_stack_has_an_activity_and_a_function_of_the_program),
      PLAIN(the_largest_places_are_kept_and_the_total_has_all),
      PLAIN(a_thread_that_also_waits_for_requests_is_not_dedicated));
