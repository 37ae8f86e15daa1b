// SPDX-License-Identifier: MIT
/*
 * Hardware that the guest does not have, as trees written from the kernel's
 * resctrl documentation. Thread 100 is in the subject's cgroup.
 */
#include "rdt/rdt.h"
#include "unit.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROOT "sys/fs/resctrl/"
#define INFO ROOT "info/L3_MON/"
#define GROUP ROOT "mon_groups/runc/"
#define ALL_EVENTS "llc_occupancy\nmbm_total_bytes\nmbm_local_bytes\n"

static struct tree *tree;
static struct rdt *rdt;
static struct rdt_subject *subject;
static char made[PATH_MAX];

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
int __real_mkdirat(int dir, const char *path, mode_t mode);
int __wrap_mkdirat(int dir, const char *path, mode_t mode);

/* The kernel fills a new group with files. */
int __wrap_mkdirat(int dir, const char *path, mode_t mode) {
  char file[2 * PATH_MAX];
  int status = __real_mkdirat(dir, path, mode);

  text_format(made, sizeof(made), ROOT "%s/mbm_L3_assignments", path);
  fixture_file(made, "%s", "");
  text_format(file, sizeof(file), ROOT "%s/tasks", path);
  fixture_file(file, "%s", "");
  return status;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void begin(const char *features, size_t max_rmids) {
  char stat[64];
  struct error error;

  text_format(stat, sizeof(stat), "proc/%d/task/%d/stat", getpid(), getpid());
  fixture_file(
      stat, "1 (x) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 77 0 0 0 0 0 0\n");
  fixture_file("proc/self/mountinfo",
               "1 0 0:1 / /cg rw - cgroup2 x rw\n"
               "2 0 0:2 / /sys/fs/resctrl rw - resctrl x rw\n");
  fixture_file("cg/cgroup.procs", "\n");
  fixture_file("cg/cgroup.threads", "0\n100\n");
  fixture_file(INFO "num_rmids", "256\n");
  fixture_file(INFO "mon_features", "%s", features);
  fixture_file(ROOT "tasks", "100\n");
  fixture_file(GROUP "tasks", "100\n");
  fixture_folder(ROOT "mon_data/mon_L3_00");

  assert_int_equal(tree_new(&fixture, (struct tree_observer){0}, &tree, &error),
                   0);
  tree_scan(tree);
  assert_int_equal(rdt_new(&fixture, tree, max_rmids, &rdt), 0);
  subject = rdt_subject_new(rdt);
  assert_int_equal(array_push(&subject->cgroups, tree->root), 0);
}

static void end(void) {
  rdt_subject_free(rdt, subject);
  rdt_free(rdt);
  tree_free(tree);
}

static void set(const char *domain, const char *total, const char *local) {
  const char *const files[][2] = {{"llc_occupancy", "4096"},
                                  {"mbm_total_bytes", total},
                                  {"mbm_local_bytes", local}};

  for (size_t i = 0; i < COUNT_OF(files); i++) {
    char path[PATH_MAX];

    text_format(path, sizeof(path), GROUP "mon_data/%s/%s", domain,
                files[i][0]);
    if (files[i][1])
      fixture_file(path, "%s\n", files[i][1]);
  }
}

static size_t update(void) {
  struct rdt_status status;

  assert_true(rdt_is_usable(rdt));
  rdt_update(rdt, false, &status);
  assert_int_equal(status.errors, 0);
  return status.rmids;
}

static const double *after(const char *total, const char *local) {
  set("mon_L3_00", total, local);
  update();
  return subject->total.of;
}

TEST(a_counter_that_falls_or_is_a_word_gives_no_rate) {
  static const char *const faults[] = {"Unassigned", "Unavailable", "Error"};

  begin(ALL_EVENTS, 0);
  after("688128", "0");
  assert_true(isnan(after("0", "0")[RDT_BANDWIDTH]));
  assert_near(subject->total.of[RDT_BANDWIDTH_LOCAL], 0);
  assert_true(after("100", "0")[RDT_BANDWIDTH] > 0);
  for (size_t i = 0; i < COUNT_OF(faults); i++) {
    assert_true(isnan(after(faults[i], "0")[RDT_BANDWIDTH]));
    assert_near(subject->total.of[RDT_LLC_OCCUPANCY], 4096);
    assert_true(isnan(after("500", "0")[RDT_BANDWIDTH]));
    assert_near(after("500", "0")[RDT_BANDWIDTH], 0);
  }
  end();
}

TEST(occupancy_that_still_grows_is_withheld) {
  static const int readings[] = {0, 1000, 2000, 2050, 9000};

  begin("llc_occupancy\n", 0);
  for (size_t i = 0; i < COUNT_OF(readings); i++) {
    fixture_file(GROUP "mon_data/mon_L3_00/llc_occupancy", "%d\n", readings[i]);
    update();
    assert_int_equal(!isnan(subject->total.of[RDT_LLC_OCCUPANCY]), i >= 3);
  }
  end();
}

TEST(mpam_has_no_local_bandwidth) {
  begin("llc_occupancy\nmbm_total_bytes\n", 0);
  after("0", NULL);
  const double *values = after("64", NULL);
  assert_true(values[RDT_BANDWIDTH] > 0);
  assert_true(isnan(values[RDT_BANDWIDTH_LOCAL]));
  assert_true(isnan(values[RDT_BANDWIDTH_REMOTE]));
  end();
}

TEST(only_l3_domains_are_added_up_whatever_their_ids) {
  begin(ALL_EVENTS, 0);
  fixture_folder(ROOT "mon_data/mon_L3_108/mon_sub_L3_00");
  fixture_folder(ROOT "mon_data/mon_PERF_PKG_00");
  fixture_file(GROUP "mon_data/mon_PERF_PKG_00/core_energy", "12.5\n");
  set("mon_L3_108", "0", "0");
  set("mon_L3_108/mon_sub_L3_00", "0", "0");
  after("0", "0");
  after("400", "300");
  const double *values = after("800", "600");
  assert_int_equal(subject->domains.count, 2);
  assert_int_equal(
      subject->domains.items[0].domain + subject->domains.items[1].domain, 108);
  assert_near(values[RDT_LLC_OCCUPANCY], 8192);
  assert_near(values[RDT_BANDWIDTH_REMOTE], values[RDT_BANDWIDTH] / 4);
  assert_near(values[RDT_COVERAGE], 100);
  end();
}

TEST(redefined_events_give_no_remote_bandwidth) {
  begin(ALL_EVENTS "mbm_total_bytes_config\nmbm_local_bytes_config\n", 0);
  fixture_file(INFO "mbm_total_bytes_config", "0=0x7f;1=0x7f\n");
  fixture_file(INFO "mbm_local_bytes_config", "0=0x15;1=0x15\n");
  after("0", "0");
  assert_true(after("400", "300")[RDT_BANDWIDTH_REMOTE] > 0);
  fixture_file(INFO "mbm_total_bytes_config", "0=0x7f;1=0x33\n");
  assert_true(isnan(after("800", "600")[RDT_BANDWIDTH_REMOTE]));
  end();
}

TEST(assignable_counters_are_a_budget_and_get_assigned) {
  char request[128];

  begin(ALL_EVENTS, RDT_DEFAULT_BUDGET);
  fixture_remove(GROUP);
  fixture_file(INFO "mbm_assign_mode", "[mbm_event]\ndefault\n");
  fixture_file(INFO "available_mbm_cntrs", "0=30;1=5\n");
  assert_int_equal(update(), 0);
  fixture_file(INFO "available_mbm_cntrs", "0=30;1=6\n");
  assert_int_equal(update(), 1);
  assert_int_equal(
      file_read_short(fixture.root, made, request, sizeof(request)), 0);
  assert_string_equal(request, "mbm_total_bytes:*=e\nmbm_local_bytes:*=e");
  end();
}

TEST(a_reset_that_was_taken_for_an_overflow_gives_no_rate) {
  begin(ALL_EVENTS, 0);
  after("1000", "0");
  assert_true(isnan(after("1125899906842624", "0")[RDT_BANDWIDTH]));
  assert_true(after("1125899906842688", "0")[RDT_BANDWIDTH] > 0);
  end();
}

TEST(nor_do_refiltered_events_give_remote_bandwidth) {
  static const char filter[] =
      INFO "event_configs/mbm_local_bytes/event_filter";

  begin(ALL_EVENTS, 0);
  fixture_file(INFO "mbm_assign_mode", "[mbm_event]\ndefault\n");
  fixture_file(
      filter,
      "local_reads,local_non_temporal_writes,local_reads_slow_memory\n");
  after("0", "0");
  assert_true(after("400", "300")[RDT_BANDWIDTH_REMOTE] > 0);
  fixture_file(filter, "local_reads\n");
  assert_true(isnan(after("800", "600")[RDT_BANDWIDTH_REMOTE]));
  end();
}

TEST(threads_are_found_where_the_default_class_lists_none) {
  begin(ALL_EVENTS, RDT_DEFAULT_BUDGET);
  fixture_remove(GROUP);
  fixture_file(ROOT "tasks", "%s", "");
  assert_int_equal(update(), 1);
  end();
}

TEST(a_thread_keeps_the_throttle_of_its_cpus_class) {
  begin(ALL_EVENTS, RDT_DEFAULT_BUDGET);
  fixture_remove(GROUP);
  fixture_file("cg/cgroup.threads", "%d\n", getpid());
  fixture_file(ROOT "tasks", "%d\n", getpid());
  fixture_folder(ROOT "slow/mon_groups");
  fixture_file(ROOT "slow/tasks", "%s", "");
  fixture_file(ROOT "slow/cpus_list", "0-8191\n");
  fixture_file("proc/self/mountinfo",
               "2 0 0:2 / /sys/fs/resctrl rw - resctrl x rw,mba_MBps\n");
  assert_int_equal(update(), 0);
  fixture_file(ROOT "slow/cpus_list", "\n");
  assert_int_equal(update(), 1);
  end();
}

SUITE(WITH_FIXTURE(a_reset_that_was_taken_for_an_overflow_gives_no_rate),
      WITH_FIXTURE(nor_do_refiltered_events_give_remote_bandwidth),
      WITH_FIXTURE(threads_are_found_where_the_default_class_lists_none),
      WITH_FIXTURE(a_thread_keeps_the_throttle_of_its_cpus_class),
      WITH_FIXTURE(a_counter_that_falls_or_is_a_word_gives_no_rate),
      WITH_FIXTURE(occupancy_that_still_grows_is_withheld),
      WITH_FIXTURE(mpam_has_no_local_bandwidth),
      WITH_FIXTURE(only_l3_domains_are_added_up_whatever_their_ids),
      WITH_FIXTURE(redefined_events_give_no_remote_bandwidth),
      WITH_FIXTURE(assignable_counters_are_a_budget_and_get_assigned));
