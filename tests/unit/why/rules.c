// SPDX-License-Identifier: MIT
#include "why/rules.h"

#include "base/file.h"
#include "base/json_members.h"
#include "base/text.h"
#include "unit.h"
#include "unit/why/stored.h"
#include "why/print.h"

#include <fcntl.h>

#define STORED SOURCE_DIR "/tests/unit/why/evidence"

/* "neighbour backup, lock reserve". */
static const char *causes_of(const struct evidence *evidence) {
  static char list[1024];
  struct diagnosis diagnosis;
  double shares = 0;

  diagnose(evidence, &diagnosis);
  *list = '\0';
  for (size_t i = 0; i < diagnosis.nr_causes; i++) {
    const struct cause *cause = &diagnosis.causes[i];
    const char *name = cause->kind == CAUSE_NEIGHBOUR
                           ? evidence->neighbours->name
                       : cause->place ? cause->place->function
                                      : "";

    text_append(list, sizeof(list), "%s%s%s%s", i ? ", " : "",
                cause_kind_names[cause->kind], *name ? " " : "", name);
    assert_true(cause->share > 0 &&
                (i == 0 || cause->share <= cause[-1].share));
    shares += cause->share;
  }
  assert_true(shares <= 1.0001);
  return list;
}

/* Each file was recorded from a real service: see tests/bench/incidents.py. */
TEST(stored_incidents_have_their_causes) {
  DIR *folder = dir_open(AT_FDCWD, STORED);
  size_t count = 0;

  assert_non_null(folder);
  for (struct dirent *entry; (entry = readdir(folder));) {
    struct error error;
    yajl_val file;

    if (!text_ends_with(entry->d_name, ".json"))
      continue;
    assert_int_equal(json_load(dirfd(folder), entry->d_name, &file, &error), 0);

    struct evidence *evidence = evidence_of_json(json_get(file, "measured"));
    if (strcmp(causes_of(evidence), member_text(file, "causes")) != 0)
      print_error("in %s:\n", entry->d_name);
    assert_string_equal(causes_of(evidence), member_text(file, "causes"));
    free(evidence);
    yajl_tree_free(file);
    count++;
  }
  closedir(folder);
  assert_true(count >= 24);
}

/* The members of the JSON, with ' for ". Later ones do not replace earlier. */
static struct evidence *made_up(const char *members) {
  char text[2048];
  struct error error;
  yajl_val object;

  text_format(text, sizeof(text),
              "{%s, 'target': 'web', 'argument': 'web', 'seconds': 5, "
              "'allowed_cpus': 2, 'has_wait_profile': true}",
              members);
  for (char *at = text; (at = strchr(at, '\''));)
    *at = '"';
  assert_int_equal(json_parse(text, &object, &error), 0);

  struct evidence *evidence = evidence_of_json(object);
  yajl_tree_free(object);
  return evidence;
}

static void check(const char *members, const char *causes, const char *words) {
  struct evidence *evidence = made_up(members);
  char *text = why_text(evidence);

  assert_string_equal(causes_of(evidence), causes);
  assert_contains(text, words);
  assert_null(strstr(text, "nan"));
  free(text);
  free(evidence);
}

#define HOG                                                                    \
  ", 'neighbours': [{'name': 'hog', 'argument': 'hog', 'caused': 0.36}]"
#define ONE(activity, time, more)                                              \
  "'" activity "': {'time': " #time ", " more                                  \
  ", 'places': [{'function': 'f', 'time': " #time ", " more "}]}"
#define DOING(activities) ", 'activities': {" activities "}"
#define LISTENER(count) ", " ONE("listening", 1, "'count': " #count)

TEST(a_wait_for_a_cpu_is_blamed_on_whoever_had_it) {
  check("'running': 0.6, 'waiting': 0.4, 'waiting_others': 0.4" HOG,
        "neighbour hog",
        "web waited for a CPU for 40% of the time that it wanted one.\n"
        "  hog had the CPU for 90% of that.\n");
  check("'running': 2, 'waiting': 3, 'waiting_others': 0.1", "own_threads",
        "5.0 threads were ready to run, and it may use 2 CPUs");
  check("'running': 0.2, 'waiting': 0, 'limited': 0.8, 'limit_cgroup': '/pod', "
        "'limit_cpus': 0.5, 'limit_reached': 1, 'limit_is_above': true",
        "limit",
        "/pod may use 0.5 CPUs, and reached that in 100% of its cpu.max "
        "periods.\n  That is a parent");
}

