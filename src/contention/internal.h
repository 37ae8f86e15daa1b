// SPDX-License-Identifier: MIT
/* What the files of the analysis share. */
#ifndef CGPERF_CONTENTION_INTERNAL_H
#define CGPERF_CONTENTION_INTERNAL_H

#include "contention/alignment.h"
#include "contention/contention.h"

/* A target that has been active. */
struct watched_target {
  char name[NAME_SIZE];
  uint64_t key;
  uint64_t seen; /* the last interval in which it was active */

  /* As a victim by sched. */
  struct delays *delays; /* NULL unless it was slow within the last window */
  uint64_t waits_seen;   /* the last interval in which it was judged */
  float wait_slowdown;   /* in that interval */

  /* As a victim by CPI or pressure. `began` is 0 outside an episode. */
  uint64_t began, last_slow;
  uint64_t suspect; /* the key of the one that is named, or 0 */
  float score;
  bool was_victim; /* according to the values sent so far */

  /* As a suspect. */
  float blame;
  bool was_blamed;

  struct history history;
  struct interval window[];
};

struct suspect_candidate {
  struct watched_target *watched;
  struct alignment alignments[NR_MEASURES];
};

enum contention_output { OUT_SLOWDOWN, OUT_VICTIM, OUT_SUSPECT, NR_OUTPUTS };

struct contention {
  struct contention_settings settings;
  size_t max_watched;
  uint64_t now; /* counts the intervals, from 1 */
  bool started, said_full;

  ARRAY(struct watched_target *) targets;
  struct map by_key;
  struct known_series inputs;
  size_t turn; /* where the next read begins to look for victims */
  size_t rankings_left;

  get_roster_t *get_roster;
  void *data;
  struct roster roster;
  uint64_t roster_at;

  ARRAY(struct suspect_candidate) candidates;
  ARRAY(struct finding) findings;
  struct series outputs[NR_OUTPUTS];
};

/* Finds the target of this name, or adds it. NULL if there is no room. */
struct watched_target *watched_target_named(struct contention *contention,
                                            const char *name);

/* NULL without memory: the caller then changes nothing, and tries again. */
struct finding *add_finding(struct contention *contention,
                            const struct watched_target *watched,
                            enum signal signal, enum finding_kind kind,
                            uint64_t began);

/* delays.c: judges an interval by the waits, and follows those episodes. */
void delays_add(struct contention *contention, const struct snapshot *snapshot,
                const struct wait_summary *summary);
void delays_follow(struct contention *contention,
                   struct watched_target *watched);
bool delays_in_episode(const struct watched_target *watched);

struct suspect_ranking {
  const struct watched_target *best; /* NULL if nobody scores enough */
  float score;
  enum measure measure;
  float named_score; /* that of the victim's present suspect */
};

/* Returns 0, or a negative errno if it cannot tell. */
int rank_suspects(struct contention *contention,
                  const struct watched_target *victim,
                  struct suspect_ranking *ret);

/* Begins, follows or ends a target's episode, and adds to the findings. */
void episode_follow(struct contention *contention,
                    struct watched_target *watched);

#endif
