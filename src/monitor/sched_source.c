// SPDX-License-Identifier: MIT
/*
 * The sched group. The engine gives the waits by cgroup, and here they become
 * those of targets. A wait between two cgroups of one target is its own affair,
 * so who counts as a neighbour depends on the target.
 */
#include "monitor/source.h"

#include "base/text.h"

#include <string.h>

/*
 * "waiting_others" is too low to send if this share of the waiting is not
 * explained, and that is more than a millisecond for each second.
 */
#define MAX_UNEXPLAINED 0.1
#define NEGLIGIBLE_NS 1e6

/* A neighbour is a target's address with this bit, or else a slice's holder. */
#define DETAIL_TARGET BIT(62)

struct target_waits {
  uint64_t read; /* in which the rest was filled in; else it was idle */
  uint64_t totals[NR_WAIT_TOTALS], others, delaying; /* ns */
  size_t first, end; /* its neighbours and its histogram, in `by_target` */
  bool partial;
};

struct sched_source {
  struct source source;
  struct waits by_target; /* `who` is a target's address */
  double seconds;
  bool incomplete, said_incomplete, said_unexplained;
};

static struct sched_source *self(struct source *source) {
  return (struct sched_source *)source;
}

static struct target *target_at(uint64_t address) {
  return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static struct target_waits *waits_of(const struct source *source,
                                     const struct target *target) {
  struct target_waits *waits = source_target_state(source, target);

  if (waits->read != source->context->targets->read)
    *waits = (struct target_waits){.read = source->context->targets->read};
  return waits;
}

static bool is_measured(const struct source *source,
                        const struct member *member) {
  return member->target && (member->groups & source->groups);
}

static bool is_in_other(const struct source *source,
                        const struct cgroup *cgroup) {
  return source->context->targets->other &&
         !targets_measure(cgroup, source->groups);
}

static void add_detail(struct sched_source *sched, const struct target *target,
                       uint64_t detail, const struct wait_sum *sum) {
  sched->incomplete |=
      waits_add(&sched->by_target, (struct wait_sum){(uintptr_t)target, detail,
                                                     sum->ns, sum->count}) < 0;
}

static void add_wait_for_others(struct sched_source *sched,
                                const struct target *target, uint64_t culprit,
                                const struct wait_sum *sum) {
  waits_of(&sched->source, target)->others += sum->ns;
  add_detail(sched, target, culprit, sum);
}

/*
 * The neighbour is known by its nearest target that does not have the victim
 * too: a container rather than its pod. It may be NULL, if outside our tree.
 */
static void add_delay(struct sched_source *sched, const struct cgroup *victim,
                      const struct cgroup *neighbour,
                      const struct wait_sum *sum) {
  const struct source *source = &sched->source;
  const struct member *nearest = NULL;

  FOR_EACH_MEMBER_ABOVE (member, neighbour) {
    if (!member->target || target_contains(member->target, victim))
      continue;
    if (is_measured(source, member))
      waits_of(source, member->target)->delaying += sum->ns;
    if (!nearest ||
        (member->cgroup == nearest->cgroup && member->block < nearest->block))
      nearest = member;
  }

  uint64_t culprit =
      nearest ? DETAIL_TARGET | (uintptr_t)nearest->target : sum->detail;
  FOR_EACH_MEMBER_ABOVE (member, victim)
    if (is_measured(source, member) &&
        !target_contains(member->target, neighbour))
      add_wait_for_others(sched, member->target, culprit, sum);

  const struct target *other = source->context->targets->other;
  bool other_waited = is_in_other(source, victim);
  bool other_ran = is_in_other(source, neighbour);
  if (other_waited && !other_ran)
    add_wait_for_others(sched, other, culprit, sum);
  if (other_ran && !other_waited)
    waits_of(source, other)->delaying += sum->ns;
}

static void add_own(struct sched_source *sched, const struct target *target,
                    const struct wait_sum *sum) {
  if (sum->detail >= DETAIL_LATENCY)
    add_detail(sched, target, sum->detail, sum);
  else
    waits_of(&sched->source, target)->totals[sum->detail - DETAIL_TOTAL] +=
        sum->ns;
}

static void add_sum(struct sched_source *sched, struct wait_sum sum) {
  const struct source *source = &sched->source;
  const struct tree *tree = source->context->tree;
  const struct cgroup *cgroup = tree_find_or_root(tree, sum.who);

  if (sum.detail == HOLDER_OBSERVER)
    sum.detail = DETAIL_TOTAL + WAIT_FOR_OBSERVER;
  if (sum.detail < DETAIL_TOTAL) {
    add_delay(sched, cgroup, tree_find_or_root(tree, sum.detail), &sum);
    return;
  }
  FOR_EACH_MEMBER_ABOVE (member, cgroup)
    if (is_measured(source, member))
      add_own(sched, member->target, &sum);
  if (is_in_other(source, cgroup))
    add_own(sched, source->context->targets->other, &sum);
}

static void withhold_above_unlisted(const struct source *source) {
  const struct cgroup *root = source->context->tree->root;

  for (const struct cgroup *at = root; at; at = cgroup_next(at, root))
    FOR_EACH_MEMBER_ABOVE (member, at->children_unknown ? at : NULL)
      if (member->target)
        waits_of(source, member->target)->partial = true;
}

static void collect(struct source *source, double seconds) {
  struct sched_source *sched = self(source);
  struct engine *engine = source->context->engine;

  if (!source->available)
    return;
  sched->seconds = seconds;
  sched->incomplete = engine->waits_lost;
  waits_clear(&sched->by_target);
  waits_merge(&engine->waits);
  ARRAY_FOREACH (sum, &engine->waits.sums)
    add_sum(sched, *sum);

  waits_merge(&sched->by_target);
  for (size_t i = 0; i < sched->by_target.sums.count; i++) {
    struct target_waits *waits =
        waits_of(source, target_at(sched->by_target.sums.items[i].who));

    waits->first = waits->end ? waits->first : i;
    waits->end = i + 1;
  }
  if (engine->missed_children)
    withhold_above_unlisted(source);
  source->errors += sched->incomplete;
  if (sched->incomplete)
    log_once(&sched->said_incomplete, LOG_WARNING,
             "some waits were lost, because their table filled up or memory "
             "ran out; sched is withheld in such intervals");
}

static enum neighbour_kind kind_of(const struct source *source,
                                   uint64_t detail) {
  if (detail & DETAIL_TARGET)
    return NEIGHBOUR_TARGET;
  if (detail == HOLDER_KERNEL)
    return NEIGHBOUR_KERNEL;
  return is_in_other(source, tree_find_or_root(source->context->tree, detail))
             ? NEIGHBOUR_OTHER
             : NEIGHBOUR_CGROUP;
}

/* A cgroup that is in no target goes by its path, or by the end of that. */
static uint32_t name_neighbour(const struct source *source, uint64_t detail,
                               struct snapshot *snapshot) {
  char path[PATH_MAX] = "(unknown cgroup)", *name = path;

