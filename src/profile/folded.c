// SPDX-License-Identifier: MIT
#include "profile/folded.h"

#include "base/text.h"
#include "profile/stacks.h"

#include <inttypes.h>
#include <string.h>

#define BLANKS " \t"

static size_t type_to_write(const struct profile *profile) {
  int samples = profile_find_type(profile, "samples");

  if (samples >= 0 &&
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

/* Cuts the blanks off the end, and returns the length that is left. */
static size_t trim(char *text) {
  size_t length = strlen(text);

  while (length > 0 && strchr(BLANKS, text[length - 1]))
    text[--length] = '\0';
  return length;
}

static int parse_line(struct profile *profile, char *line,
                      struct error *error) {
  uint32_t stack[PROFILE_MAX_DEPTH], depth = 0;
  char *number = line + trim(line);
  uint64_t count;

  if (!*line)
    return 0;
  while (number > line && !strchr(BLANKS, number[-1]))
    number--;
  if (number == line || text_to_u64(number, &count) < 0 || count > INT64_MAX)
    return *line == '#' ? 0
                        : fail(error, EINVAL,
                               "expected frames, a space and a whole number");
  *number = '\0';
  trim(line);
  while (line) {
    if (depth == PROFILE_MAX_DEPTH)
      return fail(error, EFBIG, "over %d frames", PROFILE_MAX_DEPTH);
    stack[PROFILE_MAX_DEPTH - ++depth] =
        profile_add_frame(profile, 0, strsep(&line, ";"));
  }

  int status = profile_add_sample(
      profile,
      &(struct profile_sample){.stack = stack + PROFILE_MAX_DEPTH - depth,
                               .depth = depth,
                               .values = &(int64_t){(int64_t)count}});
  if (status == 0 && profile->full)
    return fail(error, EFBIG, "the profile is too large: over %zu MiB",
                profile->max_bytes >> 20);
  return status < 0 ? fail_errno(error, status) : 0;
}

static int parse_lines(struct profile *profile, char *text,
                       struct error *error) {
  text += text_mark_length(text);
  for (size_t number = 1; text; number++) {
    bool crlf = text_after(text + strcspn(text, "\r\n"), "\r\n");
    int status = parse_line(profile, strsep(&text, "\r\n"), error);

    if (status < 0)
      return fail_in(error, status, "line %zu", number);
    if (crlf)
      text++;
  }
  return 0;
}

int folded_parse(const char *text, size_t size, struct profile **ret,
                 struct error *error) {
  if (memchr(text, '\0', size))
    return fail(error, EINVAL, "has NUL bytes; folded text is UTF-8");

  struct profile *profile = profile_new();
  char *copy = strndup(text, size);
  int status = profile && copy && !profile_add_type(profile, "samples", "count")
                   ? parse_lines(profile, copy, error)
                   : fail_errno(error, -ENOMEM);
  free(copy);
  if (status < 0)
    profile_free(profile);
  else
    *ret = profile;
  return status;
}
