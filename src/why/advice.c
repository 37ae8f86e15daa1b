// SPDX-License-Identifier: MIT
/* For each kind of cause: its figure, its evidence and the next step. */
#include "why/explain.h"

#include "base/text.h"
#include "cgroup/name.h"
#include "why/background.h"
#include "why/stack_reader.h"

#include <string.h>

/* A further neighbour is named from this share of the waiting. */
#define LEAST_NEIGHBOUR_SHARE 0.1

/* A cause that is being explained. */
struct advice {
  const struct evidence *evidence;
  const struct diagnosis *diagnosis;
  const struct cause *cause;
  struct cause_text *text;
};

#define SUMMARY(advice, ...)                                                   \
  text_format((advice)->text->summary, SENTENCE_SIZE, __VA_ARGS__)
#define EVIDENCE(advice, ...)                                                  \
  sentences_add(&(advice)->text->evidence, __VA_ARGS__)
#define RELIEVE(advice, ...)                                                   \
  text_format((advice)->text->relieve, SENTENCE_SIZE, __VA_ARGS__)

/* A cgroup's name is anyone's choice, and this command is pasted as root. */
static void confirm(struct advice *advice, const char *command,
                    const char *argument) {
  char *out = advice->text->confirm;
  bool is_plain = text_is_made_of(argument, NAME_CHARACTERS "/.:@");
  const char *quote = is_plain ? "" : "'";

  text_format(out, SENTENCE_SIZE, "cgperf %s%s%s", command,
              *argument ? " " : "", *argument ? quote : "");
  for (const char *at = argument; *at; at++)
    text_append(out, SENTENCE_SIZE, *at == '\'' ? "'\\''" : "%c", *at);
  text_append(out, SENTENCE_SIZE, "%s", *argument ? quote : "");
}

static const char *function_of(const struct advice *advice) {
  return advice->cause->place ? advice->cause->place->function : "";
}

static double percent_of_wanted(const struct diagnosis *diagnosis,
                                double time) {
  return 100 * time /
         (diagnosis->running + diagnosis->waiting + diagnosis->limited);
}

/* "62% of that time was in parse (app.c:12), called by serve." */
static void add_place(struct advice *advice, const struct place *place,
                      double share, const char *of_what) {
  char where[SENTENCE_SIZE];

  if (!place)
    return;
  text_format(where, sizeof(where), "%s",
              *place->function ? place->function
                               : "libraries or code without symbols");
  if (*place->file && place->line > 0)
    text_append(where, sizeof(where), " (%s:%.0f)", basename(place->file),
                place->line);
  else if (*place->process)
    text_append(where, sizeof(where), " (%s)", place->process);
  if (*place->caller)
    text_append(where, sizeof(where), ", called by %s", place->caller);
  if (*place->callee)
    text_append(where, sizeof(where),
                *place->function && strcmp(place->callee, CALLEE_KERNEL) != 0
                    ? "; it was mostly calling %s"
                    : "; it was mostly in %s",
                place->callee);
  EVIDENCE(advice, "%.0f%% of %s was in %s.", 100 * share, of_what, where);
}

static void add_own_place(struct advice *advice, const char *of_what) {
  add_place(advice, advice->cause->place, advice->cause->place_share, of_what);
}

/* Waiting for a CPU */

static void add_neighbour(struct advice *advice,
                          const struct seen_neighbour *neighbour) {
  bool is_root = strcmp(neighbour->name, NAME_OTHER) == 0;
  char doing[SENTENCE_SIZE] = "";

  if (*neighbour->function && neighbour->function_share >= 0.5)
    text_format(doing, sizeof(doing), ", mostly in %s", neighbour->function);
  else if (*neighbour->function)
    text_format(doing, sizeof(doing), "; its busiest function was %s",
                neighbour->function);
  if (*neighbour->process)
    text_append(doing, sizeof(doing), *doing ? " (%s)" : ", running %s",
                neighbour->process);
  EVIDENCE(advice, "%s had the CPU for %.0f%% of that%s.",
           is_root ? "Processes in the root cgroup" : neighbour->name,
           100 * fmin(1, neighbour->caused / advice->diagnosis->waiting),
           doing);
}

static void explain_neighbour(struct advice *advice) {
  const struct evidence *evidence = advice->evidence;
  const struct diagnosis *diagnosis = advice->diagnosis;
  const struct seen_neighbour *worst = evidence->neighbours;

  SUMMARY(advice,
          "%s waited for a CPU for %.0f%% of the time that it wanted one.",
          evidence->target, percent_of_wanted(diagnosis, diagnosis->waiting));
  if (!evidence->nr_neighbours)
    EVIDENCE(advice, "For %.0f%% of that, other cgroups had the CPU.",
             100 * fmin(1, diagnosis->waiting_others / diagnosis->waiting));
  for (size_t i = 0; i < evidence->nr_neighbours; i++)
    if (i == 0 || worst[i].caused >= LEAST_NEIGHBOUR_SHARE * diagnosis->waiting)
      add_neighbour(advice, &worst[i]);

  if (*worst->argument) {
    confirm(advice, "profile record -o neighbour.svg", worst->argument);
    RELIEVE(advice, "lower the cpu.weight of %s, or give it a CPU limit.",
            worst->name);
  } else {
    confirm(advice, "top --processes", "");
    RELIEVE(advice, "raise the cpu.weight of %s, or limit the busy processes.",
            evidence->target);
  }
}

