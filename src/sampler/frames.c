// SPDX-License-Identifier: MIT
#include "sampler/frames.h"

#include "base/hash.h"
#include "base/text.h"

#include <string.h>

#define MAX_PLACE_BYTES ((size_t)64 << 20) /* in all slots together */
#define KERNEL_CACHE_BITS 12

/* A location, which is good in one window only. */
struct cached {
  uint32_t window, location;
};

/* A copy of a FROM_STACKS_PLACE message. */
struct known_place {
  struct cached cached;
  struct message message;
  uint64_t bytes[];
};

struct frames {
  struct kernel_names *kernel;
  struct window *window;
  uint32_t window_number;

  struct known_place *places[NR_PLACES];
  size_t place_bytes;
  struct {
    uint64_t address;
    struct cached cached;
  } kernel_cache[1 << KERNEL_CACHE_BITS];
  wait_memo_t wait_memo;
};

struct frames *frames_new(struct kernel_names *kernel) {
  struct frames *frames = calloc(1, sizeof(*frames));

  if (frames)
    frames->kernel = kernel;
  return frames;
}

void frames_reset(struct frames *frames) {
  for (size_t i = 0; frames->place_bytes && i < NR_PLACES; i++) {
    free(frames->places[i]);
    frames->places[i] = NULL;
  }
  frames->place_bytes = 0;
}

void frames_free(struct frames *frames) {
  if (!frames)
    return;
  frames_reset(frames);
  free(frames->wait_memo.items);
  free(frames);
}

void frames_use_window(struct frames *frames, struct window *window) {
  frames->window = window;
  frames->window_number++;
  frames->wait_memo.count = 0;
}

/* The user half */

static const struct place_facts *facts_of(const struct known_place *place) {
  return (const void *)place->bytes;
}

int frames_define_place(struct frames *frames, const struct message *message) {
  const struct place_facts *facts = (const void *)message->data;
  size_t offset = sizeof(*facts);

  if (message->size < sizeof(*facts) || facts->slot >= NR_PLACES ||
      facts->problem >= NR_NAME_PROBLEMS || !facts->nr_lines ||
      facts->nr_lines > PLACE_MAX_LINES ||
      frames->place_bytes > MAX_PLACE_BYTES)
    return -EBADMSG;
  for (size_t i = 0; i < PLACE_TEXTS + 2U * facts->nr_lines; i++)
    if (!message_text(message, &offset))
      return -EBADMSG;

  struct known_place *place = malloc(sizeof(*place) + message->size);
  if (!place)
    return -ENOMEM;
  *place = (struct known_place){.message = *message};
  place->message.data = memcpy(place->bytes, message->data, message->size);

  struct known_place **slot = &frames->places[facts->slot];
  frames->place_bytes += message->size - (*slot ? (*slot)->message.size : 0);
  free(*slot);
  *slot = place;
  return 0;
}

static uint32_t add_location(struct profile *profile,
                             const struct known_place *place) {
  const struct place_facts *facts = facts_of(place);
  struct profile_line lines[PLACE_MAX_LINES];
  const char *texts[PLACE_TEXTS];
  size_t offset = sizeof(*facts);

  for (size_t i = 0; i < PLACE_TEXTS; i++)
    texts[i] = message_text(&place->message, &offset);
  for (size_t i = 0; i < facts->nr_lines; i++) {
    struct profile_function function = {
        .system_name = i + 1 == facts->nr_lines ? texts[PLACE_SYMBOL] : NULL};

    function.name = message_text(&place->message, &offset);
    function.file = message_text(&place->message, &offset);
    lines[i] = (struct profile_line){profile_add_function(profile, &function),
                                     facts->lines[i]};
  }

  struct profile_mapping mapping = {facts->start, facts->limit, facts->offset,
                                    texts[PLACE_FILE], texts[PLACE_BUILD_ID]};
  return profile_add_location(
      profile,
      &(struct profile_location){
          .address = facts->address,
          .mapping = *mapping.file ? profile_add_mapping(profile, &mapping) : 0,
          .nr_lines = facts->nr_lines,
          .lines = lines});
}

