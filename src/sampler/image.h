// SPDX-License-Identifier: MIT
/*
 * The files that processes execute, each once. One is opened as soon as it is
 * mapped, since it may soon be out of reach, and read when a sample needs it.
 */
#ifndef CGPERF_SAMPLER_IMAGE_H
#define CGPERF_SAMPLER_IMAGE_H

#include "base/map.h"
#include "sampler/binary.h"
#include "sampler/maps.h"
#include "sampler/root.h"

#include <sys/param.h>
#include <sys/queue.h>
#include <sys/stat.h>

struct image {
  uint64_t serial; /* never used for another */
  bool is_vdso;
  bool is_foreign; /* not ELF: a JIT's code in a file */
  int fd;          /* negative if the file was out of reach */

  /* The table's own. */
  LIST_ENTRY(image) link;
  uint64_t key;
  size_t users;
  unsigned idle_sweeps;
  struct stat about;
  struct root *root;
  bool tried;
  struct binary *binary;

  char path[];
};

/* Zero it, and set the host and the room. */
struct images {
  const struct host *host;
  size_t max_bytes; /* for the tables of all binaries, and for perf maps */
  LIST_HEAD(, image) all;
  struct map by_key;
  size_t count, bytes;
  uint64_t serial;
};

static inline size_t images_room(const struct images *images) {
  return images->max_bytes - MIN(images->bytes, images->max_bytes);
}

void images_done(struct images *images);

/*
 * The image for an area of a thread, to be released; NULL if there is no room.
 * `root` is the thread's, or NULL.
 */
struct image *images_get(struct images *images, pid_t tid, struct root *root,
                         const struct area *area);

/* Both accept NULL. */
struct image *image_hold(struct image *image);
void image_release(struct image *image);

/*
 * NULL if the file is out of reach, unreadable, or no longer what was mapped.
 */
struct binary *image_binary(struct images *images, struct image *image);

/* Whether the file is still as it was when it was opened. */
bool image_is_intact(const struct image *image);

/* Closes those that nothing has mapped for some calls. */
void images_sweep(struct images *images);

#endif