  if (detail & DETAIL_TARGET)
    return snapshot_add_name(snapshot, target_at(detail ^ DETAIL_TARGET)->name);

  if (detail == HOLDER_KERNEL)
    return snapshot_add_name(snapshot, "(kernel threads)");

  const struct cgroup *cgroup = tree_find(source->context->tree, detail);
  if (cgroup)
    cgroup_path(cgroup, path);
  if (strlen(path) >= NAME_SIZE)
    name = memset(path + strlen(path) - (NAME_SIZE - 1), '.', 3);
  text_make_printable(name);
  return snapshot_add_name(snapshot, name);
}

/* The target's worst neighbours so far, in order. */
struct worst {
  size_t count;
  struct wait_sum sums[MAX_NEIGHBOURS + 1];
};

static void consider(struct worst *worst, struct wait_sum sum) {
  size_t at = worst->count;

  for (; at > 0 && worst->sums[at - 1].ns < sum.ns; at--)
    worst->sums[at] = worst->sums[at - 1];
  worst->sums[at] = sum;
  worst->count += worst->count < MAX_NEIGHBOURS;
}

/*
 * Where there is _other, the cgroups in no target are one neighbour, so that
 * many short jobs add up. It keeps the detail of the one that caused the most.
 */
static void find_worst(struct source *source, const struct wait_sum *sums,
                       size_t count, struct worst *ret) {
  struct wait_sum largest = {0};
  uint64_t of_other = 0;

  for (const struct wait_sum *sum = sums; sum < sums + count; sum++) {
    if (kind_of(source, sum->detail) != NEIGHBOUR_OTHER) {
      consider(ret, *sum);
      continue;
    }
    of_other += sum->ns;
    largest = sum->ns > largest.ns ? *sum : largest;
  }
  largest.ns = of_other;
  if (of_other)
    consider(ret, largest);
}

static void add_summary(struct source *source, const struct target_waits *waits,
                        size_t nr_neighbours, struct snapshot *snapshot) {
  double ns = 1e9 * self(source)->seconds;
  struct wait_summary summary = {
      .target = snapshot->current,
      .running = (double)waits->totals[WAIT_RUNNING] / ns,
      .waiting = (double)waits->totals[WAIT_WAITING] / ns,
      .limited = (double)waits->totals[WAIT_LIMITED] / ns,
      .others = (double)waits->others / ns,
      .observer = (double)waits->totals[WAIT_FOR_OBSERVER] / ns,
      .unexplained = (double)waits->totals[WAIT_UNEXPLAINED] / ns};
  struct worst worst = {0};

  if (waits->end) {
    const struct wait_sum *sums =
        self(source)->by_target.sums.items + waits->first;

    for (size_t i = nr_neighbours; i < waits->end - waits->first; i++)
      if (sums[i].ns < sums[i].count * BRIEF_WAIT_NS)
        summary.brief += (double)sums[i].ns / ns;
    find_worst(source, sums, nr_neighbours, &worst);
    for (size_t i = 0; i < nr_neighbours; i++)
      if (sums[i].detail == HOLDER_KERNEL)
        summary.kernel = (double)sums[i].ns / ns;
  }
  for (const struct wait_sum *sum = worst.sums; sum < worst.sums + worst.count;
       sum++) {
    struct neighbour neighbour = {
        .name = name_neighbour(source, sum->detail, snapshot),
        .kind = kind_of(source, sum->detail),
        .caused = (double)sum->ns / ns};

    if (neighbour.kind == NEIGHBOUR_OTHER) {
      neighbour.cgroup = neighbour.name;
      neighbour.name = snapshot_add_name(snapshot, NAME_OTHER);
    }
    summary.neighbours[summary.nr_neighbours++] = neighbour;
  }
  snapshot_add_waits(snapshot, &summary);
}

/* Fills in the latencies, and returns how many of its sums are neighbours. */
static size_t read_histogram(const struct sched_source *sched,
                             const struct target_waits *waits,
                             double *numbers) {
  const struct wait_sum *sums = sched->by_target.sums.items;
  size_t first = waits->end;
  uint64_t ns = 0, count = 0;

  for (; first > waits->first && sums[first - 1].detail >= DETAIL_LATENCY;
       first--) {
    ns += sums[first - 1].ns;
    count += sums[first - 1].count;
  }
  numbers[SCHED_LATENCY_MEAN] = count ? (double)ns / (double)count / 1e9 : NAN;
  numbers[SCHED_LATENCY_P99] =
      count ? waits_quantile(sums + first, waits->end - first, 0.99) / 1e9
            : NAN;
  return first - waits->first;
}

static bool is_explained(struct sched_source *sched,
                         const struct target *target,
                         const struct target_waits *waits) {
  if ((double)waits->totals[WAIT_UNEXPLAINED] <=
      fmax(MAX_UNEXPLAINED * (double)waits->totals[WAIT_WAITING],
           NEGLIGIBLE_NS * sched->seconds))
    return true;
  log_once(&sched->said_unexplained, LOG_NOTICE,
           "it is not known who had the CPU for much of the time that \"%s\" "
           "waited, so sched-waiting_others is left out of such intervals",
           target->name);
  return false;
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t group, struct snapshot *snapshot) {
  struct sched_source *sched = self(source);
  const struct target_waits *waits = waits_of(source, target);
  double ns = 1e9 * sched->seconds, numbers[NR_SCHED_SERIES];

  if (source->context->engine->interval_is_partial || sched->incomplete ||
      waits->partial)
    return OUTCOME_WITHHELD;

  numbers[SCHED_WAITING] = (double)waits->totals[WAIT_WAITING] / ns;
  numbers[SCHED_WAITING_OTHERS] =
      is_explained(sched, target, waits) ? (double)waits->others / ns : NAN;
  numbers[SCHED_DELAYING] = (double)waits->delaying / ns;
  size_t nr_neighbours = read_histogram(sched, waits, numbers);
  source_emit(snapshot, source->context->settings->groups[group],
              target->series[group], NO_DOMAIN, numbers);

  if (!waits->totals[WAIT_RUNNING] && !waits->totals[WAIT_WAITING] &&
      !waits->delaying && !waits->end)
    return OUTCOME_IDLE;

  /* A group file can give this source a second name. */
  if (!snapshot->waits.count ||
      snapshot->waits.items[snapshot->waits.count - 1].target !=
          snapshot->current)
    add_summary(source, waits, nr_neighbours, snapshot);
  return OUTCOME_BUSY;
}

static int start(struct source *source, struct error *error) {
  const struct engine *engine = source->context->engine;

  (void)error;
  if (source->groups && !engine->times_waits) {
    log_message(LOG_WARNING, "sched is not collected: %s",
                engine_why_no_waits(engine));
  } else if (source->groups) {
    source->available = source->groups;
    source->target_size = sizeof(struct target_waits);
  }
  return 0;
}

static void stop(struct source *source) {
  waits_done(&self(source)->by_target);
}

const struct source_ops sched_source_ops = {.size = sizeof(struct sched_source),
                                            .follows_activity = true,
                                            .start = start,
                                            .stop = stop,
                                            .collect = collect,
                                            .report = report};
