// SPDX-License-Identifier: MIT
/*
 * The files that processes execute, each once. One is opened as soon as it is
 * mapped, since it may soon be out of reach. Only the stacks helper parses it.
 */
#ifndef CGPERF_SAMPLER_IMAGE_H
#define CGPERF_SAMPLER_IMAGE_H

#include "base/map.h"

#include "sampler/maps.h"
#include "sampler/root.h"
#include "stacks/hazards.h"

#include <sys/queue.h>
#include <sys/stat.h>

struct image {
  uint64_t id;     /* the same for as long as the file is, and never 0 */
  bool is_foreign; /* not ELF: a JIT's code in a file */
  unsigned roles;  /* what its name suggests, as `enum range_flag` */
  int fd;          /* negative if the file was out of reach */
  struct stat about;
  struct hazard hazard; /* of touching the file */

  /* The table's own. */
  LIST_ENTRY(image) link;
  uint64_t key;     /* from what a mapping says about the file */
  uint64_t seen_in; /* the root in which the key last led to this file */
  size_t users;
  unsigned idle_sweeps;
  char path[];
};

/* Zero it, and set the host and the seed. */
struct images {
  const struct host *host;
  uint64_t seed; /* random, so that no workload can choose an id */

  LIST_HEAD(, image) all;
  struct map by_key, by_id;
};

static inline struct image *images_find(const struct images *images,
                                        uint64_t id) {
  return map_get(&images->by_id, id);
}

void images_done(struct images *images);

/*
 * The image for an area of a thread, to be released; NULL if there is no room.
 * `root` is the thread's, or NULL.
 */
struct image *images_get(struct images *images, pid_t tid,
                         const struct root *root, const struct area *area);

/* Both accept NULL. */
struct image *image_hold(struct image *image);
void image_release(struct image *image);

/* Closes those that nothing has mapped for some calls. */
void images_sweep(struct images *images);

#endif
