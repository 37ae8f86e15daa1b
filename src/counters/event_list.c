// SPDX-License-Identifier: MIT
#include "counters/event_list.h"

#include "base/text.h"
#include "counters/event.h"
#include "counters/tracepoint.h"

#include <string.h>

static int add(struct event_list *list, const char *name, size_t braces,
               struct error *error) {
  if (list->events.count == EVENT_LIST_MAX)
    return fail(error, E2BIG, "there are more than %d events", EVENT_LIST_MAX);

  struct listed_event event = {strdup(name), braces};
  if (!event.name || array_push(&list->events, event) < 0) {
    free(event.name);
    return fail_errno(error, -ENOMEM);
  }
  return 0;
}

/* Finds the first of `stops` that is not among an event's terms, or the end. */
static const char *find_outside_terms(const char *text, const char *stops) {
  bool in_terms = false, quoted = false;

  for (; *text && (in_terms || !strchr(stops, *text)); text++) {
    quoted ^= in_terms && *text == '\'';
    in_terms ^= !quoted && *text == '/';
  }
  return text;
}

/* As in perf, "{a:k,b}:u" means "a:ku" and "b:u". */
static int add_event(struct event_list *list, const char *text, const char *end,
                     size_t braces, const char *modifiers,
                     struct error *error) {
  char buffer[PMU_TEXT_SIZE], whole[PMU_TEXT_SIZE];

  text += strspn(text, TEXT_SPACE);
  bool fits =
      text_format(buffer, sizeof(buffer), "%.*s", (int)(end - text), text);
  const char *name = text_trim(buffer), *colon = strrchr(name, ':');
  bool goes_on = !*modifiers || strchr(name, '/') ||
                 (colon && text_is_made_of(colon + 1, EVENT_MODIFIERS));

  if (!fits || !text_format(whole, sizeof(whole), "%s%s%s", name,
                            goes_on ? "" : ":", modifiers))
    return fail(error, EINVAL, "the event \"%.40s...\" is too long", name);
  return *name ? add(list, whole, braces, error) : 0;
}

/* `*text` is at the "{", and is moved to the comma or the end after the "}". */
static int add_braces(struct event_list *list, const char **text,
                      struct error *error) {
  const char *close = find_outside_terms(*text + 1, "{}");
  char suffix[32];
  int status = 0;

  if (*close != '}')
    return fail(error, EINVAL,
                "\"%.60s\" has a \"{\" without its \"}\"; write groups as in "
                "{cycles,instructions},{branches,branch-misses}",
                *text);
  const char *end = close + 1 + strcspn(close + 1, ",");
  text_format(suffix, sizeof(suffix), "%.*s", (int)(end - close - 1),
              close + 1);

  const char *modifiers = text_trim(suffix);
  if (*modifiers &&
      (*modifiers++ != ':' || !text_is_made_of(modifiers, EVENT_MODIFIERS)))
    return fail(error, EINVAL,
                "in \"%.60s\", the \"}\" must be followed by a comma, or by "
                "modifiers such as \":u\"",
                *text);

  list->nr_braces++;
  for (const char *at = *text; at < close && status == 0;) {
    const char *name = at + 1;

    at = find_outside_terms(name, ",}");
    status = add_event(list, name, at, list->nr_braces, modifiers, error);
  }
  *text = end;
  return status;
}

int event_list_parse(struct event_list *list, const char *text,
                     struct error *error) {
  size_t before = list->events.count;
  int status = 0;

  for (const char *at = text; *at && status == 0; at += *at == ',') {
    const char *name = at;

    /*
     * A word before a "{" is perf's name for the group, which we do not need.
     */
    at = find_outside_terms(name, ",{}");
    if (*at == '}')
      return fail(error, EINVAL, "\"%.60s\" has a \"}\" without its \"{\"",
                  text);
    status = *at == '{' ? add_braces(list, &at, error)
                        : add_event(list, name, at, 0, "", error);
  }
  if (status == 0 && list->events.count == before)
    return fail(error, EINVAL,
                "the list of events is empty; write one such as "
                "cycles,instructions");
  return status;
}

static int add_matches(struct event_list *list, const struct host *host,
                       const struct listed_event *pattern,
                       struct error *error) {
  strings_t names = {0};

  int status = tracepoint_expand(host, pattern->name, &names);
  if (status < 0)
    fail_errno(error, status);
  else if (names.count == 0)
    log_message(LOG_WARNING, "no tracepoint fits \"%s\"; %s", pattern->name,
                tracefs_is_mounted(host)
                    ? "/sys/kernel/tracing/available_events lists them"
                    : "first run: " TRACEFS_MOUNT_COMMAND);
  ARRAY_FOREACH (name, &names)
    if (status == 0 && (status = add(list, *name, pattern->braces, error)) < 0)
      fail_in(error, status, "%s", pattern->name);
  strings_done(&names);
  return status;
}

int event_list_expand(struct event_list *list, const struct host *host,
                      struct error *error) {
  struct event_list expanded = {.nr_braces = list->nr_braces};
  int status = 0;

  ARRAY_FOREACH (event, &list->events)
    if (status == 0)
      status = tracepoint_is_pattern(event->name)
                   ? add_matches(&expanded, host, event, error)
                   : add(&expanded, event->name, event->braces, error);
  event_list_done(list);
  *list = expanded;
  return status;
}

void event_list_done(struct event_list *list) {
  ARRAY_FOREACH (event, &list->events)
    free(event->name);
  free(list->events.items);
  *list = (struct event_list){0};
}
