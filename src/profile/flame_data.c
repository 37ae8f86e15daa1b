// SPDX-License-Identifier: MIT
#include "profile/flame.h"

#include "base/clock.h"
#include "base/json.h"
#include "profile/stacks.h"

#include <sys/param.h>

#define NR_FRAME_KINDS 4

struct flame_writer {
  yajl_gen json;
  const struct flame *flame;
  double divisor;
  struct stacks stacks;
  uint32_t *numbers; /* for each name and kind: its number from 1, or 0 */
  ARRAY(struct frame) frames; /* in the order of their numbers */
};

static uint32_t *number_of(const struct flame_writer *writer,
                           struct frame frame) {
  return &writer->numbers[(size_t)frame.name * NR_FRAME_KINDS + frame.kind];
}

static int number_frames(struct flame_writer *writer,
                         const struct profile *profile) {
  writer->numbers =
      calloc(profile->strings.count * NR_FRAME_KINDS, sizeof(*writer->numbers));
  if (!writer->numbers)
    return -ENOMEM;
  ARRAY_FOREACH (stack, &writer->stacks) {
    for (size_t i = 0; i < stack->depth; i++) {
      uint32_t *number = number_of(writer, stack->frames[i]);

      if (!*number && array_push(&writer->frames, stack->frames[i]) < 0)
        return -ENOMEM;
      if (!*number)
        *number = (uint32_t)writer->frames.count;
    }
  }
  return 0;
}

static void put_text(yajl_gen json, const char *key, const char *text) {
  json_put_string(json, key);
  json_put_string(json, text);
}

static void put_number(yajl_gen json, const char *key, double number) {
  json_put_string(json, key);
  json_put_number(json, number);
}

static void put_heading(const struct flame_writer *writer,
                        const struct profile *profile) {
  const struct flame *flame = writer->flame;
  double duration = (double)profile->duration / NS_PER_MS;
  yajl_gen json = writer->json;

  put_text(json, "title", flame->title ? flame->title : "Flame graph");
  put_text(json, "unit", profile->types[flame->type].unit);
  put_number(json, "time", (double)profile->time / NS_PER_MS);
  put_number(json, "duration", duration);
  put_number(json, "recorded",
             flame->recorded_ms ? (double)flame->recorded_ms : duration);
  json_put_string(json, "differential");
  yajl_gen_bool(json, flame->differential);
  json_put_string(json, "notes");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (comment, &profile->comments)
    json_put_string(json, *comment);
  yajl_gen_array_close(json);
}

static void put_frames(const struct flame_writer *writer) {
  static const char *const kinds[NR_FRAME_KINDS] = {[FRAME_USER] = "user",
                                                    [FRAME_KERNEL] = "kernel",
                                                    [FRAME_PROCESS] = "process",
                                                    [FRAME_TARGET] = "target"};

  json_put_string(writer->json, "frames");
  yajl_gen_array_open(writer->json);
  ARRAY_FOREACH (frame, &writer->frames) {
    yajl_gen_array_open(writer->json);
    put_text(writer->json, stacks_name(&writer->stacks, *frame),
             kinds[frame->kind]);
    yajl_gen_array_close(writer->json);
  }
  yajl_gen_array_close(writer->json);
}

/* Writes a stack and the equal ones that follow it, and returns the next. */
static const struct stack *put_stack(const struct flame_writer *writer,
                                     const struct stack *stack) {
  const struct stack *first = writer->stacks.items,
                     *end = first + writer->stacks.count;
  const struct stack *next = stack;
  const struct flame *flame = writer->flame;
  size_t shared = stack > first ? stack_shared(stack - 1, stack) : 0;
  double value = 0, base = 0;

  for (; next < end && next->depth == stack->depth &&
         stack_shared(stack, next) == stack->depth;
       next++) {
    value += (double)MAX(next->values[flame->type], 0);
    if (flame->differential)
      base += (double)MAX(next->values[flame->base_type], 0);
  }
  yajl_gen_array_open(writer->json);
  json_put_number(writer->json, value / writer->divisor);
  json_put_number(writer->json, base / writer->divisor);
  yajl_gen_integer(writer->json, (long long)shared);
  for (size_t i = shared; i < stack->depth; i++)
    yajl_gen_integer(writer->json, *number_of(writer, stack->frames[i]) - 1);
  yajl_gen_array_close(writer->json);
  return next;
}

int flame_write_data(const struct profile *profile, const struct flame *flame,
                     FILE *out) {
  struct flame_writer writer = {.json = json_compact_writer(out),
                                .flame = flame,
                                .divisor = profile->divisor};
  int status = stacks_init(&writer.stacks, profile, true);

  if (status == 0)
    status = writer.json ? number_frames(&writer, profile) : -ENOMEM;
  if (status == 0) {
    yajl_gen_map_open(writer.json);
    put_heading(&writer, profile);
    put_frames(&writer);
    json_put_string(writer.json, "stacks");
    yajl_gen_array_open(writer.json);
    for (const struct stack *at = writer.stacks.items;
         at < writer.stacks.items + writer.stacks.count;)
      at = put_stack(&writer, at);
    yajl_gen_array_close(writer.json);
    yajl_gen_map_close(writer.json);
  }
  if (writer.json)
    yajl_gen_free(writer.json);
  free(writer.numbers);
  free(writer.frames.items);
  stacks_done(&writer.stacks);
  return status;
}
