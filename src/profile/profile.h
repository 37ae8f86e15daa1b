// SPDX-License-Identifier: MIT
/*
 * A profile in memory, shaped like pprof's. Everything in it exists once:
 * adding an equal thing gives the same id, and adding an equal sample adds to
 * its values. Ids count from 1, in the order of the arrays.
 *
 * Strings are copied. NULL stands for "", what is not UTF-8 becomes U+FFFD, and
 * a long one is cut. Those inside one profile are equal if their addresses are.
 *
 * Memory is bounded. A profile that is full gives the id 0 for anything new,
 * and counts new samples under the one frame PROFILE_FULL, so totals stay true.
 */
#ifndef CGPERF_PROFILE_PROFILE_H
#define CGPERF_PROFILE_PROFILE_H

#include "base/array.h"
#include "base/log.h"

#include <stdint.h>

#define PROFILE_MAX_BYTES ((size_t)64 << 20) /* the default for `max_bytes` */
#define PROFILE_MAX_READ_BYTES ((size_t)512 << 20) /* for one from a file */
#define PROFILE_MAX_STRING 4096
#define PROFILE_MAX_TYPES 8
#define PROFILE_MAX_DEPTH 2048 /* locations in a sample */
#define PROFILE_MAX_LINES 256  /* in a location */
#define PROFILE_MAX_LABELS 64  /* on a sample */
#define PROFILE_MAX_COMMENTS 256

#define PROFILE_FRACTIONS 1e6 /* the `divisor`, where it is not 1 */

#define PROFILE_FULL "[profile full]"

/* The root of a stack that does not reach its beginning. */
#define PROFILE_TRUNCATED "[truncated]"

/* Code that is in no file, and has no name. */
#define PROFILE_JIT "[jit]"

/* Flame graphs give the frames of a mapping with this file their own colour. */
#define PROFILE_KERNEL "[kernel]"

/* Folded text and flame graphs begin a stack with the text of this label. */
#define PROFILE_PROCESS "process"
/* The other labels on our samples: a name, a number, and a thread's name. */
#define PROFILE_TARGET "target"
#define PROFILE_PID "pid"
#define PROFILE_THREAD "thread"
#define PROFILE_TID "tid" /* only in the profiles that a diagnosis reads */

/* What a blocked thread waits for. Flame graphs leave out the idle ones. */
#define PROFILE_WAIT "wait"
#define PROFILE_IDLE "idle"

/* The comment on a CPU profile without samples. */
#define PROFILE_WHY_NO_CPU                                                     \
  "there are no samples because it used next to no CPU time: it was idle, or " \
  "waited for a disk, a lock or the network; --type offcpu shows where"

/* The comment on a profile that became half full while samples were merged. */
#define PROFILE_WHY_NO_PID                                                     \
  "the profile grew large, so later samples have no pid and no thread"

struct profile_type {
  const char *name; /* "cpu" */
  const char *unit; /* "nanoseconds", "bytes", "count" */
};

struct profile_mapping {
  uint64_t start, limit, offset;
  const char *file;
  const char *build_id; /* in hex */
};

struct profile_function {
  const char *name;
  const char *system_name; /* mangled */
  const char *file;
  int64_t start_line;
};

struct profile_line {
  uint32_t function;
  uint32_t line; /* or 0 */
};

struct profile_location {
  uint64_t address; /* or 0 */
  uint32_t mapping; /* or 0 */
  uint32_t nr_lines;
  const struct profile_line *lines; /* inlined callees first */
};

/* A text, or else a number with a unit, which may be NULL. */
struct profile_label {
  const char *key, *text, *unit;
  int64_t number;
};

struct profile_sample {
  const uint32_t *stack; /* locations, the leaf first */
  const struct profile_label *labels;
  const int64_t *values; /* one for each type */
  uint32_t depth, nr_labels;
};

struct profile {
  /* Set these directly. */
  int64_t time;     /* of the start, in ns since 1970 */
  int64_t duration; /* ns */
  int64_t period;   /* between samples, in the unit of `period_type` */
  size_t max_bytes;
  /*
   * Values are whole numbers, so fractions are kept multiplied by this, and so
   * is the period. It is 1, except in folded text and in a report's sums.
   */
  double divisor;

  /* Only read these. */
  struct profile_type types[PROFILE_MAX_TYPES], period_type;
  size_t nr_types;
  size_t default_type; /* the last one added, unless set afterwards */
  ARRAY(const char *) strings, comments;
  ARRAY(struct profile_mapping) mappings; /* the first is the main program */
  ARRAY(struct profile_function) functions;
  ARRAY(struct profile_location) locations;
  ARRAY(struct profile_sample) samples;
  bool full;              /* something found no room */
  uint32_t latest_sample; /* the id of the one that was last added to */

  struct profile_store *store;
};

/* NULL without memory. */
struct profile *profile_new(void);
void profile_free(struct profile *profile);

/* Types come before the first sample. */
int profile_add_type(struct profile *profile, const char *name,
                     const char *unit);
int profile_set_period_type(struct profile *profile, const char *name,
                            const char *unit);

/* The index of a type, or -ENOENT. */
int profile_find_type(const struct profile *profile, const char *name);

/*
 * A line for people, such as "12 samples lost (0.4%)". pprof keeps it and a
 * flame graph shows it under its title. It fits even if the profile is full.
 * One that is already there is not added again.
 */
int profile_comment(struct profile *profile, const char *format, ...)
    PRINTF_LIKE(2);

/* Makes the latest comment the first. */
void profile_lead_with_comment(struct profile *profile);

/* Whether it has used half of its `max_bytes`. */
bool profile_is_half_full(const struct profile *profile);

/* These give an id, or 0 if there is no room. Pass that on like any other. */
uint32_t profile_add_mapping(struct profile *profile,
                             const struct profile_mapping *mapping);
uint32_t profile_add_function(struct profile *profile,
                              const struct profile_function *function);
uint32_t profile_add_location(struct profile *profile,
                              const struct profile_location *location);

/* A location that is only a name, in a mapping or in none (0). */
uint32_t profile_add_frame(struct profile *profile, uint32_t mapping,
                           const char *name);

/*
 * The order of labels does not matter. Returns 0, -ENOMEM, -E2BIG past one of
 * the limits above, or -ERANGE if the values of a type no longer fit 63 bits.
 */
int profile_add_sample(struct profile *profile,
                       const struct profile_sample *sample);

/* Whether it is the wait of a thread that had no work. */
bool profile_is_idle(const struct profile_sample *sample);

/* Changes one value of a sample. Returns -ERANGE as the above does. */
int profile_amend(struct profile *profile, uint32_t id, size_t type,
                  int64_t change);

/* Multiplies a type's values. Returns -ERANGE if they would not fit 63 bits. */
int profile_scale(struct profile *profile, size_t type, double factor);

int64_t profile_total(const struct profile *profile, size_t type);

/* The sum of a type's values without their signs. */
int64_t profile_magnitude(const struct profile *profile, size_t type);

bool profile_in_kernel(const struct profile *profile,
                       const struct profile_location *location);

/* The text of a sample's label, or NULL. */
const char *profile_label_text(const struct profile_sample *sample,
                               const char *key);

/* The number of a sample's label, or 0. */
int64_t profile_label_number(const struct profile_sample *sample,
                             const char *key);

/* The index in `strings` of one of a profile's own strings. */
uint32_t profile_string_index(const char *string);

#endif
