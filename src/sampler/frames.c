// SPDX-License-Identifier: MIT
#include "sampler/frames.h"

#include "base/text.h"

#include <string.h>

#define MAX_PLACE_BYTES ((size_t)32 << 20) /* in all slots together */
#define KERNEL_CACHE_BITS 12

/* A location, which is good in one window only. */
struct cached {
  uint32_t window, location;
};

/* A copy of a FROM_STACKS_PLACE message. */
struct place {
  struct cached cached;
  size_t size;
  const char *texts[PLACE_TEXTS];
  struct place_facts facts;
  char bytes[];
};

struct frames {
  struct kernel_names *kernel;
  struct window *window;
  uint32_t window_number;

  struct place *places[NR_PLACES];
  size_t place_bytes;
  struct {
    uint64_t address;
    struct cached cached;
  } kernel_cache[1 << KERNEL_CACHE_BITS];

  /* The user half of the sample that is coming in. */
  uint32_t user[MAX_USER_FRAMES], depth;
  uint32_t program;
  const char *missing[NR_NAME_PROBLEMS];
};

struct frames *frames_new(struct kernel_names *kernel) {
  struct frames *frames = calloc(1, sizeof(*frames));

  if (frames)
    frames->kernel = kernel;
  return frames;
}

void frames_discard(struct frames *frames) {
  frames->depth = frames->program = 0;
  memset(frames->missing, 0, sizeof(frames->missing));
}

void frames_reset(struct frames *frames) {
  for (size_t i = 0; frames->place_bytes && i < NR_PLACES; i++) {
    free(frames->places[i]);
    frames->places[i] = NULL;
  }
  frames->place_bytes = 0;
  frames_discard(frames);
}

void frames_free(struct frames *frames) {
  if (frames)
    frames_reset(frames);
  free(frames);
}

void frames_use_window(struct frames *frames, struct window *window) {
  frames->window = window;
  frames->window_number++;
  frames_discard(frames);
}

/* The user half */

static int define_place(struct frames *frames, const struct message *message) {
  const struct place_facts *facts = (const void *)message->data;
  size_t offsets[PLACE_TEXTS], offset = sizeof(*facts);

  for (size_t i = 0; i < PLACE_TEXTS; i++) {
    offsets[i] = offset - sizeof(*facts);
    if (!message_text(message, &offset))
      return -EBADMSG;
  }
  if (facts->slot >= NR_PLACES || facts->problem >= NR_NAME_PROBLEMS ||
      frames->place_bytes > MAX_PLACE_BYTES)
    return -EBADMSG;

  size_t size = message->size - sizeof(*facts);
  struct place *place = malloc(sizeof(*place) + size);
  if (!place)
    return -ENOMEM;
  *place = (struct place){.size = size, .facts = *facts};
  memcpy(place->bytes, facts + 1, size);
  for (size_t i = 0; i < PLACE_TEXTS; i++)
    place->texts[i] = place->bytes + offsets[i];

  struct place **slot = &frames->places[facts->slot];
  frames->place_bytes += size - (*slot ? (*slot)->size : 0);
  free(*slot);
  *slot = place;
  return 0;
}

static uint32_t add_location(struct profile *profile,
                             const struct place *place) {
  const struct place_facts *facts = &place->facts;
  struct profile_mapping mapping = {facts->start, facts->limit, facts->offset,
                                    place->texts[PLACE_FILE],
                                    place->texts[PLACE_BUILD_ID]};
  struct profile_function function = {.name = place->texts[PLACE_NAME],
                                      .system_name =
                                          place->texts[PLACE_SYMBOL]};
  struct profile_line line = {profile_add_function(profile, &function), 0};

  return profile_add_location(
      profile, &(struct profile_location){
                   .address = facts->address,
                   .mapping = profile_add_mapping(profile, &mapping),
                   .nr_lines = 1,
                   .lines = &line});
}

static uint32_t user_location(struct frames *frames, struct place *place) {
  struct profile *profile = frames->window->places;

  if (place->cached.window != frames->window_number)
    place->cached =
        (struct cached){frames->window_number, add_location(profile, place)};

  uint32_t location = place->cached.location;
  uint32_t mapping =
      location ? profile->locations.items[location - 1].mapping : 0;
  if (mapping && place->facts.is_program)
    frames->program = mapping;
  if (mapping && place->facts.problem)
    frames->missing[place->facts.problem] =
        profile->mappings.items[mapping - 1].file;
  return location;
}

