// SPDX-License-Identifier: MIT
#include "counters/tracepoint.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#define LETTERS TEXT_ALPHANUMERIC "_-:"
#define WILDCARDS "*?[]!"

static const char *find_events(const struct host *host) {
  static const char *const places[] = {"sys/kernel/tracing/events",
                                       "sys/kernel/debug/tracing/events"};

  for (size_t i = 0; i < COUNT_OF(places); i++)
    if (faccessat(host->root, places[i], F_OK, 0) == 0)
      return places[i];
  return NULL;
}

bool tracefs_is_mounted(const struct host *host) {
  return find_events(host) != NULL;
}

int tracepoint_id(const struct host *host, const char *name, uint64_t *ret) {
  const char *colon = strchr(name, ':'), *events;
  char path[PATH_MAX];

  if (!colon || !text_is_made_of(name, LETTERS) ||
      !(events = find_events(host)) ||
      !text_format(path, sizeof(path), "%s/%.*s/%s/id", events,
                   (int)(colon - name), name, colon + 1))
    return -ENOENT;
  return file_read_u64(host->root, path, ret);
}

bool tracepoint_is_pattern(const char *name) {
  return strchr(name, ':') && strpbrk(name, WILDCARDS) &&
         text_is_made_of(name, LETTERS WILDCARDS);
}

int tracepoint_expand(const struct host *host, const char *pattern,
                      strings_t *names) {
  const char *events = find_events(host), *name = strchr(pattern, ':') + 1;
  const char *modifiers = name + strcspn(name, ":");
  char folder[PATH_MAX], text[PATH_MAX];
  glob_t found;

  if (!events)
    return 0;
  text_format(folder, sizeof(folder), "%s/%s/", file_link(host->root).text,
              events);
  text_format(text, sizeof(text), "%s%.*s/%.*s/id", folder,
              (int)(name - 1 - pattern), pattern, (int)(modifiers - name),
              name);

  int status = glob(text, 0, NULL, &found) == GLOB_NOSPACE ? -ENOMEM : 0;
  for (size_t i = 0; status == 0 && i < found.gl_pathc; i++) {
    char *rest = found.gl_pathv[i] + strlen(folder);
    const char *system = strsep(&rest, "/");

    text_format(text, sizeof(text), "%s:%s%s", system, strsep(&rest, "/"),
                modifiers);
    status = strings_add(names, text);
  }
  globfree(&found);
  return status;
}
