// SPDX-License-Identifier: MIT
#include "sampler/window.h"

#include <string.h>

#define MAX_SAMPLE_BYTES ((size_t)32 << 20)
#define MAX_PLACE_BYTES ((size_t)24 << 20)

struct window *window_new(const struct rate *rate) {
  struct window *window = calloc(1, sizeof(*window));

  if (!window || !(window->places = profile_new())) {
    free(window);
    return NULL;
  }
  window->places->max_bytes = MAX_PLACE_BYTES;
  window->rate = *rate;
  return window;
}

void window_free(struct window *window) {
  if (!window)
    return;
  profile_free(window->places);
  free(window->parts.items);
  free(window->amendments.items);
  free(window->open_waits.items);
  arena_done(&window->arena);
  map_done(&window->by_cgroup);
  free(window);
}

static const void *keep(struct window *window, const void *data, size_t size) {
  window->bytes += size + sizeof(uint64_t);
  return arena_copy(&window->arena, data, size);
}

static const char *keep_text(struct window *window, const char *text) {
  return keep(window, text, strlen(text) + 1);
}

struct window_part *window_part(struct window *window, uint64_t cgroup,
                                const char *path, bool is_of_process) {
  uint64_t key = cgroup << 1 | is_of_process;
  struct window_part *part = map_get(&window->by_cgroup, key);

  if (part)
    return part;
  part = arena_take(&window->arena, sizeof(*part));
  if (!part || !(part->cgroup = keep_text(window, path)) ||
      array_reserve(&window->parts, 1) < 0 ||
      map_put(&window->by_cgroup, key, part) < 0)
    return NULL;
  part->is_of_process = is_of_process;
  return window->parts.items[window->parts.count++] = part;
}

static struct window_sample *keep_sample(struct window *window,
                                         struct window_sample sample) {
  if (window->bytes > MAX_SAMPLE_BYTES)
    return NULL;
  sample.process = keep_text(window, sample.process);
  sample.thread = keep_text(window, sample.thread);
  sample.stack =
      keep(window, sample.stack, sample.depth * sizeof(*sample.stack));
  return sample.process && sample.thread && sample.stack
             ? (struct window_sample *)keep(window, &sample, sizeof(sample))
             : NULL;
}

void window_add(struct window *window, struct window_part *part,
                const struct window_sample *sample) {
  struct window_sample *kept = keep_sample(window, *sample);

  /* One that cannot be amended would keep a false value. */
  if (!kept && sample->id) {
    window->totals.lost_samples++;
    return;
  }
  window->samples++;
  if (!kept) {
    part->unkept++;
    part->unkept_weight += sample->weight;
    return;
  }
  *(part->last ? &part->last->next : &part->first) = kept;
  part->last = kept;
}

void window_amend(struct window *window, amendments_t *list,
                  struct amendment amendment) {
  window->totals.lost_samples += array_push(list, amendment) < 0;
}
