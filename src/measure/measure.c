// SPDX-License-Identifier: MIT
#include "measure/measure.h"

#include "base/text.h"
#include "measure/worker.h"
#include "metrics/variant.h"
#include "monitor/monitor.h"

#include <poll.h>
#include <string.h>

/* Others can spoil one run, but a counter that lies spoils them all. */
#define MAX_RUNS 3

#define SWITCH_RUNS 2

/*
 * The groups that are measured together: few enough to fit most PMUs, so that
 * they need not take turns. Any other group is measured alone.
 */
static const char *const rounds[] = {
    "os sched pressure memory io referenced core", "rdt dram", "cache branch",
    "tlb ref", "stalls numa accesses"};

/* The latest run of one workload. */
struct workload_result {
  unsigned count;
  struct work work;
  struct snapshot snapshot;
};

/* One monitor, with some groups and one engine. */
struct round {
  struct measurement *measurement;
  struct worker *worker;
  const char *engine;
  struct error *error;
  struct monitor *monitor; /* NULL to run a workload without one */
  struct workload_result runs[NR_WORKLOADS];
};

int measurement_add(struct measurement *measurement,
                    const struct check *check) {
  if (measurement->on_check)
    measurement->on_check(check);
  return array_push(&measurement->checks, *check);
}

enum result measurement_result(const struct measurement *measurement,
                               const struct group *group) {
  enum result result = RESULT_ABSENT;

  ARRAY_FOREACH (check, &measurement->checks)
    if (check->group == group && check->result > result)
      result = check->result;
  return result;
}

static int wait_for_answer(struct round *round, struct work *ret) {
  struct pollfd fds[] = {
      {.fd = round->measurement->stop, .events = POLLIN},
      {.fd = round->monitor ? monitor_fd(round->monitor) : -1,
       .events = POLLIN},
      {.fd = round->worker->socket, .events = POLLIN}};

  while (!fds[2].revents) {
    if (poll(fds, COUNT_OF(fds), -1) < 0 && errno != EINTR)
      return fail_errno(round->error, -errno);
    if (fds[0].revents)
      return fail(round->error, EINTR, "interrupted");
    if (fds[1].revents)
      monitor_follow(round->monitor);
  }
  return worker_read_answer(round->worker, ret, round->error);
}

/* The worker sleeps between its runs, so each read begins the next run too. */
static int run_workload(struct round *round, enum workload workload) {
  struct workload_result *run = &round->runs[workload];

  run->count++;
  int status = worker_ask(round->worker, workload, round->error);
  if (status == 0)
    status = wait_for_answer(round, &run->work);
  if (status == 0 && round->monitor)
    monitor_read(round->monitor, &run->snapshot);
  return status;
}

static int run_until(struct round *round, enum workload workload,
                     unsigned count) {
  return round->runs[workload].count < count ? run_workload(round, workload)
                                             : 0;
}

static struct observed observe(const struct round *round,
                               const struct known_answer *answer,
                               enum workload workload) {
  const struct workload_result *run = &round->runs[workload];
  const char *target =
      answer->kind == ANSWER_ON_HOST ? NAME_HOST : WORKER_CGROUP;

  return (struct observed){
      run->work, snapshot_value(&run->snapshot, target, answer->label),
      run->snapshot.seconds};
}

/*
 * A counter that lies is wrong, although cgperf has seen that and sent nothing.
 */
static void blame_counters(const struct group_health *health,
                           struct check *check) {
  char events[256] = "";

  for (size_t e = 0; health->variant && e < health->variant->nr_events; e++)
    if (health->filtered >> e & 1)
      text_list(events, sizeof(events), health->variant->events[e].event);
  if (*events)
    text_format(
        check->note, sizeof(check->note),
        "withheld, because %s never moved: filtered, or not on this CPU",
        events);
  else if (health->contradicted)
    text_format(check->note, sizeof(check->note),
                "withheld, because the counts cannot be true");
  if (*events || health->contradicted)
    check->result = RESULT_WRONG;
}

static int add_check(struct round *round, size_t group, struct check *check) {
  check->group = round->measurement->settings->groups[group];
  check->engine = round->engine;
  return measurement_add(round->measurement, check) < 0
             ? fail_errno(round->error, -ENOMEM)
             : 0;
}

