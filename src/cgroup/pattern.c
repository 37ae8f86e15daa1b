// SPDX-License-Identifier: MIT
#include "cgroup/pattern.h"

#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define MOUNT_POINT "/sys/fs/cgroup"

struct pattern {
  size_t wildcards;
  char text[];
};

struct pattern_search {
  const char *path;
  struct captures *captures;
  /* Bit N: wildcard N has been tried up to here. This keeps time linear. */
  uint16_t tried[PATH_MAX];
};

struct pattern *pattern_literal(const char *path) {
  size_t size = strlen(path) + 1;
  struct pattern *pattern = calloc(1, sizeof(*pattern) + size);

  if (pattern)
    memcpy(pattern->text, path, size);
  return pattern;
}

static int check(const struct pattern *pattern, struct error *error) {
  const char *text = pattern->text;
  const char *mount = strstr(text, MOUNT_POINT);

  if (*text != '/')
    return fail(error, EINVAL,
                "a path starts with \"/\", the hierarchy's root");
  if (mount && strchr("/", mount[strlen(MOUNT_POINT)]))
    return fail(error, EINVAL,
                "a path starts at the hierarchy's root: leave out the "
                "mount point, " MOUNT_POINT);
  if (strchr(" \t\r", text[strlen(text) - 1]))
    return fail(error, EINVAL, "the pattern ends with a space");
  if (strstr(text, "***"))
    return fail(error, EINVAL, "the wildcards are \"*\" and \"**\"");
  if (pattern->wildcards > PATTERN_MAX_WILDCARDS)
    return fail(error, EINVAL, "more than %d wildcards", PATTERN_MAX_WILDCARDS);
  return 0;
}

int pattern_parse(const char *text, struct pattern **ret, struct error *error) {
  struct pattern *pattern = pattern_literal(text);
  if (!pattern)
    return fail_errno(error, -ENOMEM);

  char *out = pattern->text;
  for (; *text; text++) {
    pattern->wildcards += text[0] == '*' && text[1] != '*';
    if (*text != '/' || (text[1] != '/' && (text[1] || out == pattern->text)))
      *out++ = *text;
  }
  *out = '\0';

  int status = check(pattern, error);
  if (status < 0) {
    free(pattern);
    return status;
  }
  *ret = pattern;
  return 0;
}

const char *pattern_text(const struct pattern *pattern) {
  return pattern->text;
}

size_t pattern_wildcards(const struct pattern *pattern) {
  return pattern->wildcards;
}

static bool match_from(struct pattern_search *search, const char *pattern,
                       const char *path, size_t wildcard) {
  for (; *pattern != '*'; pattern++, path++) {
    if (*pattern != *path)
      return false;
    if (!*pattern)
      return true;
  }

  bool spans = pattern[1] == '*';
  const char *rest = pattern + 1 + spans;
  size_t *length = &search->captures->piece[wildcard].length;

  search->captures->piece[wildcard].start = path;
  *length = 0;
  /* Between two slashes, "**" may stand for no level at all. */
  if (spans && pattern[-1] == '/' && *rest == '/' &&
      match_from(search, rest + 1, path, wildcard + 1))
    return true;

  for (const char *end = path;; end++) {
    uint16_t *tried = &search->tried[end - search->path];
    if (*tried >> wildcard & 1)
      return false;
    *tried |= (uint16_t)(1U << wildcard);
    *length = (size_t)(end - path);
    if (match_from(search, rest, end, wildcard + 1))
      return true;
    if (!*end || (*end == '/' && !spans))
      return false;
  }
}

bool pattern_match(const struct pattern *pattern, const char *path,
                   struct captures *ret) {
  struct pattern_search search;

  ret->count = pattern->wildcards;
  if (pattern->wildcards == 0 || strcmp(path, "/") == 0)
    return strcmp(pattern->text, path) == 0;
  search.path = path;
  search.captures = ret;
  memset(search.tried, 0, (strlen(path) + 1) * sizeof(*search.tried));
  return match_from(&search, pattern->text, path, 0);
}
