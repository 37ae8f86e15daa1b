// SPDX-License-Identifier: MIT
/*
 * The binaries that samples have been in, with their tables. The tables outlive
 * the processes, so a compiler that runs every second is parsed only once. Its
 * descriptors do not, as they would keep a filesystem from being unmounted.
 */
#ifndef CGPERF_STACKS_LIBRARY_H
#define CGPERF_STACKS_LIBRARY_H

#include "base/map.h"
#include "stacks/binary.h"
#include "stacks/hazards.h"
#include "stacks/messages.h"

#include <sys/queue.h>

/* The number of sweeps for which an unused descriptor stays open. */
#define IDLE_SWEEPS_WITH_FILE 2

/* One binary in the library. */
struct code_file {
  uint64_t serial;       /* never used for another, or for another parse */
  struct binary *binary; /* NULL if it could not be parsed */

  bool is_vdso;
  struct hazard hazard; /* of parsing it */

  /* What others have found out about it, or NULL. The library frees these. */
  struct python_build *python;
  struct allocator_finding *allocator;

  /* The library's own. */
  TAILQ_ENTRY(code_file) link;
  uint64_t id;
  struct file_version version;
  uint64_t parsed, used; /* on clock_now() */
  unsigned idle_sweeps;
  bool lacked_root; /* its debug file may be where we could not look */
  int names_fd, code_fd;
  char path[];
};

struct library {
  int opener; /* the socket for questions */
  size_t max_bytes, max_dwarf_bytes;
  size_t bytes; /* of the binaries' tables, and of perf maps */
  size_t dwarf_bytes;
  uint64_t now; /* the caller keeps it up to date */

  TAILQ_HEAD(, code_file) all; /* the least recently used first */
  struct map by_id;
  uint64_t serial;
};

void library_init(struct library *library, int opener, size_t max_bytes);
void library_done(struct library *library);

static inline size_t library_room(const struct library *library) {
  return library->bytes < library->max_bytes
             ? library->max_bytes - library->bytes
             : 0;
}

/*
 * The file of a range in which `user` was sampled, parsed if it is new. It is
 * good until the next call. Returns NULL without memory.
 */
struct code_file *library_get(struct library *library,
                              const struct code_range *range,
                              const struct user_state *user);

/*
 * The descriptor that binary_symbol() needs, or -1 if the file has gone or
 * changed. It remains the library's.
 */
int library_names_fd(struct library *library, struct code_file *file,
                     const struct user_state *user);

/* The same for the binary itself, even if its names are in a debug file. */
int library_code_fd(struct library *library, struct code_file *file);

/* Closes the descriptors, and later frees the tables, that are not in use. */
void library_sweep(struct library *library);

#endif
