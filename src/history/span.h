// SPDX-License-Identifier: MIT
/* Times in the history, in ms since 1970, and how people write them. */
#ifndef CGPERF_HISTORY_SPAN_H
#define CGPERF_HISTORY_SPAN_H

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/* It includes `from`, and not `until`. */
struct span {
  int64_t from, until;
};

typedef ARRAY(struct span) spans_t;

static inline int64_t date_ms(void) {
  return (int64_t)(clock_date() / NS_PER_MS);
}

static inline int64_t span_length(struct span span) {
  return span.until - span.from;
}

/* The overlap of two spans. Its length is 0 or less if they have none. */
static inline struct span span_common(struct span a, struct span b) {
  return (struct span){a.from > b.from ? a.from : b.from,
                       a.until < b.until ? a.until : b.until};
}

/*
 * Reads a time ago ("90s", "10m", "2h", "1d"), the latest local clock time
 * of that name ("14:05", "14:05:30"), RFC 3339, "@" and seconds since 1970,
 * or "now".
 */
int time_parse(const char *text, int64_t now, int64_t *ret,
               struct error *error);

/*
 * Reads the two ends of a span. NULL stands for the beginning, which is 0, or
 * for now. The span does not reach into the future.
 */
int span_parse(const char *from, const char *until, int64_t now,
               struct span *ret, struct error *error);

/* "2026-01-31 14:05:00 to 14:06:10 CET", in local time. */
struct span_text {
  char text[96];
};
struct span_text span_describe(struct span span);

/* "2026-01-31 14:05:00 CET". */
struct span_text time_describe(int64_t time);

#endif
