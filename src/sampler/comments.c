// SPDX-License-Identifier: MIT
#include "sampler/comments.h"

#include "base/clock.h"
#include "base/text.h"
#include "profile/words.h"
#include "sampler/slowdown.h"

#include <inttypes.h>
#include <string.h>

static double percent(uint64_t part, uint64_t whole) {
  return whole ? 100.0 * (double)part / (double)whole : 0;
}

static int summarise_counts(const struct extract *extract) {
  const struct rate *rate = &extract->rate;
  uint64_t lost = extract->totals.lost_samples;
  char what[sizeof(rate->event) + 64];

  if (type_is_tracked(rate->recording))
    text_format(what, sizeof(what), "%s",
                rate->recording == TYPE_OFFCPU ? "waits" : "allocations");
  else if (rate->is_time || !rate->period)
    text_format(what, sizeof(what), "%s at %" PRIu64 " Hz", rate->event,
                rate->period ? NS_PER_SECOND / rate->period : rate->frequency);
  else
    text_format(what, sizeof(what), "%s at 1 in %" PRIu64, rate->event,
                rate->period);

  int status = profile_comment(
      extract->profile,
      "%" PRIu64 " samples of %s, %" PRIu64 " truncated (%.1f%%), %" PRIu64
      " lost (%.1f%%%s)",
      extract->samples, what, extract->truncated,
      percent(extract->truncated, extract->samples), lost,
      percent(lost, extract->samples + lost + extract->others),
      !lost                                  ? ""
      : extract->notes & NOTE_LOSSES_OF_HOST ? " of the whole host's"
      : extract->others                      ? " of all sampled targets'"
                                             : "");
  if (status == 0 && extract->notes & NOTE_COUNTS_EVENTS)
    status = profile_comment(extract->profile,
                             "%" PRIu64 " events were counted in all",
                             extract->totals.events);
  return status;
}

static int summarise_waits(struct profile *profile) {
  double totals[NR_WAIT_KINDS] = {0};
  char list[256] = "", item[64];

  ARRAY_FOREACH (sample, &profile->samples)
    totals[wait_kind_named(profile_label_text(sample, PROFILE_WAIT))] +=
        (double)sample->values[profile->default_type];
  for (size_t kind = 0; kind < WAIT_IDLE; kind++) {
    text_format(item, sizeof(item), "%s %s", wait_kind_names[kind],
                amount_of(totals[kind], "nanoseconds").text);
    if (totals[kind] > 0)
      text_list(list, sizeof(list), item);
  }

  int status =
      *list ? profile_comment(profile, "time blocked, of all threads: %s", list)
            : 0;
  if (status < 0 || !(totals[WAIT_IDLE] > 0))
    return status;
  return profile_comment(profile,
                         "threads were idle for %s, waiting for work%s",
                         amount_of(totals[WAIT_IDLE], "nanoseconds").text,
                         *list ? "; flame graphs leave that out"
                               : ", and waited for nothing else");
}

static int summarise_allocations(const struct extract *extract) {
  const struct probing *probing = &extract->probing;
  struct profile *profile = extract->profile;

  if (!probing->has_processes)
    return 0;

  int status = profile_comment(
      profile, "%s was allocated, and %s of that is still in use",
      amount_of((double)profile_total(profile, 0), "bytes").text,
      amount_of((double)profile_total(profile, 1), "bytes").text);
  if (status == 0)
    status = profile_comment(profile,
                             "slowdown: the probes took %.1f%% of the "
                             "processes' time, and the limit is %g%% plus %g s",
                             100 * probing->slowdown, 100 * probing->limit,
                             clock_seconds(SLOWDOWN_ALLOWANCE));
  if (status == 0 && probing->end != PROBING_GOES_ON)
    status = profile_comment(
        profile, "cgperf backed off, and stopped after %.1f s, because %s",
        clock_seconds(probing->duration),
        probing->end == PROBING_TOO_MANY
            ? "there were too many processes"
            : "some process was over the limit; --max-slowdown raises it");
  return status;
}

