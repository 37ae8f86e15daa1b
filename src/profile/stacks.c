// SPDX-License-Identifier: MIT
#include "profile/stacks.h"

#include <string.h>

static struct frame frame_of(const char *name, enum frame_kind kind) {
  return (struct frame){profile_string_index(name) & 0x3fffffff, kind & 3U};
}

static int flatten(struct stacks *stacks, const struct profile *profile,
                   const struct profile_sample *sample, bool names_target) {
  const char *target =
      names_target ? profile_label_text(sample, PROFILE_TARGET) : NULL;
  const char *process = profile_label_text(sample, PROFILE_PROCESS);
  size_t room = 2, depth = 0;

  for (size_t i = 0; i < sample->depth; i++)
    room += profile->locations.items[sample->stack[i] - 1].nr_lines;

  struct frame *frames = arena_take(&stacks->arena, room * sizeof(*frames));
  if (!frames)
    return -ENOMEM;
  if (target)
    frames[depth++] = frame_of(target, FRAME_TARGET);
  if (process)
    frames[depth++] = frame_of(process, FRAME_PROCESS);
  for (size_t i = sample->depth; i-- > 0;) {
    const struct profile_location *location =
        &profile->locations.items[sample->stack[i] - 1];
    enum frame_kind kind =
        profile_in_kernel(profile, location) ? FRAME_KERNEL : FRAME_USER;

    for (size_t j = location->nr_lines; j-- > 0;)
      frames[depth++] = frame_of(
          profile->functions.items[location->lines[j].function - 1].name, kind);
  }
  /* With no frames at all it keeps a zeroed one: see stacks_name(). */
  stacks->items[stacks->count++] =
      (struct stack){frames, depth ? depth : 1, sample->values};
  return 0;
}

const char *stacks_name(const struct stacks *stacks, struct frame frame) {
  return frame.name ? stacks->names[frame.name] : "[no stack]";
}

size_t stack_shared(const struct stack *a, const struct stack *b) {
  size_t shared = 0;

  while (shared < a->depth && shared < b->depth &&
         a->frames[shared].name == b->frames[shared].name)
    shared++;
  return shared;
}

static int compare(const void *left, const void *right, void *context) {
  const struct stacks *stacks = context;
  const struct stack *a = left, *b = right;
  size_t at = stack_shared(a, b);

  if (at == a->depth || at == b->depth)
    return ORDER(a->depth, b->depth);
  return strcmp(stacks->names[a->frames[at].name],
                stacks->names[b->frames[at].name]);
}

static bool has_several_targets(const struct profile *profile) {
  const char *first = NULL;

  ARRAY_FOREACH (sample, &profile->samples) {
    const char *target = profile_label_text(sample, PROFILE_TARGET);

    if (first && target && target != first)
      return true;
    first = first ? first : target;
  }
  return false;
}

static bool is_all_idle(const struct profile *profile) {
  ARRAY_FOREACH (sample, &profile->samples)
    if (!profile_is_idle(sample))
      return false;
  return true;
}

int stacks_init(struct stacks *stacks, const struct profile *profile,
                bool is_for_picture) {
  bool names_targets = is_for_picture && has_several_targets(profile);
  bool hides_idle = is_for_picture && !is_all_idle(profile);

  *stacks = (struct stacks){.names = profile->strings.items};
  stacks->items = arena_take(&stacks->arena,
                             profile->samples.count * sizeof(*stacks->items));
  if (!stacks->items)
    return -ENOMEM;
  ARRAY_FOREACH (sample, &profile->samples)
    if (!(hides_idle && profile_is_idle(sample)) &&
        flatten(stacks, profile, sample, names_targets) < 0)
      return -ENOMEM;
  qsort_r(stacks->items, stacks->count, sizeof(*stacks->items), compare,
          stacks);
  return 0;
}

void stacks_done(struct stacks *stacks) {
  arena_done(&stacks->arena);
}
