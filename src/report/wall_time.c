// SPDX-License-Identifier: MIT
/*
 * Whether the same work took longer, for a reason other than its CPU time or a
 * busy machine.
 */
#include "report/comparison.h"

#include "base/clock.h"

#include <math.h>

/* In seconds. `start` and `stop` add delays of their own to a run. */
#define LEAST_NOISE_OF_COMMAND 0.05
#define LEAST_NOISE_OF_RUN 1.0

/*
 * Wall time varies by this share, and the part spent waiting by this much more.
 */
#define RELATIVE_NOISE 0.2
#define WAITING_NOISE 0.5

/* The means of one side's runs, in seconds. Each thread's time counts. */
struct times {
  double ran;         /* NaN without counters */
  double waited;      /* for a CPU that another cgroup or the hypervisor had */
  double unexplained; /* what others used, in runs that did not measure waits */
};

static void add_times(struct times *times, const struct run *run,
                      double weight) {
  double ran = run->nr_sources ? 0 : NAN, waited = ran;

  for (size_t i = 0; i < run->nr_sources; i++) {
    ran += readings_sum(&run->sources[i].readings, COUNTER_CPUS, 0);
    waited += readings_sum(&run->sources[i].readings, COUNTER_WAITING, 0);
  }
  times->ran += weight * ran;
  if (isnan(waited))
    times->unexplained += weight * (run_others_seconds(run) + run->host.stolen);
  else
    times->waited +=
        weight *
        (waited +
         (run->host.busy > 0 ? ran * run->host.stolen / run->host.busy : 0));
}

/*
 * The growth of the wall time, in ns, that more time on a CPU or waiting
 * for one explains. With many threads that is their ratio, and with sleeps
 * their difference.
 */
static double explained_growth(const struct times times[NR_SIDES],
                               double wall) {
  double before = times[BEFORE].ran + times[BEFORE].waited;
  double after = times[AFTER].ran + times[AFTER].waited;

  return fmax(
      fmin(wall * (after / before - 1), (after - before) * NS_PER_SECOND), 0);
}

/* The part of the wall time, in ns, that was spent waiting for a CPU. */
static double waiting_part(const struct times *times, double wall) {
  return fmax(fmin(wall * times->waited / (times->ran + times->waited),
                   times->waited * NS_PER_SECOND),
              0);
}

/* What a slower machine adds to the part of the time that is spent on a CPU. */
static double noise_of_machine(const struct comparison *comparison,
                               double wall) {
  double noise = 0;

  ARRAY_FOREACH (source, &comparison->sources) {
    const struct change *cpu = &(*source)->changes[KIND_CPU];

    noise =
        fmax(noise, cpu->machine_noise * fmin(cpu->total.values[BEFORE], wall));
  }
  return noise;
}

/* A load test that is given its length does not take longer for more work. */
static bool is_a_cost(const struct run *run, enum basis basis) {
  return *run->path && (basis == BASIS_FIXED_WORK ||
                        (basis == BASIS_GIVEN_WORK && run->command.is_source));
}

void comparison_judge_wall_time(struct comparison *comparison) {
  const struct side_runs *sides = comparison->sides;
  enum basis basis = comparison->criteria.basis;
  double least = LEAST_NOISE_OF_COMMAND, work = 0;
  struct times times[NR_SIDES] = {0};
  struct difference wall = {0};

  for (size_t i = 0; i < sides[AFTER].count; i++)
    work += sides[AFTER].work[i] / (double)sides[AFTER].count;
  for (enum side side = 0; side < NR_SIDES; side++) {
    for (size_t i = 0; i < sides[side].count; i++) {
      const struct run *run = &sides[side].digests[i]->run;
      double scale = basis == BASIS_GIVEN_WORK ? work / sides[side].work[i] : 1;

      if (!is_a_cost(run, basis))
        return;
      difference_add_run(
          &wall, side,
          scale * NS_PER_SECOND *
              (run->command.has_ended ? run->command.seconds : run->seconds));
      add_times(&times[side], run, scale / (double)sides[side].count);
      if (!run->command.has_ended)
        least = LEAST_NOISE_OF_RUN;
    }
  }

  double before = wall.values[BEFORE];
  double explained = explained_growth(times, before);
  double machine = isnan(times[BEFORE].ran + times[AFTER].ran)
                       ? noise_of_machine(comparison, before)
                       : 0;
  difference_judge(
      &wall,
      (struct noise){.assumed =
                         fmax(machine, RELATIVE_NOISE * (before + explained)) +
                         WAITING_NOISE * waiting_part(&times[BEFORE], before),
                     .least = least * NS_PER_SECOND,
                     .excused = explained},
      before * fmax(comparison->criteria.percent, 0) / 100);

  /* Others cannot have delayed it for longer than they ran. */
  wall.noise += times[AFTER].unexplained * NS_PER_SECOND;
  if (wall.assessment == ASSESSED_WORSE && growth(wall.values) <= wall.noise)
    wall.assessment = ASSESSED_UNSURE;
  comparison->wall_time = wall;
  comparison->wall_time_explained = explained;
}