/* It also notes in the part which program ran, and what its names lack. */
static uint32_t user_location(struct frames *frames, struct known_place *place,
                              struct window_part *part) {
  const struct place_facts *facts = facts_of(place);
  struct profile *profile = frames->window->places;

  if (place->cached.window != frames->window_number)
    place->cached =
        (struct cached){frames->window_number, add_location(profile, place)};

  uint32_t location = place->cached.location;
  uint32_t mapping =
      location ? profile->locations.items[location - 1].mapping : 0;
  if (mapping && facts->is_program && !part->program)
    part->program = mapping;
  if (facts->problem)
    part->missing[facts->problem] =
        mapping ? profile->mappings.items[mapping - 1].file : "";
  return location;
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
      &frames->kernel_cache[address * HASH_MULTIPLIER >>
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

/* A thread that blocks is seen from inside the tracepoint's program. */
static bool is_tracing(struct frames *frames, uint64_t address) {
  const char *name = kernel_names_find(frames->kernel, address - 1);

  return !name || strstr(name, "bpf") || strstr(name, "trace");
}

/* Returns how many frames it has put into `stack`. */
static uint32_t put_kernel_frames(struct frames *frames,
                                  const struct pending_sample *sample,
                                  uint32_t *stack) {
  bool is_wait = frames->window->rate.recording == TYPE_OFFCPU;
  bool has_names = frames->kernel->names.ranges.count;
  uint32_t depth = 0;

  if (!has_names)
    frames->window->notes |= NOTE_KERNEL_UNNAMED;
  for (size_t i = 0;
       has_names && i < sample->nr_kernel && depth < MAX_KERNEL_FRAMES; i++) {
    if (sample->kernel[i] >= (uint64_t)PERF_CONTEXT_MAX ||
        (is_wait && !depth && is_tracing(frames, sample->kernel[i])))
      continue;
    /* A return address lies just past its call. */
    stack[depth] =
        kernel_location(frames, sample->kernel[i] - (depth > 0 || is_wait));
    depth++;
  }
  if (!depth)
    stack[depth++] = add_kernel_frame(frames->window->places, NULL);
  return depth;
}

/* The whole */

static bool are_known(const struct frames *frames, const uint32_t *slots,
                      size_t count) {
  for (size_t i = 0; i < count; i++)
    if (slots[i] >= NR_PLACES || !frames->places[slots[i]])
      return false;
  return count <= MAX_USER_FRAMES;
}

int frames_add_sample(struct frames *frames,
                      const struct pending_sample *sample,
                      const struct stack_facts *facts, const uint32_t *slots,
                      size_t nr_slots) {
  uint32_t stack[MAX_KERNEL_FRAMES + MAX_USER_FRAMES + 2];
  struct window *window = frames->window;
  struct task_names names = facts->names;
  struct window_sample made = {.weight = sample->weight,
                               .id = sample->id,
                               .process = names.process,
                               .thread = names.thread,
                               .pid = sample->pid,
                               .tid = sample->tid,
                               .is_truncated = !facts->is_whole,
                               .stack = stack};

  if (!are_known(frames, slots, nr_slots) || facts->problem >= NR_NAME_PROBLEMS)
    return -EBADMSG;

  struct window_part *part = window_part(
      window, sample->cgroup, sample->cgroup_path, sample->is_of_process);
  if (!part) {
    window->totals.lost_samples++;
    return 0;
  }
  if (facts->problem)
    part->missing[facts->problem] = "";
  if (sample->in_guest)
    stack[made.depth++] = profile_add_frame(window->places, 0, "[guest]");
  else if (sample->in_kernel)
    made.depth = put_kernel_frames(frames, sample, stack);
  for (size_t i = 0; i < nr_slots; i++)
    stack[made.depth++] = user_location(frames, frames->places[slots[i]], part);
  if (!facts->is_whole || !made.depth)
    stack[made.depth++] =
        profile_add_frame(window->places, 0, PROFILE_TRUNCATED);
  if (window->rate.recording == TYPE_OFFCPU) {
    made.wait = wait_kind_of(window->places, stack, made.depth,
                             sample->wait_facts, &frames->wait_memo);
    stack[made.depth++] =
        profile_add_frame(window->places, 0, wait_kind_frames[made.wait]);
  }
  names.process[COMM_SIZE - 1] = names.thread[COMM_SIZE - 1] = '\0';
  window_add(window, part, &made);
  return 0;
}
