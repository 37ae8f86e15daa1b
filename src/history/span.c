// SPDX-License-Identifier: MIT
#include "history/span.h"

#include "base/text.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#define MAX_SECONDS 1e11 /* since 1970: the year 5138 */

/* Returns what follows a number such as "12" or "1.5", or NULL. */
static const char *take_number(const char *text, double *ret) {
  size_t length = strspn(text, TEXT_DIGITS ".");
  const char *end;

  return length && text_to_double(text, &end, ret) == 0 &&
                 end == text + length && *ret < MAX_SECONDS
             ? end
             : NULL;
}

/* "1h30m" is their sum. */
static bool parse_ago(const char *text, int64_t now, int64_t *ret) {
  static const char units[] = "smhd";
  static const double unit_ms[] = {SECOND_MS, MINUTE_MS, HOUR_MS, DAY_MS};
  double sum = 0, count;

  do {
    const char *unit = (text = take_number(text, &count)) && *text
                           ? strchr(units, *text)
                           : NULL;
    if (!unit)
      return false;
    sum += count * unit_ms[unit - units];
  } while (*++text);
  *ret = now - llround(fmin(sum, (double)now));
  return true;
}

static bool parse_epoch(const char *text, int64_t *ret) {
  double seconds;
  const char *end = *text == '@' ? take_number(text + 1, &seconds) : NULL;

  if (!end || *end)
    return false;
  *ret = llround(seconds * SECOND_MS);
  return true;
}

/*
 * Takes "14:05", "14:05:30" or "14:05:30.25", and returns what follows,
 * or NULL.
 */
static const char *take_clock(const char *text, struct tm *fields,
                              int64_t *ret_ms) {
  double seconds = 0;

  text = strptime(text, "%H:%M", fields);
  if (text && *text == ':')
    text = take_number(text + 1, &seconds);
  fields->tm_sec = 0;
  fields->tm_isdst = -1;
  *ret_ms = llround(seconds * SECOND_MS);
  return seconds < 61 ? text : NULL;
}

static bool parse_clock(const char *text, int64_t now, int64_t *ret) {
  struct tm today;
  int64_t ms;

  if (!localtime_r(&(time_t){now / SECOND_MS}, &today) ||
      !(text = take_clock(text, &today, &ms)) || *text)
    return false;

  struct tm yesterday = today;
  yesterday.tm_mday--;
  *ret = mktime(&today) * SECOND_MS + ms;
  if (*ret > now)
    *ret = mktime(&yesterday) * SECOND_MS + ms;
  return true;
}

/*
 * Without a zone it is local. In a URL, a "+" that was not escaped is a space.
 */
static bool parse_date(const char *text, int64_t *ret) {
  struct tm fields = {0}, zone = {0};
  char offset[16];
  int64_t ms;

  text = strptime(text, "%Y-%m-%d", &fields);
  if (!text || !*text || !strchr("Tt ", *text) ||
      !(text = take_clock(text + 1, &fields, &ms)))
    return false;

  int day = fields.tm_mday;
  bool is_local = !*text;
  text_format(offset, sizeof(offset), "%s", strcmp(text, "z") ? text : "Z");
  if (*offset == ' ')
    *offset = '+';
  if (!is_local && (!(text = strptime(offset, "%z", &zone)) || *text))
    return false;
  *ret = ((is_local ? mktime(&fields) : timegm(&fields)) - zone.tm_gmtoff) *
             SECOND_MS +
         ms;
  return fields.tm_mday == day && *ret >= 0; /* not the 31st of April */
}

int time_parse(const char *text, int64_t now, int64_t *ret,
               struct error *error) {
  *ret = now;
  if (strcmp(text, "now") == 0 || parse_ago(text, now, ret) ||
      parse_epoch(text, ret) || parse_clock(text, now, ret) ||
      parse_date(text, ret))
    return 0;
  return fail(
      error, EINVAL,
      "\"%.40s\" is not a time; give a time ago (90s, 10m, 2h), a clock "
      "time (14:05), 2026-01-31T14:05:00Z or @1769868300",
      text);
}

int span_parse(const char *from, const char *until, int64_t now,
               struct span *ret, struct error *error) {
  *ret = (struct span){0, now};
  if ((from && time_parse(from, now, &ret->from, error) < 0) ||
      (until && time_parse(until, now, &ret->until, error) < 0))
    return -EINVAL;
  /* At 14:07, "from 14:05 until 14:10" does not end yesterday. */
  if (until && ret->until < ret->from &&
      parse_clock(until, now, &(int64_t){0}) &&
      ret->until + DAY_MS - ret->from < 12 * HOUR_MS)
    ret->until = now;
  ret->until = MIN(ret->until, now);
  if (ret->from >= now)
    return fail(error, EINVAL, "the range begins in the future, at %s",
                time_describe(ret->from).text);
  if (ret->from >= ret->until)
    return fail(error, EINVAL, "the range must begin before it ends, but is %s",
                span_describe(*ret).text);
  return 0;
}

static struct span_text format_time(int64_t time, const char *format) {
  struct span_text made = {""};
  struct tm fields;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
  if (localtime_r(&(time_t){time / SECOND_MS}, &fields))
    strftime(made.text, sizeof(made.text), format, &fields);
#pragma GCC diagnostic pop
  return made;
}

struct span_text time_describe(int64_t time) {
  return format_time(time, "%F %T %Z");
}

struct span_text span_describe(struct span span) {
  struct span_text made = format_time(span.from, "%F %T");
  bool same_day = text_after(made.text, format_time(span.until, "%F").text);

  text_append(made.text, sizeof(made.text), " to %s",
              format_time(span.until, same_day ? "%T %Z" : "%F %T %Z").text);
  return made;
}
