// SPDX-License-Identifier: MIT
#include "replay/replay.h"

#include "base/text.h"
#include "faults/faults.h"
#include "metrics/group_file.h"
#include "monitor/contention_stage.h"

#include <poll.h>
#include <sys/resource.h>

/* Only rounding may part a value from the one that a test states. */
#define ROUNDING 1e-12

struct replay replay;

static char log_text[1 << 16];
static size_t blocks_before;
static int descriptors_before;

static void keep_message(int level, const char *message) {
  (void)level;
  text_append(log_text, sizeof(log_text), "%s\n", message);
}

int logged(const char *text) {
  int count = 0;

  for (const char *at = log_text; (at = strstr(at, text)); at++)
    count++;
  return count;
}

/* Does the job of the plugin's thread "cgperf follow". */
static void follow(void) {
  struct pollfd events = {.fd = monitor_fd(replay.monitor), .events = POLLIN};

  for (int i = 0; !replay.stalled && poll(&events, 1, 0) > 0; i++) {
    assert_true(i < 100); /* or that thread would never sleep */
    replay.in_library = true;
    monitor_follow(replay.monitor);
    replay.in_library = false;
  }
}

static void make_fixture(void) {
  assert_int_equal(fixture_set_up(NULL), 0);
  text_format(replay.settings.host_root, PATH_MAX, "%s", fixture.prefix);
  *log_text = '\0';
  replay.read_at = 0;
}

int replay_set_up(void **state) {
  struct rlimit limit;
  struct error error;

  /* The library would raise it, and so make other calls the first time. */
  assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
  limit.rlim_cur = limit.rlim_max;
  assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);

  replay = (struct replay){0};
  log_set_sink(keep_message);
  blocks_before = fault_blocks_held();
  descriptors_before = fault_descriptors_open();
  assert_int_equal(settings_init(&replay.settings, &error), 0);
  make_fixture();
  return engine_kind_parse(*state, &replay.settings.engine, &error);
}

void stop(void) {
  machine.after_change = NULL;
  replay.in_library = true;
  monitor_free(replay.monitor);
  replay.in_library = false;
  replay.monitor = NULL;
}

static void remove_fixture(void) {
  stop();
  snapshot_done(&replay.snapshot);
  fixture_tear_down(NULL);
  assert_int_equal(fault_descriptors_open(), descriptors_before);
  assert_int_equal(perf_events_open(), 0);
}

void replay_rewind(void) {
  remove_fixture();
  make_fixture();
}

int replay_tear_down(void **state) {
  (void)state;
  remove_fixture();
  settings_done(&replay.settings);
  assert_int_equal(fault_blocks_held(), blocks_before);
  return 0;
}

struct block *select_cgroups(const char *match, const char *name) {
  struct block *block = settings_add_block(&replay.settings);
  struct error error;

  assert_int_equal(block_add_selector(&block->match, match, &error), 0);
  assert_int_equal(block_set_name(block, name, &error), 0);
  return block;
}

void define_groups(const char *json) {
  struct error error;
  yajl_val file;

  assert_int_equal(json_parse(json, &file, &error), 0);
  assert_int_equal(group_file_read(&replay.settings.catalog, file, &error), 0);
  yajl_tree_free(file);
}

void configure(const char *groups) {
  struct error error;

  if (!replay.settings.blocks.count)
    select_cgroups("/*", "%{1}");
  assert_int_equal(settings_default_groups(&replay.settings, groups, &error),
                   0);
  assert_int_equal(settings_finish(&replay.settings, &error), 0);
  assert_int_equal(contention_stage_prepare(&replay.settings, &error), 0);
}

int try_start(struct error *error) {
  replay.in_library = true;
  int status = monitor_new(&replay.settings, &replay.monitor, error);
  replay.in_library = false;
  machine.after_change = status == 0 ? follow : NULL;
  return status;
}

void start(const char *groups) {
  struct error error;

  configure(groups);
  if (try_start(&error) < 0)
    assert_string_equal(error.text, "");
  next_read();
}

