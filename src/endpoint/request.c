// SPDX-License-Identifier: MIT
#include "endpoint/request.h"

#include "base/text.h"

#include <string.h>

/* For scrapers that can put something before a path, but set no parameter. */
#define TARGET_PREFIX "/target/"

#define DEFAULT_SECONDS 30
#define DEFAULT_GRAPH_SECONDS 10 /* someone is waiting in a browser */

static const struct kind {
  const char *route, *type;
  bool instant;
} kinds[] = {
    {"profile", "cpu", false},
    {"faults", "faults", false},
    {"heap", "heap", true},
};

void query_add(struct query *query, const char *name, const char *value) {
  value = value ? value : "";
  if (strcmp(name, "target") == 0)
    query->target = value;
  else if (strcmp(name, "seconds") == 0)
    query->seconds = value;
  else if (strcmp(name, "type") == 0)
    query->type = value;
  /* Go's clients send these two, and they change nothing here. */
  else if (*name && strcmp(name, "gc") != 0 &&
           (strcmp(name, "debug") != 0 || strcmp(value, "0") != 0))
    query->unknown = name;
}

static int set_target(const char *name, size_t length, struct order *order,
                      struct error *error) {
  if (length == 0 || length >= NAME_SIZE ||
      strspn(name, NAME_CHARACTERS) < length)
    return fail(error, EINVAL,
                "the target must be one of the names that " INDEX_PATH
                " lists");
  text_format(order->target, NAME_SIZE, "%.*s", (int)length, name);
  return 0;
}

static int parse_seconds(const char *text, size_t usual, size_t most,
                         size_t *ret, struct error *error) {
  uint64_t seconds = 0;

  if (text && *text && (text_to_u64(text, &seconds) < 0 || seconds > most))
    return fail(error, EINVAL,
                "seconds must be a whole number up to %zu (MaxSeconds)", most);
  *ret = seconds ? seconds : usual < most ? usual : most;
  return 0;
}

static int parse_order(const char *route, const struct query *query,
                       size_t max_seconds, struct order *ret,
                       struct error *error) {
  bool graph = strcmp(route, "flamegraph") == 0;
  const char *wanted = !graph ? route : query->type ? query->type : "cpu";
  const struct kind *kind = NULL;

  for (size_t i = 0; i < COUNT_OF(kinds); i++)
    if (strcmp(wanted, graph ? kinds[i].type : kinds[i].route) == 0)
      kind = &kinds[i];
  if (!kind && graph)
    return fail(error, EINVAL, "type must be cpu, faults or heap");
  if (!kind)
    return fail(error, ENOENT,
                "unknown profile; allowed under " INDEX_PATH
                ": profile, heap, faults, flamegraph");

  /* A mistyped "target" must not quietly give a profile of the daemon. */
  if (query->unknown || (query->type && !graph))
    return fail(error, EINVAL, "unknown parameter \"%.40s\"; allowed: %s",
                query->unknown ? query->unknown : "type",
                graph ? "target, seconds, type" : "target, seconds");
  ret->type = kind->type;
  ret->formats[graph ? FORMAT_SVG : FORMAT_PPROF] = true;

  int status = parse_seconds(query->seconds,
                             graph ? DEFAULT_GRAPH_SECONDS : DEFAULT_SECONDS,
                             max_seconds, &ret->seconds, error);
  if (kind->instant)
    ret->seconds = 0;
  return status;
}

int request_parse(const char *path, const struct query *query,
                  size_t max_seconds, struct request *ret,
                  struct error *error) {
  const char *named = text_after(path, TARGET_PREFIX);
  const char *target = named           ? named
                       : query->target ? query->target
                                       : NAME_SELF;
  size_t length = strcspn(target, named ? "/" : "");

  *ret = (struct request){0};
  if (named && query->target)
    return fail(error, EINVAL, "the target is given twice");
  int status = set_target(target, length, &ret->order, error);
  if (status < 0)
    return status;
  if (strcmp(path, "/") == 0 || strcmp(path, "/debug/pprof") == 0)
    return 0;

  path = named ? named + length : path;
  const char *route = strcmp(path, "/flamegraph") == 0
                          ? path + 1
                          : text_after(path, INDEX_PATH);
  if (!route)
    return fail(error, ENOENT, "not found; see " INDEX_PATH);
  if (*route == '\0') {
    ret->route = named ? ROUTE_TO_INDEX : ROUTE_INDEX;
    return 0;
  }
  if (strcmp(route, "symbol") == 0) {
    ret->route = ROUTE_SYMBOL;
    return 0;
  }
  ret->route = ROUTE_RECORDING;
  return parse_order(route, query, max_seconds, &ret->order, error);
}