static int check_answer(struct round *round, size_t group,
                        const struct known_answer *answer) {
  struct check check = {0};
  bool ran = true;

  for (unsigned count = 1;
       count <= MAX_RUNS && ran && check.result != RESULT_RIGHT; count++) {
    int status =
        answer_has_other(answer) ? run_until(round, answer->other, count) : 0;
    if (status < 0 || (status = run_until(round, answer->workload, count)) < 0)
      return status;

    struct observed own = observe(round, answer, answer->workload);
    struct observed other = observe(round, answer, answer->other);
    answer_judge(answer, &own, &other, &check);
    ran = !*own.work.why_not && !*other.work.why_not;
  }
  if (ran && isnan(check.measured + check.expected)) {
    struct group_health health;

    monitor_group_health(round->monitor, group, &health);
    blame_counters(&health, &check);
  }
  return add_check(round, group, &check);
}

/* Between them, these workloads should move any event that is not rare. */
static int check_events_move(struct round *round, size_t group) {
  static const enum workload workloads[] = {WORK_CHASE, WORK_BRANCHES,
                                            WORK_CODE, WORK_COPY};
  struct check check = {.result = RESULT_RIGHT, .note = "events that moved"};
  const struct group *checked = round->measurement->settings->groups[group];
  struct group_health health;

  monitor_group_health(round->monitor, group, &health);
  for (size_t i = 0; i < COUNT_OF(workloads) && health.still; i++) {
    int status = run_until(round, workloads[i], 1);
    if (status < 0)
      return status;
    monitor_group_health(round->monitor, group, &health);
  }
  if (!health.in_hardware)
    return 0;

  check.expected = check.high = __builtin_popcount(health.in_hardware);
  check.measured = check.expected - __builtin_popcount(health.still);
  check.low = check.measured + __builtin_popcount(health.filtered);
  if (health.filtered)
    blame_counters(&health, &check);
  else if (check.measured == 0)
    check = (struct check){
        .measured = NAN,
        .expected = NAN,
        .low = NAN,
        .high = NAN,
        .note = "its events are all rare, or it never got a counter"};
  text_format(check.name, sizeof(check.name), "%s-events", checked->name);
  return add_check(round, group, &check);
}

/* Whether this CPU's variant of the group has the value. */
static bool gives(const struct round *round, size_t index, const char *label) {
  const struct group *group = round->measurement->settings->groups[index];
  struct group_health health;

  monitor_group_health(round->monitor, index, &health);
  for (size_t i = 0; group->built_in && i < group->nr_series; i++)
    if (strcmp(group->series[i].label, label) == 0)
      return group->source != SOURCE_COUNTERS ||
             (health.variant && health.variant->series & BIT(i));
  return false;
}

static int check_groups(struct round *round) {
  const struct settings *settings = round->measurement->settings;
  int status = 0;

  for (const struct known_answer *answer = answers; answer->label; answer++)
    for (size_t g = 0; g < settings->nr_groups && status == 0; g++)
      if (gives(round, g, answer->label))
        status = check_answer(round, g, answer);
  for (size_t g = 0; g < settings->nr_groups && status == 0; g++)
    status = check_events_move(round, g);
  return status;
}

static int select_scratch_cgroups(struct round *round) {
  struct settings *settings = round->measurement->settings;
  char pattern[64];

  settings_drop_blocks(settings);
  struct block *block = settings_add_block(settings);
  if (!block)
    return fail_errno(round->error, -ENOMEM);
  text_format(pattern, sizeof(pattern), "/%s/*", round->worker->top);

  int status = block_add_selector(&block->match, pattern, round->error);
  if (status == 0)
    status = block_set_name(block, "%{1}", round->error);
  return status < 0 ? status : settings_finish(settings, round->error);
}