void next_read(void) {
  if (replay.read_at) {
    assert_true(machine.now <= replay.read_at + NS_PER_SECOND);
    pass_ms((replay.read_at + NS_PER_SECOND - machine.now) / NS_PER_MS);
  }
  replay.read_at = machine.now;
  replay.in_library = true;
  monitor_read(replay.monitor, &replay.snapshot);
  replay.in_library = false;
}

static bool is_of(const struct value *value, const char *target) {
  return strcmp(value_target(&replay.snapshot, value), target) == 0;
}

double sent(const char *target, const char *label) {
  char its[VALUE_LABEL_SIZE];

  ARRAY_FOREACH (value, &replay.snapshot.values) {
    value_label(value, its);
    if (is_of(value, target) && strcmp(its, label) == 0)
      return value->number;
  }
  return NAN;
}

static void print_values(const char *target) {
  char label[VALUE_LABEL_SIZE];

  print_error("the log:\n%sthe values of %s:\n", log_text, target);
  ARRAY_FOREACH (value, &replay.snapshot.values) {
    value_label(value, label);
    if (is_of(value, target))
      print_error("  %s=%.15g\n", label, value->number);
  }
}

static bool is_sent_as(const char *target, const char *label,
                       const char *text) {
  double got = sent(target, label), wanted;
  const char *end;

  if (strcmp(text, "none") == 0)
    return isnan(got);
  assert_true(text_to_double(text, &end, &wanted) == 0 && !*end);
  return fabs(got - wanted) <= ROUNDING * wanted;
}

void check_values(const char *target, const char *values, bool only,
                  const char *file, int line) {
  char list[1024];
  size_t listed = 0, all = 0;
  bool right = true;

  assert_true(text_format(list, sizeof(list), "%s", values));
  for (char *rest = *list ? list : NULL; rest;) {
    char *text = strsep(&rest, " ");
    const char *label = strsep(&text, "=");

    assert_non_null(text);
    right &= is_sent_as(target, label, text);
    listed += strcmp(text, "none") != 0;
  }
  ARRAY_FOREACH (value, &replay.snapshot.values)
    all += is_of(value, target);
  if (!right || (only && all != listed)) {
    print_values(target);
    print_error("expected%s: %s\n", only ? " only" : "", values);
    _fail(file, line);
  }
}

const char *neighbours_of(const char *target) {
  const struct wait_summary *waits =
      snapshot_waits_of(&replay.snapshot, target);
  static char text[1024];

  *text = '\0';
  for (size_t i = 0; waits && i < waits->nr_neighbours; i++)
    text_append(text, sizeof(text), i ? " %s=%g" : "%s=%g",
                snapshot_name(&replay.snapshot, waits->neighbours[i].name),
                waits->neighbours[i].caused);
  return text;
}

void set_stalls(const char *cgroup, const char *file, int some_ms,
                int full_ms) {
  cgroup_file(cgroup, file,
              "some avg10=1.00 avg60=1.00 avg300=1.00 total=%d\n"
              "full avg10=1.00 avg60=1.00 avg300=1.00 total=%d\n",
              1000 * some_ms, 1000 * full_ms);
}

void set_cpu_stalls(const char *cgroup, int some_ms) {
  make_cgroup(cgroup);
  set_stalls(cgroup, "cpu.pressure", some_ms, 0);
}

const char *targets_sent(void) {
  static char text[1024];
  strings_t names = {0};
  uint32_t last = UINT32_MAX;

  ARRAY_FOREACH (value, &replay.snapshot.values) {
    if (value->target != last && !is_of(value, NAME_SELF))
      strings_add(&names, value_target(&replay.snapshot, value));
    last = value->target;
  }
  strings_sort(&names);
  *text = '\0';
  ARRAY_FOREACH (name, &names)
    text_append(text, sizeof(text), *text ? " %s" : "%s", *name);
  strings_done(&names);
  return text;
}
