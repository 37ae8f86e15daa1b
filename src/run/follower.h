// SPDX-License-Identifier: MIT
/* Takes the profiles of one source, whose cgroups come and go. */
#ifndef CGPERF_RUN_FOLLOWER_H
#define CGPERF_RUN_FOLLOWER_H

#include "run/presence.h"
#include "run/samplers.h"
#include "sampler/extract.h"
#include "sampler/heap.h"

/* Set `progress` and `argument`, which it frees, and zero the rest. */
struct follower {
  struct progress progress;
  char *argument;       /* a TARGET: see finder.h */
  struct error absence; /* why it has no cgroups, while that is so */
  struct presence presence;
  struct block selection; /* its selector, if it has one, as the only Match */
  strings_t cgroups;      /* those that it has now, sorted */
  /*
   * The same cgroups, if the selector does not stand for them. They stay in
   * this list after they are removed.
   */
  strings_t fixed_cgroups;
  uint64_t identity; /* changes whenever a cgroup does, even at the same path */
  bool has_appeared;
  /* When it appeared, by clock_now(); 0 if it was there from the start. */
  uint64_t appeared;

  /* Its label, and each cgroup that it has had during the sampler's window. */
  struct roster_entry target;

  /* What has not been stored yet: its samples, and its counter of CPU time. */
  struct extract extracts[NR_KINDS];
  double counted_cpu, counted_seconds;

  struct heap_reader *snapshot; /* the one under way, or NULL */
};

void follower_done(struct follower *follower);

/* Takes the list as its cgroups from now on. */
void follower_set_cgroups(struct follower *follower, strings_t *cgroups);

/* Whether its selector is a path that fits this one. */
bool follower_fits_path(const struct follower *follower, const char *path);

/* Takes its samples from the windows that the samplers have just given. */
void follower_add_samples(struct follower *follower,
                          const struct sampler_result results[NR_KINDS]);

void follower_add_counters(struct follower *follower, struct readout reading);

/* Stores the samples so far, scaled so that they add up to its counted time. */
void follower_store_cpu(struct follower *follower);

/* Stores its one profile of KIND_OFFCPU or KIND_ALLOCS. */
void follower_store_whole(struct follower *follower, enum profile_kind kind);

/*
 * The first begins a snapshot of memory, unless one is under way. Each call of
 * the second reads one process for it.
 */
void follower_begin_snapshot(struct follower *follower);
void follower_step_snapshot(struct follower *follower);

/* Ends an interval. */
void follower_end_round(struct follower *follower);

#endif
