// SPDX-License-Identifier: MIT
/* Adds up a monitor's reads of one target, and who kept it waiting. */
#ifndef CGPERF_WHY_FIGURES_H
#define CGPERF_WHY_FIGURES_H

#include "why/evidence.h"

#define FIGURES_GROUPS "os sched core cache pressure memory io"
#define MAX_FIGURES 32

/* A neighbour, and the seconds for which it has kept the target waiting. */
struct delay_total {
  char name[EVIDENCE_TEXT_SIZE];
  bool is_target; /* or else the name is a cgroup's path */
  double seconds;
};

struct figure_sums {
  double seconds;
  double sums[MAX_FIGURES];
  double covered[MAX_FIGURES]; /* the seconds in which each was measured */
};

/* Zeroed, it is empty. */
struct figures {
  struct figure_sums all;
  struct figure_sums alive; /* the same, up to the target's last sign of life */
  ARRAY(struct delay_total) delays; /* the worst first */
};

void figures_done(struct figures *figures);

/* Returns 1 if the target ran or waited in that read, 0 if not, or -ENOMEM. */
int figures_add(struct figures *figures, const struct snapshot *snapshot,
                const char *target);

/* Says that the target was still there in the last read. */
static inline void figures_mark_alive(struct figures *figures) {
  figures->alive = figures->all;
}

/* Writes the averages, and each neighbour's name and time. */
void figures_report(const struct figures *figures, struct evidence *evidence);

#endif
