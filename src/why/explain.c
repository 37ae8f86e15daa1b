// SPDX-License-Identifier: MIT
/* The sentences around the causes. Those of each cause are in advice.c. */
#include "why/explain.h"

#include "base/text.h"
#include "why/background.h"

#include <stdarg.h>

/* Shares that are worth a sentence. */
#define NOTABLE_STEAL 0.1
#define NOTABLE_WAIT 0.2

#define LEAST_SECONDS 0.9

void sentences_add(struct sentences *sentences, const char *format, ...) {
  va_list args;

  if (sentences->count == MAX_SENTENCES)
    return;

  char *text = sentences->texts[sentences->count++];
  va_start(args, format);
  vsnprintf(text, SENTENCE_SIZE, format, args);
  va_end(args);
  text_make_printable(text);
}

struct amount format_threads(double time) {
  struct amount words;

  if (fabs(time - 1) < 0.05)
    text_format(words.text, sizeof(words.text), "One thread was");
  else
    text_format(words.text, sizeof(words.text), "On average %.1f threads were",
                time);
  return words;
}

static double busy_time(const struct diagnosis *diagnosis) {
  return diagnosis->running + diagnosis->waiting + diagnosis->limited +
         diagnosis->blocked;
}

static bool is_unhindered(const struct diagnosis *diagnosis) {
  return diagnosis->nr_causes ==
         (diagnosis_find(diagnosis, CAUSE_CODE) != NULL);
}

static void add_division(const struct evidence *evidence,
                         const struct diagnosis *diagnosis,
                         struct sentences *sentences) {
  const struct {
    double time;
    const char *words;
  } parts[] = {{diagnosis->running, "running"},
               {diagnosis->waiting, "waiting for a CPU"},
               {diagnosis->limited, "throttled"},
               {diagnosis->blocked, "blocked"}};
  char list[SENTENCE_SIZE] = "", item[64];

  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    double percent = 100 * parts[i].time / busy_time(diagnosis);

    text_format(item, sizeof(item), "%.0f%% %s", percent, parts[i].words);
    if (percent >= 0.5)
      text_list(list, sizeof(list), item);
  }
  sentences_add(sentences, "In %.1f s, the busy time of %s was %s.",
                evidence->seconds, evidence->target, list);
}

/* Says that some threads did something in a place, if that is worth saying. */
static void add_threads(struct sentences *sentences, const struct place *place,
                        double time, const char *did, const char *more) {
  if (time >= NOTABLE_WAIT)
    sentences_add(sentences, "%s %s%s%s.%s", format_threads(time).text, did,
                  *place->function ? ", in " : "", place->function, more);
}

/* These can slow a target down, and are none of the kinds of cause. */
void explain_remarks(const struct evidence *evidence,
                     const struct diagnosis *diagnosis,
                     struct sentences *sentences) {
  const struct activity_total *totals = evidence->activities;
  double wanted = diagnosis->running + diagnosis->waiting;

  sentences->count = 0;
  add_threads(sentences, totals[ACTIVITY_STOPPED].places,
              totals[ACTIVITY_STOPPED].time,
              "stopped by a signal, a debugger or the cgroup freezer", "");
  add_threads(sentences, totals[ACTIVITY_FULL_PIPE].places,
              totals[ACTIVITY_FULL_PIPE].time, "blocked on a full pipe",
              " Look at the process that reads from it.");
  add_threads(sentences, totals[ACTIVITY_OTHER].places,
              delay_in(evidence, ACTIVITY_OTHER),
              "blocked on something else, such as a read from a pipe", "");
  if (evidence->oom_kills > 0)
    sentences_add(
        sentences,
        "The kernel killed some of its processes for lack of memory.");
  if (!(wanted >= NOTABLE_WAIT))
    return;
  if (evidence->stolen >= NOTABLE_STEAL)
    sentences_add(sentences,
                  "The hypervisor took %.0f%% of this VM's CPU time (steal "
                  "time), so the physical host may be overloaded.",
                  100 * evidence->stolen);
  if (evidence->waiting_kernel >= NOTABLE_WAIT * wanted)
    sentences_add(sentences,
                  "It waited for the kernel's threads for %.0f%% of the time "
                  "that it wanted a CPU. They may be doing its I/O.",
                  100 * evidence->waiting_kernel / wanted);
  if (evidence->waiting_unexplained >= NOTABLE_WAIT * wanted)
    sentences_add(sentences,
                  "For %.0f%% of the time that it wanted a CPU it waited, and "
                  "it is not known who had the CPU.",
                  100 * evidence->waiting_unexplained / wanted);
}