int frames_take(struct frames *frames, const struct message *message) {
  const uint32_t *slot = (const void *)message->data;
  const char *name;

  if (message->type == FROM_STACKS_PLACE)
    return define_place(frames, message);
  if (frames->depth == MAX_USER_FRAMES)
    return -EBADMSG;
  if (message->type == FROM_STACKS_FRAME && message->size == sizeof(*slot) &&
      *slot < NR_PLACES && frames->places[*slot])
    frames->user[frames->depth++] =
        user_location(frames, frames->places[*slot]);
  else if (message->type == FROM_STACKS_NAME &&
           (name = message_text(message, &(size_t){0})))
    frames->user[frames->depth++] =
        profile_add_frame(frames->window->places, 0, name);
  else
    return -EBADMSG;
  return 0;
}

/* The kernel's half */

/* Without its address, which would give away where the kernel is. */
static uint32_t add_kernel_frame(struct profile *profile, const char *name) {
  uint32_t mapping = profile_add_mapping(
      profile, &(struct profile_mapping){.file = PROFILE_KERNEL});

  return profile_add_frame(profile, mapping, name ? name : PROFILE_KERNEL);
}

static uint32_t kernel_location(struct frames *frames, uint64_t address) {
  __typeof__(&frames->kernel_cache[0]) entry =
      &frames->kernel_cache[address * UINT64_C(0x9e3779b97f4a7c15) >>
                            (64 - KERNEL_CACHE_BITS)];

  if (entry->address != address ||
      entry->cached.window != frames->window_number) {
    entry->address = address;
    entry->cached = (struct cached){
        frames->window_number,
        add_kernel_frame(frames->window->places,
                         kernel_names_find(frames->kernel, address))};
  }
  return entry->cached.location;
}

/* Returns how many frames it has put into `stack`. */
static uint32_t put_kernel_frames(struct frames *frames,
                                  const struct pending_sample *sample,
                                  uint32_t *stack) {
  bool has_names = frames->kernel->names.ranges.count;
  uint32_t depth = 0;

  if (!has_names)
    frames->window->notes |= NOTE_KERNEL_UNNAMED;
  for (size_t i = 0;
       has_names && i < sample->nr_kernel && depth < MAX_KERNEL_FRAMES; i++) {
    if (sample->kernel[i] >= (uint64_t)PERF_CONTEXT_MAX)
      continue;
    /* All but the first are return addresses, just past their calls. */
    stack[depth] = kernel_location(frames, sample->kernel[i] - (depth > 0));
    depth++;
  }
  if (!depth)
    stack[depth++] = add_kernel_frame(frames->window->places, NULL);
  return depth;
}

/* The whole */

static void note_in_part(const struct frames *frames, struct window_part *part,
                         const struct stack_facts *facts) {
  if (!part->program)
    part->program = frames->program;
  for (size_t i = 0; i < NR_NAME_PROBLEMS; i++)
    if (frames->missing[i])
      part->missing[i] = frames->missing[i];
  if (facts->perf_map_is_cut)
    part->missing[NAMES_PERF_MAP_TOO_LARGE] = "perf map";
}

void frames_finish(struct frames *frames, const struct pending_sample *sample,
                   const struct stack_facts *facts) {
  uint32_t stack[MAX_KERNEL_FRAMES + MAX_USER_FRAMES + 1], depth = 0;
  struct window *window = frames->window;
  struct task_names names = facts->names;

  if (sample->in_guest)
    stack[depth++] = profile_add_frame(window->places, 0, "[guest]");
  else if (sample->in_kernel)
    depth = put_kernel_frames(frames, sample, stack);
  memcpy(stack + depth, frames->user, frames->depth * sizeof(*stack));
  depth += frames->depth;
  if (!facts->is_whole || !depth)
    stack[depth++] = profile_add_frame(window->places, 0, PROFILE_TRUNCATED);
  names.process[COMM_SIZE - 1] = names.thread[COMM_SIZE - 1] = '\0';

  struct window_part *part = window_part(
      window, sample->cgroup, sample->cgroup_path, sample->is_of_process);
  if (part) {
    note_in_part(frames, part, facts);
    window_add(window, part,
               &(struct window_sample){.weight = sample->weight,
                                       .process = names.process,
                                       .thread = names.thread,
                                       .pid = sample->pid,
                                       .is_truncated = !facts->is_whole,
                                       .depth = depth,
                                       .stack = stack});
  } else {
    window->totals.lost_samples++;
  }
  frames_discard(frames);
}
