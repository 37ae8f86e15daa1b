// SPDX-License-Identifier: MIT
/*
 * The samples of one stretch of time, by cgroup. They are not added up yet:
 * extract.h makes profiles of them, for any targets.
 */
#ifndef CGPERF_SAMPLER_WINDOW_H
#define CGPERF_SAMPLER_WINDOW_H

#include "base/map.h"
#include "profile/profile.h"
#include "profile/store.h"
#include "sampler/rings.h"
#include "sampler/types.h"
#include "sampler/wait_kinds.h"
#include "stacks/messages.h"

/* What is sampled, and how often. */
struct rate {
  enum recording_type recording;
  char event[256]; /* its name */
  char type[256];  /* of the profile's values */
  bool is_time;
  uint64_t period; /* or 0, where the kernel aims at the frequency */
  uint64_t frequency;
};

/* What a profile's comments may have to say, as bits. */
enum window_note {
  NOTE_IGNORED_CPUS = 1 << 0,
  NOTE_TOO_DEEP = 1 << 1,
  NOTE_KERNEL_UNNAMED = 1 << 2,
  NOTE_BEHIND = 1 << 3,         /* some stacks were not unwound in time */
  NOTE_HELPER_FAILED = 1 << 4,  /* it crashed or hung */
  NOTE_LOSSES_OF_HOST = 1 << 5, /* the lost samples may be anyone's */
  NOTE_COUNTS_EVENTS = 1 << 6,  /* `events` are those of the scope */
};

struct window_sample {
  struct window_sample *next;
  int64_t weight;
  uint64_t id; /* by which an amendment names it, or 0 */
  enum wait_kind wait;
  const char *process, *thread;
  pid_t pid, tid;
  bool is_truncated;
  uint32_t depth;
  const uint32_t *stack; /* the window's locations, the leaf first */
};

/* The samples of one cgroup. Those of the scope's process are kept apart. */
struct window_part {
  const char *cgroup; /* its path, or "" if that is unknown */
  bool is_of_process;
  uint32_t program; /* the mapping of a program that ran in it, or 0 */
  /* For each problem that its names have: a file with it, or "". Else NULL. */
  const char *missing[NR_NAME_PROBLEMS];
  struct window_sample *first, *last;
  int64_t unkept, unkept_weight; /* samples for which there was no room */
};

/* A later change of a sample's last value. That may be in an earlier window. */
struct amendment {
  uint64_t id;
  int64_t change;
};

typedef ARRAY(struct amendment) amendments_t;

/* How the probes on allocators have fared since the sampler began. */
struct probing {
  uint64_t duration;      /* for which they were in place, in ns */
  double slowdown, limit; /* shares of the time, from 0 to 1 */
  bool has_processes;
  bool has_newcomers; /* some processes began while it recorded */
  bool leaves_some_out, skips_new;
  enum { PROBING_GOES_ON, PROBING_TOO_SLOW, PROBING_TOO_MANY } end;
};

struct window {
  struct rate rate;
  struct profile *places; /* it has no samples, but has the window's time */
  ARRAY(struct window_part *) parts;
  uint64_t samples;
  uint64_t others; /* samples that were not of the scope */
  struct ring_totals totals;
  unsigned notes;

  amendments_t amendments;
  amendments_t open_waits; /* those that hold if no further window follows */
  bool misses_waits;       /* some blocked threads have not been looked at */
  struct probing probing;

  /* Its own. */
  struct arena arena;
  struct map by_cgroup;
  size_t bytes;
};

/* Returns NULL without memory. */
struct window *window_new(const struct rate *rate);
void window_free(struct window *window);

/* Finds or makes a part. Returns NULL without memory. */
struct window_part *window_part(struct window *window, uint64_t cgroup,
                                const char *path, bool is_of_process);

/* Copies a sample. One for which there is no room is still counted. */
void window_add(struct window *window, struct window_part *part,
                const struct window_sample *sample);

/* Adds to a list. An amendment for which there is no memory counts as lost. */
void window_amend(struct window *window, amendments_t *list,
                  struct amendment amendment);

#endif
