// SPDX-License-Identifier: MIT
/* Runs the analysis, and the plain rule of CPI2, on the same made-up hosts. */
#include "base/text.h"
#include "feed.h"
#include "traces.h"

#include <err.h>
#include <string.h>

#define DAYS 5 /* that count, after one for learning */
#define NOBODY (-1)

/* A clear episode: after QUIET intervals, SLOWED of the first OPENING. */
#define QUIET 50
#define OPENING 30
#define SLOWED 10
#define CLEAR_SLOWDOWN 1.3

/* A warning this long after an antagonist's job is not a false one. */
#define AFTERMATH 30

/* CPI2 counts for 10 s of each minute. */
#define CPI2_STEP 6
#define CPI2_WINDOW 10
#define CPI2_LEAST_SCORE 0.35

enum rule { OURS, CPI2, CPI2_ANY_SCORE, NR_RULES };

struct tally {
  unsigned clear, right, right_soon;
  unsigned false_named, false_unnamed, named, wrongly_named;
};

struct cpi2 {
  double weight, sum, squares, threshold;
  double cpis[CPI2_WINDOW], cpus[CPI2_WINDOW];
  int quiet_after[NR_RULES];
};

struct run {
  int now, began, last_ran[NR_TARGETS], last_job;
  struct {
    int slowed;
    int named_at[NR_RULES]; /* 0 until somebody is named */
    bool right[NR_RULES];
  } episode[NR_SERVICES];
  struct cpi2 cpi2[NR_TARGETS];
  struct tally *tallies;
};

static void count_warning(struct run *run, enum rule rule, int victim,
                          int suspect) {
  struct tally *tally = &run->tallies[rule];
  bool named = suspect != NOBODY;
  bool right = named && suspect >= FIRST_ANTAGONIST &&
               run->now - run->last_ran[suspect] <= AFTERMATH;

  if (run->now <= DAY || victim >= NR_SERVICES)
    return;
  if (run->now - run->last_job > AFTERMATH) {
    *(named ? &tally->false_named : &tally->false_unnamed) += 1;
    return;
  }
  tally->named += named;
  tally->wrongly_named += named && !right;
  if (named && run->began && !run->episode[victim].named_at[rule]) {
    run->episode[victim].named_at[rule] = run->now;
    run->episode[victim].right[rule] = right;
  }
}

static void close_episode(struct run *run) {
  for (int v = 0; v < NR_SERVICES; v++)
    for (int r = 0; r < NR_RULES && run->episode[v].slowed >= SLOWED; r++) {
      bool right = run->episode[v].right[r];

      run->tallies[r].clear++;
      run->tallies[r].right += right;
      run->tallies[r].right_soon +=
          right && run->episode[v].named_at[r] - run->began < OPENING;
    }
  memset(run->episode, 0, sizeof(run->episode));
  run->began = 0;
}

static void follow_truth(struct run *run, const struct truth *truth,
                         const struct observation *observations) {
  for (int i = FIRST_ANTAGONIST; i < NR_TARGETS; i++)
    if (truth->running[i]) {
      if (run->now > DAY && run->now - run->last_job > QUIET)
        run->began = run->now;
      run->last_job = run->last_ran[i] = run->now;
    }
  if (run->began && run->now - run->last_job > AFTERMATH)
    close_episode(run);
  for (int v = 0; v < NR_SERVICES; v++)
    run->episode[v].slowed += run->began && run->now - run->began < OPENING &&
                              truth->slowdown[v] >= CLEAR_SLOWDOWN &&
                              observations[v].inputs[IN_CPUS] >= 0.25;
}

static int index_of(const char *name) {
  for (int i = 0; i < NR_TARGETS; i++)
    if (strcmp(name, trace_names[i]) == 0)
      return i;
  return NOBODY;
}

static void run_ours(struct run *run, struct feed *feed,
                     const struct observation *observations) {
  size_t count;

  feed_begin(feed);
  for (int i = 0; i < NR_TARGETS; i++) {
    feed_target(feed, observations[i].target);
    for (enum input input = 0; input <= IN_OCCUPANCY; input++)
      feed_value(feed, input, observations[i].inputs[input]);
  }
  feed_end(feed);

  const struct finding *found = contention_findings(feed->contention, &count);
  for (size_t i = 0; i < count; i++)
    if (found[i].kind == FOUND_VICTIM)
      count_warning(run, OURS, index_of(found[i].victim),
                    index_of(found[i].suspect));
}