void explain_overview(const struct evidence *evidence,
                      const struct diagnosis *diagnosis,
                      struct sentences *ret) {
  bool saw_all = !diagnosis->is_estimated && evidence->has_wait_profile;
  struct sentences remarks = {0};

  ret->count = 0;
  if (!(evidence->seconds > 0)) {
    sentences_add(ret, "%s has no processes, so there is nothing to explain.",
                  evidence->target);
    return;
  }
  explain_remarks(evidence, diagnosis, &remarks);
  if (evidence->seconds < LEAST_SECONDS)
    sentences_add(ret, "It was watched too briefly for a sure answer.");
  else if (is_unhindered(diagnosis) && !remarks.count)
    sentences_add(
        ret,
        !saw_all ? "Nothing is wrong with %s that cgperf can see on this host."
        : diagnosis->nr_causes ? "Nothing keeps %s waiting: it spends its time "
                                 "running its own code."
                               : "Nothing is wrong with %s that cgperf can "
                                 "see: it mostly waits for work.",
        evidence->target);
  if (saw_all && (diagnosis->nr_causes || busy_time(diagnosis) >= NOTABLE_WAIT))
    add_division(evidence, diagnosis, ret);
  else
    sentences_add(ret, "In %.1f s, %s used %.2f CPUs.", evidence->seconds,
                  evidence->target, diagnosis->running);
  if (!diagnosis_find(diagnosis, CAUSE_NEIGHBOUR) &&
      !diagnosis_find(diagnosis, CAUSE_OWN_THREADS) &&
      diagnosis->waiting >= NOTABLE_WAIT &&
      evidence->waiting_brief >= diagnosis->waiting / 2)
    sentences_add(ret, "Its waits for a CPU were brief, as when threads or "
                       "clients share one, and are not counted as a cause.");
  if (evidence->has_ended)
    sentences_add(ret, "After that time it had no processes left.");
  for (size_t i = 0; i < remarks.count; i++)
    sentences_add(ret, "%s", remarks.texts[i]);
}

/* "40 seconds ago", "12 minutes ago", "3 hours ago". */
static struct amount time_ago(double seconds) {
  static const struct {
    double seconds, most;
    const char *name;
  } units[] = {{1, 90, "second"},
               {60, 55, "minute"},
               {3600, 23, "hour"},
               {86400, INFINITY, "day"}};
  struct amount ago;
  size_t i = 0;

  while (seconds / units[i].seconds > units[i].most)
    i++;

  double count = fmax(1, round(seconds / units[i].seconds));
  text_format(ago.text, sizeof(ago.text), "%.0f %s%s ago", count, units[i].name,
              count == 1 ? "" : "s");
  return ago;
}

void explain_changes(const struct evidence *evidence,
                     const struct diagnosis *diagnosis, struct sentences *ret) {
  const struct past_change *change = &diagnosis->change;

  ret->count = 0;
  if (change->place)
    sentences_add(ret, "%s had %.0f%% of its CPU time %s, and has %.0f%% now.",
                  change->place->function, 100 * change->share_then,
                  time_ago(change->past->seconds_ago).text,
                  100 * change->share_now);
  if (change->cpu_use_changed)
    sentences_add(ret, "Its code ran on %.2f CPUs %s, and runs on %.2f now.",
                  change->past->time, time_ago(change->past->seconds_ago).text,
                  change->time_now);
  if (!change->past && evidence->nr_earlier)
    sentences_add(ret, "Its CPU time shows no clear change from %s.",
                  time_ago(evidence->earlier->seconds_ago).text);
}

/* The rules can only guess that such a thread delays nobody: see background.h.
 */
static void add_discounted(const struct evidence *evidence,
                           struct sentences *sentences) {
  static const char *const words[NR_ACTIVITIES] = {
      [ACTIVITY_LOCK] = "idle workers take turns on a lock",
      [ACTIVITY_NETWORK] = "an idle thread waits for a message",
      [ACTIVITY_SLEEP] = "a background timer sleeps",
      [ACTIVITY_OTHER] = "an idle thread waits"};

  for (enum activity activity = 0; activity < NR_ACTIVITIES; activity++) {
    const struct place *place = evidence->activities[activity].places;

    if (words[activity] && *place->function &&
        place->time - delay_at(evidence, activity, place) >= 0.5)
      sentences_add(
          sentences,
          "Whether the wait in %s delays anyone: cgperf assumed that %s there.",
          place->function, words[activity]);
  }
}

void explain_unseen(const struct evidence *evidence,
                    const struct diagnosis *diagnosis, struct sentences *ret) {
  ret->count = 0;
  if (is_unhindered(diagnosis) &&
      evidence->activities[ACTIVITY_LISTENING].time +
              evidence->activities[ACTIVITY_IDLE].time >
          0)
    sentences_add(ret, "Waits in an event loop, a goroutine or a pool, such as "
                       "for another server: they look like waiting for work.");
  if (is_unhindered(diagnosis))
    add_discounted(evidence, ret);
  for (size_t i = 0; i < evidence->nr_unseen; i++)
    sentences_add(ret, "%s", evidence->unseen[i]);
}
