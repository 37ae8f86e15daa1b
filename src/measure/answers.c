// SPDX-License-Identifier: MIT
#include "measure/answers.h"

#include "base/text.h"

#include <math.h>

#define LEVEL(label, workload, figure, times, low, high, meaning)              \
  { label, ANSWER_LEVEL, workload, 0, figure, times, low, high, 0, meaning }
#define TOTAL(label, workload, figure, times, low, high, meaning)              \
  { label, ANSWER_TOTAL, workload, 0, figure, times, low, high, 0, meaning }
#define COPIED_ON_HOST(label, low, high, meaning)                              \
  {                                                                            \
    label, ANSWER_ON_HOST, WORK_COPY, WORK_REST, FIGURE_AMOUNT, 1, low, high,  \
        0, meaning                                                             \
  }
#define MPKI_RISES(label, workload, meaning)                                   \
  { label, ANSWER_RISE, workload, WORK_LOOP, 0, 2, 0, 0, 5, meaning }
#define SHARE_RISES(label, workload, other, meaning)                           \
  { label, ANSWER_RISE, workload, other, 0, 1, 0, 0, 10, meaning }

#define BRANCHES_ABOVE_CHASE "random branches, against a pointer chase"
#define CHASE_ABOVE_BRANCHES "a pointer chase, against random branches"
#define CODE_ABOVE_CHASE "large code, against a pointer chase"

/*
 * A copy reads and writes each byte once. Many CPUs read the destination too,
 * and AMD's resctrl may leave the writes out. Occupancy comes first, because
 * the later workloads fill the whole cache.
 */
const struct known_answer answers[] = {
    LEVEL("rdt-llc_occupancy", WORK_HOLD, FIGURE_AMOUNT, 1, 0.3, 1.6,
          "bytes of a working set"),
    TOTAL("rdt-bandwidth", WORK_COPY, FIGURE_AMOUNT, 2, 0.85, 3.5,
          "bytes moved by a copy"),
    COPIED_ON_HOST("dram-bandwidth_read", 0.85, 2.5, "bytes read by a copy"),
    COPIED_ON_HOST("dram-bandwidth_write", 0.85, 1.5,
                   "bytes written by a copy"),

    TOTAL("os-cpus", WORK_LOOP, FIGURE_CPU_SECONDS, 1, 0.95, 1.05,
          "seconds of a loop, by its CPU clock"),
    TOTAL("os-page_faults", WORK_TOUCH, FIGURE_FAULTS, 1, 0.98, 1.02,
          "faults of new pages, by getrusage()"),
    TOTAL("os-context_switches", WORK_PING_PONG, FIGURE_SWITCHES, 1, 0.98, 1.02,
          "switches of two processes on a pipe, by getrusage()"),
    TOTAL("sched-waiting", WORK_SHARE_CPU, FIGURE_WAIT_SECONDS, 1, 0.9, 1.1,
          "seconds of waiting beside a spinner, by schedstat"),
    TOTAL("sched-waiting_others", WORK_SHARE_CPU, FIGURE_WAIT_SECONDS, 1, 0.85,
          1.1, "the same, all of it for other cgroups"),
    TOTAL("pressure-cpu_some", WORK_SHARE_CPU, FIGURE_WAIT_SECONDS, 100, 85,
          115, "hundredths of a second of waiting beside a spinner"),
    LEVEL("memory-usage", WORK_TOUCH, FIGURE_RESIDENT_BYTES, 1, 0.95, 1.15,
          "bytes of anonymous memory"),
    TOTAL("io-read_bytes", WORK_READ, FIGURE_AMOUNT, 1, 0.99, 1.1,
          "bytes read past the page cache"),
    LEVEL("referenced-bytes", WORK_TOUCH, FIGURE_AMOUNT, 1, 0.95, 1.2,
          "bytes just touched"),

    TOTAL("core-instructions", WORK_LOOP, FIGURE_AMOUNT, 2, 1.98, 2.04,
          "instructions of a loop of known length"),
    TOTAL("core-cycles", WORK_LOOP, FIGURE_CPU_SECONDS, 2.5e9, 0.3e9, 7e9,
          "cycles of that loop, at 0.3 to 7 GHz"),
    TOTAL("ref-cycles", WORK_LOOP, FIGURE_CPU_SECONDS, 2.5e9, 0.3e9, 7e9,
          "reference cycles of the loop, at 0.3 to 7 GHz"),
    TOTAL("branch-branches", WORK_LOOP, FIGURE_AMOUNT, 1, 0.9, 1.1,
          "branches of the loop of known length"),
    TOTAL("accesses-loads", WORK_CHASE, FIGURE_AMOUNT, 1, 0.9, INFINITY,
          "loads of a pointer chase"),
    TOTAL("offcore-read_misses", WORK_CHASE, FIGURE_AMOUNT, 1, 0.3, 5,
          "misses of a pointer chase"),

    MPKI_RISES("branch-mpki", WORK_BRANCHES,
               "random branches, against the loop"),
    MPKI_RISES("cache-mpki", WORK_CHASE, "a pointer chase, against the loop"),
    MPKI_RISES("tlb-data_mpki", WORK_CHASE,
               "a pointer chase, against the loop"),
    MPKI_RISES("tlb-code_mpki", WORK_CODE, "large code, against the loop"),
    SHARE_RISES("stalls-memory", WORK_CHASE, WORK_LOOP,
                "a pointer chase, against the loop"),

    SHARE_RISES("topdown-bad_speculation", WORK_BRANCHES, WORK_CHASE,
                BRANCHES_ABOVE_CHASE),
    SHARE_RISES("topdown-branch_mispredicts", WORK_BRANCHES, WORK_CHASE,
                BRANCHES_ABOVE_CHASE),
    SHARE_RISES("topdown-backend_bound", WORK_CHASE, WORK_BRANCHES,
                CHASE_ABOVE_BRANCHES),
    SHARE_RISES("topdown-memory_bound", WORK_CHASE, WORK_BRANCHES,
                CHASE_ABOVE_BRANCHES),
    SHARE_RISES("topdown-backend_stalls", WORK_CHASE, WORK_BRANCHES,
                CHASE_ABOVE_BRANCHES),
    SHARE_RISES("topdown-frontend_bound", WORK_CODE, WORK_CHASE,
                CODE_ABOVE_CHASE),
    SHARE_RISES("topdown-fetch_latency", WORK_CODE, WORK_CHASE,
                CODE_ABOVE_CHASE),
    SHARE_RISES("topdown-frontend_stalls", WORK_CODE, WORK_CHASE,
                CODE_ABOVE_CHASE),
    {0}};