static double cpi2_score(const struct cpi2 *victim,
                         const struct cpi2 *suspect) {
  double score = 0, use = 0, limit = victim->threshold;

  for (int i = 0; i < CPI2_WINDOW; i++) {
    double cpi = victim->cpis[i];

    if (isnan(cpi))
      continue;
    use += suspect->cpus[i];
    score +=
        suspect->cpus[i] * (cpi > limit ? 1 - limit / cpi : cpi / limit - 1);
  }
  return use > 0 ? score / use : -1;
}

static void cpi2_judge(struct run *run, int victim, int slot) {
  struct cpi2 *own = &run->cpi2[victim];
  int outliers = 0, best = NOBODY;
  double best_score = -1;

  for (int back = 0; back < 5; back++)
    outliers +=
        own->cpis[(slot + CPI2_WINDOW - back) % CPI2_WINDOW] > own->threshold;
  for (int i = 0; outliers >= 3 && i < NR_TARGETS; i++) {
    double score = i == victim ? -1 : cpi2_score(own, &run->cpi2[i]);

    best = score > best_score ? i : best;
    best_score = fmax(score, best_score);
  }
  /* Like ours, it warns once for an episode. */
  for (enum rule rule = CPI2; best != NOBODY && rule < NR_RULES; rule++) {
    if (rule == CPI2 && best_score < CPI2_LEAST_SCORE)
      continue;
    if (run->now > own->quiet_after[rule])
      count_warning(run, rule, victim, best);
    own->quiet_after[rule] = run->now + AFTERMATH;
  }
}

static void run_cpi2(struct run *run, const struct observation *observations) {
  int slot = run->now / CPI2_STEP % CPI2_WINDOW;

  for (int i = 0; i < NR_TARGETS; i++) {
    struct cpi2 *own = &run->cpi2[i];
    double cpus = observations[i].inputs[IN_CPUS];
    double cpi = cpus >= 0.25 ? observations[i].inputs[IN_CPI] : NAN;

    own->cpus[slot] = cpus;
    own->cpis[slot] = cpi;
    if (!isnan(cpi)) {
      own->weight++;
      own->sum += cpi;
      own->squares += cpi * cpi;
    }
    if (run->now % DAY == 0) {
      double mean = own->sum / own->weight;

      own->threshold =
          mean + 2 * sqrt(own->squares / own->weight - mean * mean);
      own->weight *= 0.9;
      own->sum *= 0.9;
      own->squares *= 0.9;
    }
  }
  for (int v = 0; run->now > DAY && v < NR_SERVICES; v++)
    cpi2_judge(run, v, slot);
}

static void run_host(uint64_t seed, bool disguised, struct tally *tallies) {
  struct trace *trace = trace_new(seed, disguised);
  struct run run = {.tallies = tallies};
  struct feed feed;

  feed_init(&feed, &CONTENTION_DEFAULTS, true, trace_names);
  for (run.now = 1; run.now <= (1 + DAYS) * DAY; run.now++) {
    struct observation observations[NR_TARGETS];
    struct truth truth;

    trace_next(trace, observations, &truth);
    follow_truth(&run, &truth, observations);
    run_ours(&run, &feed, observations);
    if (run.now % CPI2_STEP == 0)
      run_cpi2(&run, observations);
  }
  feed_done(&feed);
  free(trace);
}

int main(int argc, char **argv) {
  static const char *const rules[NR_RULES] = {"cgperf", "CPI2", "CPI2-any"};
  struct tally tallies[NR_RULES] = {0};
  bool disguised = argc == 4 && strcmp(argv[3], "disguised") == 0;
  uint64_t first, hosts;

  if (argc != 3 + disguised || text_to_u64(argv[1], &first) < 0 ||
      text_to_u64(argv[2], &hosts) < 0 || hosts == 0)
    errx(2, "usage: evaluation FIRST_SEED HOSTS [disguised]");
  for (uint64_t i = 0; i < hosts; i++)
    run_host(first + i, disguised, tallies);

  double days = (double)hosts * NR_SERVICES * DAYS;
  printf("%.0f target-days, %u clear episodes\n", days, tallies[OURS].clear);
  puts("rule      right%  soon%  wrong%  false/100d  naming");
  for (int r = 0; r < NR_RULES; r++) {
    const struct tally *t = &tallies[r];

    printf("%-8s %7.1f %6.1f %7.1f %11.2f %7.2f\n", rules[r],
           100.0 * t->right / t->clear, 100.0 * t->right_soon / t->clear,
           100.0 * t->wrongly_named / t->named,
           100.0 * (t->false_named + t->false_unnamed) / days,
           100.0 * t->false_named / days);
  }
  return 0;
}