static void explain_limit(struct advice *advice) {
  const struct evidence *evidence = advice->evidence;
  const struct diagnosis *diagnosis = advice->diagnosis;

  SUMMARY(advice,
          "%s was throttled by a CPU limit for %.0f%% of the time that it "
          "wanted a CPU.",
          evidence->target, percent_of_wanted(diagnosis, diagnosis->limited));
  if (*evidence->limit_cgroup)
    EVIDENCE(advice,
             "%s may use %.3g CPUs, and reached that in %.0f%% of its cpu.max "
             "periods.",
             evidence->limit_cgroup, evidence->limit_cpus,
             100 * evidence->limit_reached);
  if (evidence->limit_is_above)
    EVIDENCE(advice,
             "That is a parent cgroup, and all its children share the limit. "
             "This one used %.2f CPUs.",
             diagnosis->running);
  add_place(advice, diagnosis->hottest, diagnosis->hottest_share,
            "its CPU time");
  confirm(advice, "stat --collect os,pressure", evidence->argument);
  RELIEVE(advice, "raise the limit (cpu.max, systemd's CPUQuota=, or the "
                  "container's CPU limit).");
}

static void explain_own_threads(struct advice *advice) {
  const struct evidence *evidence = advice->evidence;
  const struct diagnosis *diagnosis = advice->diagnosis;

  SUMMARY(advice,
          "The threads of %s waited for each other for %.0f%% of the time that "
          "they wanted a CPU.",
          evidence->target,
          percent_of_wanted(diagnosis, diagnosis->waiting_own));
  if (!diagnosis->is_estimated && evidence->allowed_cpus > 0)
    EVIDENCE(
        advice,
        "On average %.1f threads were ready to run, and it may use %.0f CPU%s.",
        diagnosis->running + diagnosis->waiting, evidence->allowed_cpus,
        evidence->allowed_cpus == 1 ? "" : "s");
  add_own_place(advice, "its CPU time");
  confirm(advice, "stat --collect os,sched", evidence->argument);
  RELIEVE(advice, "give it more CPUs, or run fewer workers at once.");
}

/* Running */

static void explain_code(struct advice *advice) {
  const struct cause *cause = advice->cause;
  bool stands_out = *function_of(advice) && cause->place_share >= 0.2;

  SUMMARY(advice, "%s kept %.2f CPUs busy%s%s.", advice->evidence->target,
          cause->time,
          !stands_out                 ? ""
          : cause->place_share >= 0.5 ? ", mostly in "
                                      : ", and its busiest function was ",
          stands_out ? function_of(advice) : "");
  add_own_place(advice, "its CPU time");
  confirm(advice, "profile record -o cpu.svg", advice->evidence->argument);
  if (stands_out && *cause->place->callee)
    RELIEVE(advice, "make %s call %s less often, or with less data.",
            function_of(advice), cause->place->callee);
  else if (stands_out)
    RELIEVE(advice, "make %s do less, or call it less often.",
            function_of(advice));
  else
    RELIEVE(advice,
            "no function stands out, so look for a wide branch in the flame "
            "graph. If it lacks names, install the debug symbols.");
}

static void explain_hardware(struct advice *advice) {
  const struct evidence *evidence = advice->evidence;

  SUMMARY(advice,
          "%s kept %.2f CPUs busy, but stalled on caches or memory: it took "
          "%.1f cycles for each instruction.",
          evidence->target, advice->diagnosis->running,
          evidence->cycles / evidence->instructions);
  EVIDENCE(advice,
           "It missed the last-level cache %.1f times in 1,000 instructions.",
           1000 * evidence->cache_misses / evidence->instructions);
  add_own_place(advice, "its CPU time");
  confirm(advice, "profile record --event cache-misses -o misses.svg",
          evidence->argument);
  RELIEVE(advice, "make its data smaller or more local, or move a neighbour "
                  "that fills the cache (see \"cgperf top\").");
}

static struct amount bytes(double count) {
  return amount_of(count, "bytes");
}