TEST(the_waits_of_a_healthy_service_are_no_cause) {
  /* Its client shares its CPU. */
  check("'running': 0.5, 'waiting': 0.4, 'waiting_others': 0.4, "
        "'waiting_brief': 0.35" HOG,
        "code", "Its waits for a CPU were brief");
  /* Its threads wake each other, and have room. */
  check("'running': 1, 'waiting': 0.4, 'waiting_others': 0", "code",
        "Nothing keeps web waiting");
  check("'running': 0.001, 'waiting': 0.009, 'waiting_others': 0.009" HOG, "",
        "it mostly waits for work");
  check("'running': 0.95, 'waiting': 0, 'limited': 0.05", "code",
        "Nothing keeps web waiting");
}

TEST(what_is_no_kind_of_cause_is_still_said) {
  check("'running': 0.5, 'waiting': 0.5, 'waiting_others': 0.5, "
        "'waiting_kernel': 0.5",
        "code", "It waited for the kernel's threads for 50%");
  check("'running': 0.5, 'waiting': 0, 'stolen': 0.3", "code",
        "The hypervisor took 30%");
  check("'running': 0, 'waiting': 0, 'oom_kills': 0.2", "",
        "killed some of its processes");
  check("'seconds': 0, 'has_ended': true", "", "web has no processes");
  check("'seconds': 2, 'has_ended': true, 'running': 1, 'waiting': 0", "code",
        "In 2.0 s, the busy time of web was 100% running.\nAfter that time it "
        "had no");
}

TEST(stall_times_stand_in_for_what_needs_bpf) {
  check("'running': 0.001, 'cpu_some': 0.001, 'throttled': 0.5", "", "Nothing");
  check("'running': 0.001, 'throttled': 0.5", "", "web used 0.00 CPUs");
  check("'running': 8, 'allowed_cpus': 8, 'cpu_some': 1, 'cpu_full': 0",
        "own_threads", "web used 8.00 CPUs");
  check("'running': 0.5, 'cpu_some': 0.5, 'cpu_full': 0.5", "neighbour",
        "For 100% of that, other cgroups had the CPU.");
  check("'running': 0.2, 'cpu_some': 0.8, 'cpu_full': 0.8, 'throttled': 0.8",
        "limit", "80%");
  check("'has_wait_profile': false, 'running': 0.1, 'io_some': 0.8", "disk",
        "--collect io,pressure");
  check("'has_wait_profile': false, 'running': 0.1, 'io_some': 0.8, "
        "'memory_some': 0.8",
        "memory", "stall on memory for 80%");
  check("'has_wait_profile': false, 'running': 0", "",
        "that cgperf can see on this host.");
}

TEST(stalls_need_both_slow_instructions_and_misses) {
  const char *const counts = "'running': 1, 'waiting': 0, 'instructions': 1e9";
  char text[256];

  text_format(text, sizeof(text), "%s, 'cycles': 3e9, 'cache_misses': 9e6",
              counts);
  check(text, "hardware",
        "3.0 cycles for each instruction.\n  It missed the last-level cache "
        "9.0 times");
  text_format(text, sizeof(text), "%s, 'cycles': 3e9, 'cache_misses': 1e5",
              counts);
  check(text, "code", "Nothing keeps web waiting");
  text_format(text, sizeof(text), "%s, 'cycles': 1e9, 'cache_misses': 9e6",
              counts);
  check(text, "code", "Nothing keeps web waiting");
}

#define QUIET "'running': 0.01, 'waiting': 0"

TEST(a_timer_is_not_a_sleep_in_a_request) {
  check(QUIET DOING(
            ONE("sleep", 1, "'count': 100, 'threads': 1, 'dedicated': 1")),
        "sleep f", "web slept for 99% of its busy time, mostly in f.");
  check(
      QUIET DOING(ONE("sleep", 1, "'count': 5, 'threads': 1, 'dedicated': 1")),
      "", "Nothing is wrong with web");
  check(
      QUIET DOING(ONE("sleep", 1, "'count': 100, 'threads': 1, 'dedicated': 1")
                      LISTENER(500)),
      "", "Nothing is wrong with web");
  check(
      QUIET DOING(ONE("sleep", 1, "'count': 100, 'threads': 1, 'dedicated': 0")
                      LISTENER(100)),
      "sleep f", "slept");
  check(
      QUIET DOING(ONE("sleep", 4, "'count': 400, 'threads': 4, 'dedicated': 4")
                      LISTENER(400)),
      "sleep f", "slept");
  check("'running': 1, 'waiting': 0" DOING(
            ONE("sleep", 1, "'count': 100, 'threads': 1, 'dedicated': 1")),
        "code", "Nothing keeps web waiting");
}

TEST(a_subscriber_is_not_a_hung_request) {
  check(QUIET DOING(
            ONE("network", 1, "'count': 1, 'threads': 1, 'dedicated': 1")),
        "network f",
        "One thread was blocked there without a break. Either an answer");
  check("'running': 1, 'waiting': 0" DOING(
            ONE("network", 1, "'count': 1, 'threads': 1, 'dedicated': 1")),
        "code", "Nothing keeps web waiting");
}

