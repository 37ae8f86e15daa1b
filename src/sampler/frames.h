// SPDX-License-Identifier: MIT
/*
 * Puts a sample together from its kernel addresses and the stacks helper's
 * answers, and adds it to a window. The helper's answers are not trusted.
 */
#ifndef CGPERF_SAMPLER_FRAMES_H
#define CGPERF_SAMPLER_FRAMES_H

#include "base/channel.h"
#include "sampler/kernel_names.h"
#include "sampler/window.h"

#define MAX_KERNEL_FRAMES 256

/* What the sampler keeps of a sample while its user half is being unwound. */
struct pending_sample {
  uint64_t cgroup;
  const char *cgroup_path;
  bool is_of_process; /* the one in the scope */
  bool in_kernel, in_guest;
  pid_t pid, tid;
  int64_t weight;
  uint64_t id;
  unsigned wait_facts;
  const uint64_t *kernel; /* the leaf first, among PERF_CONTEXT marks */
  size_t nr_kernel;
};

struct frames;

/* Borrows the names. Returns NULL without memory. */
struct frames *frames_new(struct kernel_names *kernel);
void frames_free(struct frames *frames);

/* Samples go into this window from now on. */
void frames_use_window(struct frames *frames, struct window *window);

/* Forgets what the last helper has said. */
void frames_reset(struct frames *frames);

/* Takes a FROM_STACKS_PLACE. It may give -EBADMSG. */
int frames_define_place(struct frames *frames, const struct message *message);

/* Adds a sample, whose user half is the places in these slots; or -EBADMSG. */
int frames_add_sample(struct frames *frames,
                      const struct pending_sample *sample,
                      const struct stack_facts *facts, const uint32_t *slots,
                      size_t nr_slots);

#endif