static void explain_memory(struct advice *advice) {
  const struct evidence *evidence = advice->evidence;
  const struct activity_total *totals = evidence->activities;
  bool only_faults =
      totals[ACTIVITY_FAULTING].time > totals[ACTIVITY_RECLAIMING].time +
                                           totals[ACTIVITY_PAGING].time +
                                           totals[ACTIVITY_DISK].time;

  SUMMARY(advice, "%s spent %.0f%% of its busy time %s.", evidence->target,
          100 * advice->cause->share,
          only_faults ? "in page faults, on memory that it had not used before"
                      : "freeing memory and reading pages back in");
  if (evidence->memory_limit > 0 && evidence->memory_usage >= 0)
    EVIDENCE(advice, "It used %s, and its limit is %s.",
             bytes(evidence->memory_usage).text,
             bytes(evidence->memory_limit).text);
  if (evidence->swap > 0)
    EVIDENCE(advice, "It also had %s in swap.", bytes(evidence->swap).text);
  if (evidence->major_faults >= 1)
    EVIDENCE(advice, "It had %.0f major faults a second.",
             evidence->major_faults);
  if (evidence->memory_some >= advice->cause->time / 2)
    EVIDENCE(advice,
             "The kernel counts a stall on memory for %.0f%% of the time.",
             100 * evidence->memory_some);
  add_own_place(advice, "the time for memory");
  confirm(advice,
          only_faults ? "profile record --type faults -o faults.svg"
                      : "stat --collect memory,pressure",
          evidence->argument);
  RELIEVE(advice, only_faults ? "reuse buffers, in place of mapping new memory."
                              : "give it more memory (memory.max and "
                                "memory.high), or make it use less.");
}

/* Blocked */

static bool waits_for_gil(const struct place *place) {
  return place && text_fits_any("take_gil", place->callee);
}

static void explain_blocked(struct advice *advice) {
  static const struct {
    const char *did, *relief;
  } words[NR_CAUSE_KINDS] = {
      [CAUSE_DISK] = {"waited for a disk",
                      "read and sync less often, or use a faster disk. "
                      "\"cgperf top --collect io\" shows who else uses it."},
      [CAUSE_LOCK] = {"waited for a lock",
                      "hold the lock for less time. The profile shows what the "
                      "other threads do meanwhile."},
      [CAUSE_NETWORK] = {"waited for the network",
                         "look at the server on the other end. If that is a "
                         "target here, ask \"cgperf why\" about it."},
      [CAUSE_SLEEP] = {"slept", "shorten the sleep, or wait for the event "
                                "itself in place of polling."}};
  const struct evidence *evidence = advice->evidence;
  const struct cause *cause = advice->cause;
  const struct place *place = cause->place;
  bool has_function = *function_of(advice) && cause->place_share >= 0.5;

  SUMMARY(advice, "%s %s for %.0f%% of its busy time%s%s.", evidence->target,
          words[cause->kind].did, 100 * cause->share,
          has_function ? ", mostly in " : "",
          has_function ? function_of(advice) : "");
  add_own_place(advice, "that time");
  if (place && place_mean_wait(evidence, place) >= 0.9 * evidence->seconds)
    EVIDENCE(
        advice, "%s blocked there without a break.%s",
        format_threads(place->time).text,
        cause->kind == CAUSE_NETWORK
            ? " Either an answer is overdue, or this is how it waits for work."
            : "");
  else if (place)
    EVIDENCE(advice, "%s blocked there.", format_threads(place->time).text);
  if (cause->kind == CAUSE_DISK &&
      evidence->read_bytes + evidence->write_bytes > 0)
    EVIDENCE(advice, "It read %s and wrote %s a second.",
             bytes(evidence->read_bytes).text,
             bytes(evidence->write_bytes).text);
  if (cause->kind == CAUSE_LOCK && advice->diagnosis->running >= 0.5 &&
      !diagnosis_find(advice->diagnosis, CAUSE_CODE))
    add_place(advice, advice->diagnosis->hottest,
              advice->diagnosis->hottest_share, "its CPU time meanwhile");
  confirm(advice,
          evidence->has_wait_profile
              ? "profile record --type offcpu -o waits.svg"
              : "stat --collect io,pressure",
          evidence->argument);
  RELIEVE(advice, "%s",
          waits_for_gil(place) ? "this is Python's GIL, which lets one thread "
                                 "run at a time, so use more processes."
                               : words[cause->kind].relief);
}

void explain_cause(const struct evidence *evidence,
                   const struct diagnosis *diagnosis, const struct cause *cause,
                   struct cause_text *ret) {
  static void (*const explain[NR_CAUSE_KINDS])(struct advice *) = {
      [CAUSE_NEIGHBOUR] = explain_neighbour,
      [CAUSE_LIMIT] = explain_limit,
      [CAUSE_OWN_THREADS] = explain_own_threads,
      [CAUSE_MEMORY] = explain_memory,
      [CAUSE_DISK] = explain_blocked,
      [CAUSE_LOCK] = explain_blocked,
      [CAUSE_NETWORK] = explain_blocked,
      [CAUSE_SLEEP] = explain_blocked,
      [CAUSE_HARDWARE] = explain_hardware,
      [CAUSE_CODE] = explain_code};

  ret->evidence.count = 0;
  explain[cause->kind](&(struct advice){evidence, diagnosis, cause, ret});
  if (cause->behind_locks >= cause->time / 5)
    sentences_add(&ret->evidence, "Meanwhile other threads waited for locks, "
                                  "probably for those that these held.");
  text_make_printable(ret->summary);
  text_make_printable(ret->confirm);
  text_make_printable(ret->relieve);
}