static int explain_values(const struct extract *extract, bool has_summary) {
  const struct ring_totals *totals = &extract->totals;
  double running = percent(totals->running, totals->enabled);
  bool is_empty = !extract->samples && !totals->lost_samples &&
                  !(extract->notes & NOTE_IGNORED_CPUS) &&
                  !type_is_tracked(extract->rate.recording);
  const struct {
    bool applies;
    const char *text;
  } notes[] = {
      {is_empty && extract->rate.is_time, PROFILE_WHY_NO_CPU},
      {is_empty && !extract->rate.is_time,
       "there are no samples because the event was too rare; record for "
       "longer"},
      {totals->lost_samples && !has_summary,
       "some samples were lost, so the values may be too low"},
      {extract->misses_waits, "some threads that were blocked all the time are "
                              "missing; record for longer"},
      {extract->probing.has_newcomers,
       "some processes began during the recording, and what they allocated in "
       "their first milliseconds is missing"},
      {extract->probing.leaves_some_out,
       "some processes are left out, as they were too many or their allocator "
       "could not be probed"},
      {extract->probing.skips_new,
       "C++'s \"new\" is left out: with jemalloc or tcmalloc it can be probed "
       "safely only from Linux 6.13 on, in a single process without a ulimit "
       "on memory"},
      {totals->throttled, "the kernel paused the sampling at times, so the "
                          "values are too low; sample less often"},
      {extract->notes & NOTE_IGNORED_CPUS, "ignored CPUs were not sampled"},
      {extract->notes & NOTE_TOO_DEEP, SUBJECT_TOO_DEEP},
      {totals->lost_changes,
       "some records of new processes, mappings and cgroups were lost, and "
       "with them some names or samples"},
      {extract->notes & NOTE_KERNEL_UNNAMED,
       "kernel frames have no names: /proc/kallsyms shows no addresses (it "
       "needs CAP_SYSLOG)"},
      {extract->notes & NOTE_BEHIND, "some stacks are truncated because cgperf "
                                     "fell behind in unwinding them"},
      {extract->notes & NOTE_HELPER_FAILED,
       "some names may be missing: a damaged file or a dead mount on this host "
       "crashed or blocked a helper, and is skipped"},
      {profile_is_half_full(extract->profile), PROFILE_WHY_NO_PID},
  };
  int status = 0;

  if (totals->enabled && running < 99)
    status = profile_comment(extract->profile,
                             "the event was on the PMU for %.0f%% of the time, "
                             "and the values are for that part",
                             running);
  for (size_t i = 0; status == 0 && i < COUNT_OF(notes); i++)
    if (notes[i].applies)
      status = profile_comment(extract->profile, "%s", notes[i].text);
  return status;
}

static int explain_names(const struct extract *extract) {
  /* What stands before and after the name of a file. */
  static const char *const reasons[NR_NAME_PROBLEMS][2] = {
      [NAMES_UNREADABLE] = {"some names are missing: files such as ",
                            " had gone or changed, or could not be read"},
      [NAMES_TOO_LARGE] =
          {"some names are missing: no room for the tables of files such as ",
           ""},
      [NAMES_PERF_MAP_TOO_LARGE] =
          {"some names are missing: no room for the whole of a perf map", ""},
      [NAMES_LINES_TOO_LARGE] =
          {"some lines and inlined functions are missing: no room for the "
           "DWARF of files such as ",
           ""},
      [NAMES_UNKNOWN_PYTHON] =
          {"Python's functions are missing: cgperf does not know this version, "
           "and reads the usual builds of 3.9 to 3.14",
           ""},
      [NAMES_PYTHON_NEEDS_BPF] =
          {"Python's functions are missing: they need BPF, on Linux 5.17 or "
           "later, and no hardware event",
           ""},
      [NAMES_PYTHON_EMBEDDED] =
          {"Python's functions are missing: cgperf reads an interpreter only "
           "if its "
           "file's name begins with python, libpython or uwsgi, and this is ",
           ""},
      [NAMES_MEMORY_UNREADABLE] =
          {"some names of Python or Java are missing: the process had ended, "
           "or "
           "cgperf may not read its memory (it needs CAP_SYS_PTRACE)",
           ""},
      [NAMES_UNKNOWN_JVM] =
          {"Java's methods are missing: cgperf does not know this version, and "
           "reads HotSpot 11, 17, 21 and 25 on x86-64; start it with "
           "-XX:+PreserveFramePointer, and run \"jcmd PID Compiler.perfmap\"",
           ""},
      [NAMES_INLINING_INEXACT] =
          {"inlined Java methods are placed by the nearest safepoint; "
           "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints makes that "
           "exact",
           ""},
  };
  int status = 0;

  for (size_t i = NAMES_UNREADABLE; status == 0 && i < NR_NAME_PROBLEMS; i++)
    if (extract->problems & 1U << i)
      status = profile_comment(extract->profile, "%s%s%s", reasons[i][0],
                               extract->missing[i], reasons[i][1]);
  return status;
}

int add_comments(const struct extract *extract, bool summarise) {
  int status = summarise ? summarise_counts(extract) : 0;

  if (status == 0 && extract->rate.recording == TYPE_OFFCPU)
    status = summarise_waits(extract->profile);
  if (status == 0 && extract->rate.recording == TYPE_ALLOCS)
    status = summarise_allocations(extract);
  if (status == 0)
    status = explain_values(extract, summarise);
  return status < 0 ? status : explain_names(extract);
}
