// SPDX-License-Identifier: MIT
#include "profile/folded.h"

#include "base/text.h"
#include "profile/stacks.h"

#include <inttypes.h>
#include <string.h>

/* Samples of CPU time all weigh the same, but those of waits do not. */
static size_t type_to_write(const struct profile *profile) {
  int samples = profile_find_type(profile, "samples");

  if (samples >= 0 && profile_find_type(profile, "delay") < 0 &&
      strcmp(profile->types[profile->default_type].unit, "nanoseconds") == 0)
    return (size_t)samples;
  return profile->default_type;
}

static void put_line(const struct stacks *stacks, const struct stack *stack,
                     int64_t value, FILE *out) {
  for (size_t i = 0; i < stack->depth; i++) {
    if (i > 0)
      fputc_unlocked(';', out);
    for (const char *at = stacks_name(stacks, stack->frames[i]); *at; at++)
      fputc_unlocked(*at == ';'                 ? ':'
                     : (unsigned char)*at < ' ' ? '?'
                                                : *at,
                     out);
  }
  fprintf(out, " %" PRId64 "\n", value);
}

int folded_write(const struct profile *profile, FILE *out) {
  size_t type = type_to_write(profile);
  struct stacks stacks;
  int64_t value = 0;

  int status = stacks_init(&stacks, profile, false);
  for (size_t i = 0; status == 0 && i < stacks.count; i++) {
    const struct stack *stack = &stacks.items[i];

    value += stack->values[type];
    if (i + 1 < stacks.count &&
        stack_shared(stack, stack + 1) == stack[1].depth)
      continue;
    if (value > 0)
      put_line(&stacks, stack, value, out);
    value = 0;
  }
  stacks_done(&stacks);
  return status;
}