TEST(workers_that_take_turns_to_accept_are_idle) {
  check(QUIET DOING(ONE("lock", 3, "'count': 3") LISTENER(1)), "",
        "the wait in f delays anyone: cgperf assumed that idle workers");
  check(QUIET DOING(ONE("lock", 3, "'count': 3") ", " ONE("listening", 9,
                                                          "'count': 9")),
        "lock f", "waited for a lock");
}

TEST(a_stuck_target_is_not_called_healthy) {
  check(QUIET DOING(ONE("stopped", 1, "'count': 1")), "",
        "blocked.\nOne thread was stopped by a signal");
  check(QUIET DOING(ONE("full_pipe", 2, "'count': 2")), "",
        "2.0 threads were blocked on a full pipe, in f.");
  check(QUIET ", 'seconds': 0.3", "", "It was watched too briefly");
}

TEST(a_queue_behind_a_throttled_holder_is_the_limits_doing) {
  check("'running': 0.1, 'waiting': 0, 'limited': 0.9" DOING(
            ONE("lock", 3, "'count': 500")),
        "limit", "other threads waited for locks");
  check("'running': 0.1, 'waiting': 0, 'limited': 0.9" DOING(
            ONE("lock", 3, "'count': 3")),
        "lock f, limit", "waited for a lock");
}

TEST(reading_what_memory_could_not_keep_is_not_the_disks_fault) {
  check(QUIET ", 'io_some': 0.9, 'memory_some': 0.9" DOING(
            ONE("disk", 0.9, "'count': 500")),
        "memory f", "reading pages back in");
  check(QUIET ", 'io_some': 0.9, 'memory_some': 0" DOING(
            ONE("disk", 0.9, "'count': 500")),
        "disk f", "waited for a disk");
}

#define F_IS_60_PERCENT                                                        \
  "'running': 1, 'waiting': 0, 'activities': {'running': {'time': 1, "         \
  "'count': 500, "                                                             \
  "'places': [{'function': 'f', 'time': 0.6, 'count': 300}]}}, 'earlier': "

TEST(a_change_must_be_large_and_beyond_chance) {
  check(F_IS_60_PERCENT
        "[{'seconds_ago': 3600, 'time': 1, 'count': 60, 'shares': [0.05]}]",
        "code f", "f had 5% of its CPU time 1 hour ago, and has 60% now.");
  check(F_IS_60_PERCENT
        "[{'seconds_ago': 600, 'time': 1, 'count': 4, 'shares': [0.25]}]",
        "code f", "no clear change from 10 minutes ago");
  check(F_IS_60_PERCENT
        "[{'seconds_ago': 30, 'time': 0.2, 'count': 900, 'shares': [0.5]}]",
        "code f",
        "history:\n  Its code ran on 0.20 CPUs 30 seconds ago, and runs on "
        "1.00 now.");
  check(F_IS_60_PERCENT
        "[{'seconds_ago': 3600, 'time': 1, 'count': 60, 'shares': [0.6]}, "
        "{'seconds_ago': 86400, 'time': 1, 'count': 60, 'shares': [0]}]",
        "code f", "f had 0% of its CPU time 1 day ago");
}

TEST(a_name_is_no_command) {
  struct evidence *evidence =
      made_up("'running': 0.6, 'waiting': 0.4, 'waiting_others': 0.4" HOG);

  text_format(evidence->neighbours->name, EVIDENCE_TEXT_SIZE,
              "/a\033[2J\302\233é");
  text_format(evidence->neighbours->argument, EVIDENCE_TEXT_SIZE, "/it's $(x)");

  char *text = why_text(evidence);
  assert_contains(text, "neighbour.svg '/it'\\''s $(x)'\n");
  assert_contains(text, "/a?[2J??é had the CPU");
  free(text);
  free(evidence);
}

SUITE(PLAIN(stored_incidents_have_their_causes),
      PLAIN(a_wait_for_a_cpu_is_blamed_on_whoever_had_it),
      PLAIN(the_waits_of_a_healthy_service_are_no_cause),
      PLAIN(what_is_no_kind_of_cause_is_still_said),
      PLAIN(stall_times_stand_in_for_what_needs_bpf),
      PLAIN(stalls_need_both_slow_instructions_and_misses),
      PLAIN(a_timer_is_not_a_sleep_in_a_request),
      PLAIN(a_subscriber_is_not_a_hung_request),
      PLAIN(workers_that_take_turns_to_accept_are_idle),
      PLAIN(a_stuck_target_is_not_called_healthy),
      PLAIN(a_queue_behind_a_throttled_holder_is_the_limits_doing),
      PLAIN(reading_what_memory_could_not_keep_is_not_the_disks_fault),
      PLAIN(a_change_must_be_large_and_beyond_chance),
      PLAIN(a_name_is_no_command));