const char *result_name(enum result result) {
  static const char *const names[] = {[RESULT_ABSENT] = "absent",
                                      [RESULT_RIGHT] = "right",
                                      [RESULT_WRONG] = "wrong"};

  return names[result];
}

static void set_bounds(const struct known_answer *answer,
                       const struct observed *own, const struct observed *other,
                       struct check *check) {
  double figure = own->work.figures[answer->figure];

  if (answer->kind == ANSWER_RISE) {
    check->expected = check->low =
        answer->times * other->value + answer->margin;
    check->high = INFINITY;
  } else {
    check->expected = answer->times * figure;
    check->low = answer->low * figure * own->work.figures[FIGURE_UNCACHED];
    check->high = answer->high * figure;
  }
}

/* Returns why there can be no verdict, or NULL. */
static const char *compare(const struct known_answer *answer,
                           const struct observed *own,
                           const struct observed *other, struct check *check) {
  if (*own->work.why_not)
    return own->work.why_not;
  if (answer_has_other(answer) && *other->work.why_not)
    return other->work.why_not;

  double seconds =
      answer->kind == ANSWER_TOTAL || answer->kind == ANSWER_ON_HOST
          ? own->seconds
          : 1;
  double background =
      answer->kind == ANSWER_ON_HOST ? other->value * seconds : 0;

  set_bounds(answer, own, other, check);
  check->measured = own->value * seconds - background;
  if (isnan(own->value) || (answer_has_other(answer) && isnan(other->value)))
    return "cgperf sent no value for the scratch cgroup; any reason is on "
           "stderr";
  if (isnan(check->expected))
    return "the kernel gives no figure to compare it with";
  if (background > check->expected / 2)
    return "the host is too busy with memory to tell the copy from the rest";
  return NULL;
}

void answer_judge(const struct known_answer *answer, const struct observed *own,
                  const struct observed *other, struct check *check) {
  check->measured = check->expected = check->low = check->high = NAN;

  const char *why_not = compare(answer, own, other, check);
  if (why_not)
    check->result = RESULT_ABSENT;
  else if (check->measured >= check->low && check->measured <= check->high)
    check->result = RESULT_RIGHT;
  else
    check->result = RESULT_WRONG;
  text_format(check->name, sizeof(check->name), "%s", answer->label);
  text_format(check->note, sizeof(check->note), "%s",
              why_not ? why_not : answer->meaning);
}
