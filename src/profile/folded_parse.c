// SPDX-License-Identifier: MIT
#include "profile/folded.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

#define BLANKS " \t"

/*
 * With this many stacks, a factor that all their counts share is no accident.
 */
#define MANY_STACKS 10

struct folded_parser {
  struct profile *profile;
  size_t lines, lines_with_two_counts;
};

/* Cuts the blanks off the end, and returns the last word that is left. */
static char *last_word(char *text) {
  char *word = text + strlen(text);

  while (word > text && strchr(BLANKS, word[-1]))
    *--word = '\0';
  while (word > text && !strchr(BLANKS, word[-1]))
    word--;
  return word;
}

/* Such as 12.5, or 1.2e-05. */
static bool parse_fraction(const char *word, double *ret) {
  const char *end;

  return text_is_made_of(word, TEXT_DIGITS ".eE+-") && !strchr("+-", *word) &&
         text_to_double(word, &end, ret) == 0 && !*end;
}

/* The first fraction turns all values so far into millionths. */
static int parse_count(struct profile *profile, const char *word,
                       int64_t *ret) {
  uint64_t whole;
  double number;

  if (profile->divisor == 1 && text_to_u64(word, &whole) == 0) {
    *ret = (int64_t)whole;
    return whole > INT64_MAX ? -ERANGE : 0;
  }
  if (!parse_fraction(word, &number))
    return -EINVAL;
  if (profile->divisor == 1 && number != floor(number)) {
    profile->divisor = PROFILE_FRACTIONS;
    if (profile_scale(profile, 0, profile->divisor) < 0)
      return -ERANGE;
  }
  if (number * profile->divisor >= 0x1p62)
    return -ERANGE;
  *ret = llround(number * profile->divisor);
  return 0;
}

static int add_stack(struct profile *profile, char *frames, int64_t count,
                     struct error *error) {
  uint32_t stack[PROFILE_MAX_DEPTH], depth = 0;

  while (frames) {
    if (depth == PROFILE_MAX_DEPTH)
      return fail(error, EFBIG, "over %d frames", PROFILE_MAX_DEPTH);
    stack[PROFILE_MAX_DEPTH - ++depth] =
        profile_add_frame(profile, 0, strsep(&frames, ";"));
  }

  int status = profile_add_sample(
      profile,
      &(struct profile_sample){.stack = stack + PROFILE_MAX_DEPTH - depth,
                               .depth = depth,
                               .values = &count});
  if (status == 0 && profile->full)
    return fail(error, EFBIG,
                "the profile is too large: over %zu MiB in memory",
                profile->max_bytes >> 20);
  return status < 0 ? fail_errno(error, status) : 0;
}

static int parse_line(struct folded_parser *parser, char *line,
                      struct error *error) {
  char *word = last_word(line);
  int64_t count = 0;

  if (!*line || text_after(line, "# "))
    return 0;

  int status =
      word == line ? -EINVAL : parse_count(parser->profile, word, &count);
  if (status < 0 && *line == '#')
    return 0;
  if (status < 0)
    return fail(
        error, -status, "%s",
        status == -ERANGE
            ? "the count is too large"
            : "expected frames, a space and a count, as in \"main;parse 12\"");
  *word = '\0';
  word = last_word(line);
  parser->lines++;
  parser->lines_with_two_counts +=
      word > line && parse_fraction(word, &(double){0});
  return add_stack(parser->profile, line, count, error);
}

static int parse_lines(struct folded_parser *parser, char *text,
                       struct error *error) {
  text += text_mark_length(text);
  for (size_t number = 1; text; number++) {
    bool crlf = text_after(text + strcspn(text, "\r\n"), "\r\n");
    int status = parse_line(parser, strsep(&text, "\r\n"), error);

    if (status < 0)
      return fail_in(error, status, "line %zu", number);
    if (crlf)
      text++;
  }
  if (2 * parser->lines_with_two_counts > parser->lines)
    return fail(error, EINVAL,
                "this is a differential file, with two counts on each line; "
                "compare the two files that it was made from, or split it: "
                "awk '{ after = $NF; NF--; print >\"a.folded\"; $NF = after; "
                "print >\"b.folded\" }' FILE");
  return 0;
}

/* What one sample weighs */

static int64_t common_factor(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = a % b;

    a = b;
    b = rest;
  }
  return a;
}

static int compare_counts(const void *a, const void *b) {
  return ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

/*
 * Some tools write a weight in place of a count: stackcollapse-perf.pl adds up
 * the periods of the samples. A fixed period divides every count. One that
 * varies shows in the small counts, as many stacks have only a single sample.
 * In a file of a few lines, only large numbers are taken for weights.
 */
static int64_t guess_period(const int64_t *sorted, size_t count,
                            double divisor) {
  int64_t factor = 0, small = sorted[count / 4];
  bool many = count >= MANY_STACKS;
  double sum = 0;

  for (size_t i = 0; i < count; i++) {
    factor = common_factor(sorted[i], factor);
    sum += (double)sorted[i];
  }
  /* A fraction may be a sample's time, in seconds or in milliseconds. */
  if (divisor > 1)
    return many && (double)small <= 100 * divisor ? small : (int64_t)divisor;
  if (many
          ? factor > 1
          : factor >= 100000 || (factor >= 1000 && sum >= 100 * (double)factor))
    return factor;
  return small >= (many ? 100000 : 1000000) ? small : 1;
}

static int find_period(struct profile *profile) {
  int64_t *counts = calloc(profile->samples.count + 1, sizeof(*counts));
  size_t count = 0;

  if (!counts)
    return -ENOMEM;
  ARRAY_FOREACH (sample, &profile->samples)
    if (*sample->values > 0)
      counts[count++] = *sample->values;
  qsort(counts, count, sizeof(*counts), compare_counts);
  profile->period = count ? guess_period(counts, count, profile->divisor) : 1;
  free(counts);
  return profile_set_period_type(profile, "samples", "count");
}

int folded_parse(const char *text, size_t size, struct profile **ret,
                 struct error *error) {
  if (memchr(text, '\0', size))
    return fail(error, EINVAL, "has NUL bytes; folded text is UTF-8");

  struct profile *profile = profile_new();
  char *copy = strndup(text, size);
  int status = -ENOMEM;

  if (!profile || !copy || profile_add_type(profile, "samples", "count") < 0) {
    fail_errno(error, status);
  } else {
    profile->max_bytes = PROFILE_MAX_READ_BYTES;
    status =
        parse_lines(&(struct folded_parser){.profile = profile}, copy, error);
    if (status == 0 && find_period(profile) < 0)
      status = fail_errno(error, -ENOMEM);
  }
  free(copy);
  if (status < 0)
    profile_free(profile);
  else
    *ret = profile;
  return status;
}
