// SPDX-License-Identifier: MIT
/* How one kind of profile of one source changed, in all and by function. */
#ifndef CGPERF_REPORT_CHANGE_H
#define CGPERF_REPORT_CHANGE_H

#include "report/difference.h"
#include "report/digest.h"

#define MAX_RUNS_OF_A_SIDE 32

/* What the two sides are taken to have in common. */
enum basis {
  BASIS_DEFAULT,     /* only in the criteria: choose by the kind of the runs */
  BASIS_STEADY_LOAD, /* the load in each second */
  BASIS_FIXED_WORK,  /* all of the work */
  BASIS_GIVEN_WORK,  /* the unit in which each run's work is given */
};

/* One source in one run. */
struct recorded_source {
  enum side side;
  const struct run *run;
  const struct run_source *source;
  const struct track *tracks; /* of each kind */
  double work;                /* the run's; 1 unless it is given */
};

/* One source in all the runs that have it. */
struct recorded_sources {
  struct recorded_source items[NR_SIDES * MAX_RUNS_OF_A_SIDE];
  size_t count;
  unsigned runs[NR_SIDES];
};

struct function_change {
  const char *name;
  bool is_own; /* the program's, and not the kernel's or a library's */
  struct difference flat, cum; /* by itself, and with all that it calls */
};

struct change {
  const struct track *tracks[NR_SIDES]; /* of each side's first run */
  struct profile *summary; /* of the sides' means; NULL if there is no change */
  struct difference total;
  double scale; /* by which the values of BEFORE were multiplied, on average */

  /* In the summary's order, and by how much the flat value grew. */
  struct function_change *functions;
  ARRAY(const struct function_change *) ranked;

  /* Of CPU time. */
  bool is_counted; /* the totals are the kernel's, and not sums of samples */
  bool has_enough; /* to say that it did not grow */
  double machine_noise; /* the share of the total that the machine can add */
  double unsampled[NR_SIDES]; /* time that a total lacks, over what it has */

  /* Of memory. */
  bool is_cut;   /* only the first part of the longer runs is compared */
  double unseen; /* growth after the last snapshot of BEFORE */
};

/*
 * Both take a zeroed change, and need profiles of one type in every run. Growth
 * up to `percent` of the earlier total is allowed. Call change_done() even if
 * they fail.
 */
int change_of_cpu(struct change *change, const struct recorded_sources *all,
                  enum basis basis, double percent, struct error *error);
int change_of_memory(struct change *change, const struct recorded_sources *all,
                     enum basis basis, double percent, struct error *error);
void change_done(struct change *change);

/* Whether the total or any function is judged worse. */
bool change_is_worse(const struct change *change);

/*
 * What a run's totals are multiplied by, to stand for the same work as those of
 * AFTER, or under a steady load for the same time.
 */
double recorded_scale(const struct recorded_sources *all,
                      const struct recorded_source *one, enum basis basis);

/* The sum of one of its rates, or NaN if that was not always measured. */
double recorded_count(const struct recorded_source *one, enum basis basis,
                      enum counter_id counter);

/* The CPU seconds that the host spent on anything but the run's sources. */
double run_others_seconds(const struct run *run);

/* For change_cpu.c and change_memory.c */

/* What one run adds to a change. */
struct contribution {
  double total;
  double grain;  /* what one sample adds to it */
  double factor; /* from its profile's values to the total */
  const struct stored_window *snapshot; /* or NULL for all its CPU profiles */
};

/* Fills in the summary and the values. `parts` go with the items of `all`. */
int change_sum_up(struct change *change, const struct recorded_sources *all,
                  enum profile_kind kind, const struct contribution *parts,
                  double ret_grain[NR_SIDES], struct error *error);

/*
 * Clears a function's "worse" if its code has only moved, as by a rename or by
 * inlining. Call it once the total and the function are judged. `same_work`
 * says whether the total would show a real growth.
 */
void change_excuse_move(const struct change *change,
                        struct function_change *function, bool same_work);

#endif