/* Starts a monitor for those of `names` that work. With none, it stays NULL. */
static int begin_round(struct round *round, const char *names) {
  struct settings *settings = round->measurement->settings;

  strings_done(&settings->collect);
  ARRAY_FOREACH (group, &round->measurement->groups)
    if (text_has_word(names, " ", (*group)->name) &&
        ((*group)->source != SOURCE_SCHED || settings->engine == ENGINE_BPF) &&
        strings_add(&settings->collect, (*group)->name) < 0)
      return fail_errno(round->error, -ENOMEM);
  if (settings->collect.count == 0)
    return 0;

  int status = select_scratch_cgroups(round);
  if (status == 0)
    status = monitor_new(settings, &round->monitor, round->error);
  if (status == 0)
    monitor_read(round->monitor, &round->runs[WORK_REST].snapshot);
  return status;
}

static void end_round(struct round *round) {
  monitor_free(round->monitor);
  round->monitor = NULL;
  for (struct workload_result *run = round->runs;
       run < round->runs + NR_WORKLOADS; run++) {
    snapshot_done(&run->snapshot);
    *run = (struct workload_result){0};
  }
}

static int check_round(struct round *round, const char *names) {
  int status = begin_round(round, names);

  if (status == 0 && round->monitor)
    status = check_groups(round);
  end_round(round);
  return status;
}

/* Keeps the quickest time of a switch so far. `names` is "" for no monitor. */
static int time_switch(struct round *round, const char *names, double *ns) {
  int status = begin_round(round, names);

  if (status == 0 && (round->monitor || !*names) &&
      (status = run_workload(round, WORK_PING_PONG)) == 0)
    *ns = fmin(*ns, round->runs[WORK_PING_PONG].work.figures[FIGURE_SWITCH_NS]);
  end_round(round);
  return status;
}

/* The runs with and without alternate, because the host's speed drifts. */
static int time_switches(struct round *round, const char *names) {
  struct switch_cost cost = {.engine = round->engine, .base_ns = NAN};
  double with_ns = NAN;
  int status = 0;

  for (int i = 0; i < SWITCH_RUNS && status == 0; i++) {
    status = time_switch(round, "", &cost.base_ns);
    if (status == 0)
      status = time_switch(round, names, &with_ns);
  }
  if (status < 0 || isnan(with_ns + cost.base_ns))
    return status;

  cost.added_ns = with_ns > cost.base_ns ? with_ns - cost.base_ns : NAN;
  ARRAY_FOREACH (name, &round->measurement->settings->collect)
    text_list(cost.groups, sizeof(cost.groups), *name);
  return array_push(&round->measurement->costs, cost) < 0
             ? fail_errno(round->error, -ENOMEM)
             : 0;
}

static bool is_in_a_round(const struct group *group) {
  for (size_t i = 0; i < COUNT_OF(rounds); i++)
    if (text_has_word(rounds[i], " ", group->name))
      return true;
  return false;
}

static int check_engine(struct round *round, const char *engine) {
  int status = engine_kind_parse(engine, &round->measurement->settings->engine,
                                 round->error);

  round->engine = engine;
  for (size_t i = 0; i < COUNT_OF(rounds) && status == 0; i++)
    status = check_round(round, rounds[i]);
  ARRAY_FOREACH (group, &round->measurement->groups)
    if (status == 0 && !is_in_a_round(*group))
      status = check_round(round, (*group)->name);
  if (status == 0)
    status = time_switches(round, DEFAULT_GROUPS);

  /* Its events are by far the slowest to read. */
  ARRAY_FOREACH (group, &round->measurement->groups)
    if (status == 0 && strcmp((*group)->name, "topdown") == 0)
      status = time_switches(round, (*group)->name);
  return status;
}

int measure(struct measurement *measurement, struct error *error) {
  struct worker worker;
  struct round round = {
      .measurement = measurement, .worker = &worker, .error = error};
  struct work set_up = {0};

  measurement->settings->patient = true;
  int status =
      worker_start(&worker, measurement->host, measurement->tree, error);
  if (status == 0)
    status = wait_for_answer(&round, &set_up);
  if (status == 0 && *set_up.why_not)
    status = fail(error, EPERM, "cannot move a process into %s/%s: %s",
                  measurement->tree->mount_path, worker.top, set_up.why_not);
  if (status == 0 && measurement->has_bpf)
    status = check_engine(&round, "bpf");
  if (status == 0)
    status = check_engine(&round, "fd");
  worker_stop(&worker);
  return status;
}
