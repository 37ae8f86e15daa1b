// SPDX-License-Identifier: MIT
/* A profile as stacks of names, for folded text and flame graphs. */
#ifndef CGPERF_PROFILE_STACKS_H
#define CGPERF_PROFILE_STACKS_H

#include "profile/profile.h"
#include "profile/store.h"

enum frame_kind { FRAME_USER, FRAME_KERNEL, FRAME_PROCESS, FRAME_TARGET };

struct frame {
  uint32_t name : 30; /* index in the profile's strings */
  uint32_t kind : 2;
};

struct stack {
  const struct frame *frames; /* the root first; at least one */
  size_t depth;
  const int64_t *values;
};

/* One for each sample, in the order of their names. Equal ones are adjacent. */
struct stacks {
  struct stack *items;
  size_t count;
  const char *const *names;
  struct arena arena;
};

/*
 * Call stacks_done() even if it fails. The profile must outlive the stacks.
 * For a picture, they begin with their targets if there are several, and those
 * of idle threads are left out unless there are no others.
 */
int stacks_init(struct stacks *stacks, const struct profile *profile,
                bool is_for_picture);
void stacks_done(struct stacks *stacks);

const char *stacks_name(const struct stacks *stacks, struct frame frame);

/* How many frames, from the root, have the same names in both. */
size_t stack_shared(const struct stack *a, const struct stack *b);

#endif
