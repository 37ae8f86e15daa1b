// SPDX-License-Identifier: MIT
#include "http/request.h"

#include "base/text.h"
#include "why/gather.h"

#include <string.h>
#include <sys/param.h>

/* For a target's page, and for scrapers that can only put something before a
 * path. */
#define TARGET_PREFIX "/target/"

#define DEFAULT_SECONDS 30
#define DEFAULT_PAGE_SECONDS 10 /* someone is waiting in a browser */

static const struct path {
  const char *name;
  enum route route;
  enum order_kind kind; /* unless "from", "until" or "saved" say otherwise */
  enum recording_type type;
  const char *parameters;
} paths[] = {
    {"profile", ROUTE_PPROF, ORDER_RECORD, TYPE_CPU,
     "target, seconds, from, until, saved"},
    {"faults", ROUTE_PPROF, ORDER_RECORD, TYPE_FAULTS, "target, seconds"},
    {"offcpu", ROUTE_PPROF, ORDER_RECORD, TYPE_OFFCPU, "target, seconds"},
    {"allocs", ROUTE_PPROF, ORDER_RECORD, TYPE_ALLOCS, "target, seconds"},
    {"heap", ROUTE_PPROF, ORDER_RECORD, TYPE_HEAP, "target, seconds"},
    {"flamegraph", ROUTE_SVG, ORDER_RECORD, TYPE_CPU,
     "target, seconds, type, from, until, saved"},
    {"why", ROUTE_JSON, ORDER_WHY, TYPE_CPU, "target, seconds, saved"},
    /* These are for the pages. */
    {"record", ROUTE_JSON, ORDER_SAVE, TYPE_CPU, "target, seconds, type"},
    {"stacks", ROUTE_STACKS, ORDER_HISTORY, TYPE_CPU,
     "target, from, until, saved"},
    {"timeline", ROUTE_JSON, ORDER_TIMELINE, TYPE_CPU, "target, from, until"},
};

void query_add(struct query *query, const char *name, const char *value) {
  value = value ? value : "";
  if (strcmp(name, "target") == 0)
    query->target = value;
  else if (strcmp(name, "seconds") == 0)
    query->seconds = value;
  else if (strcmp(name, "type") == 0)
    query->type = value;
  else if (strcmp(name, "from") == 0)
    query->from = value;
  else if (strcmp(name, "until") == 0)
    query->until = value;
  else if (strcmp(name, "saved") == 0)
    query->saved = value;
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

/* A mistyped "target" must not quietly give a profile of the daemon. */
static int check_parameters(const struct path *path, const struct query *query,
                            struct error *error) {
  const char *const given[][2] = {{query->seconds, "seconds"},
                                  {query->type, "type"},
                                  {query->from, "from"},
                                  {query->until, "until"},
                                  {query->saved, "saved"}};
  const char *unknown = query->unknown;

  for (size_t i = 0; i < COUNT_OF(given); i++)
    if (given[i][0] && !text_has_word(path->parameters, ", ", given[i][1]))
      unknown = given[i][1];
  if (unknown)
    return fail(error, EINVAL, "unknown parameter \"%.40s\"; allowed: %s",
                unknown, path->parameters);
  return 0;
}

static int parse_type(const char *name, struct order *order,
                      struct error *error) {
  order->type = type_named(name);
  return order->type < NR_TYPES
             ? 0
             : fail(error, EINVAL, "type must be " TYPE_CHOICES);
}

static int parse_seconds(const char *text, size_t usual, size_t most,
                         struct order *order, struct error *error) {
  uint64_t seconds = 0;

  if (text && *text && (text_to_u64(text, &seconds) < 0 || seconds > most))
    return fail(error, EINVAL,
                "seconds must be a whole number up to %zu (MaxSeconds)", most);
  if (order->type != TYPE_HEAP)
    order->seconds = (uint32_t)(seconds ? seconds : MIN(usual, most));
  return 0;
}

static int parse_saved(const struct query *query, struct order *order,
                       struct error *error) {
  if (query->from || query->until || query->seconds || query->type)
    return fail(error, EINVAL, "saved goes with no other parameter but target");
  if (!text_is_made_of(query->saved, NAME_CHARACTERS) ||
      !text_format(order->saved, SAVED_ID_SIZE, "%s", query->saved))
    return fail(error, EINVAL, "saved must be an id from a target's page");
  if (order->kind != ORDER_WHY)
    order->kind = ORDER_SAVED;
  for (uint32_t type = 0; type < NR_TYPES; type++)
    if (text_after(order->saved, type_names[type]))
      order->type = type;
  return 0;
}

static int parse_range(const struct query *query, int64_t now,
                       struct order *order, struct error *error) {
  if (query->seconds)
    return fail(error, EINVAL,
                "give seconds for a new recording, or from and until for the "
                "history, but not both");
  if (order->type != TYPE_CPU)
    return fail(error, EINVAL,
                "the history has only CPU time, so from and until "
                "go with type=cpu");
  if (order->kind == ORDER_RECORD)
    order->kind = ORDER_HISTORY;
  return span_parse(query->from, query->until, now, &order->span, error);
}

static int parse_order(const char *name, const struct query *query,
                       size_t max_seconds, int64_t now, struct request *ret,
                       struct error *error) {
  const struct path *path = NULL;
  struct order *order = &ret->order;

  for (size_t i = 0; i < COUNT_OF(paths); i++)
    if (strcmp(name, paths[i].name) == 0)
      path = &paths[i];
  if (!path)
    return fail(error, ENOENT,
                "unknown profile; allowed under " INDEX_PATH
                ": profile, offcpu, allocs, heap, faults, flamegraph, why");
  ret->route = path->route;
  order->kind = path->kind;
  order->type = path->type;
  if (check_parameters(path, query, error) < 0 ||
      (query->type && parse_type(query->type, order, error) < 0))
    return -EINVAL;
  if (query->saved)
    return parse_saved(query, order, error);
  if (path->kind == ORDER_WHY)
    return name_is_reserved(order->target)
               ? fail(error, EINVAL,
                      "why needs a target, as in why?target=service-nginx")
               : parse_seconds(query->seconds, WHY_DEFAULT_SECONDS, max_seconds,
                               order, error);
  if (query->from || query->until ||
      (path->kind != ORDER_RECORD && path->kind != ORDER_SAVE))
    return parse_range(query, now, order, error);
  /* Parca and Alloy ask every endpoint for this, as it costs Go nothing. */
  if (path->type == TYPE_ALLOCS && !query->seconds)
    return fail(error, EINVAL,
                "allocs slows the target down while it records, so it needs "
                "seconds, as in allocs?target=web&seconds=30");
  return parse_seconds(query->seconds,
                       path->route == ROUTE_PPROF ? DEFAULT_SECONDS
                                                  : DEFAULT_PAGE_SECONDS,
                       max_seconds, order, error);
}

int request_parse(const char *path, const struct query *query,
                  size_t max_seconds, int64_t now, struct request *ret,
                  struct error *error) {
  const char *named = text_after(path, TARGET_PREFIX);
  const char *target = named           ? named
                       : query->target ? query->target
                                       : NAME_SELF;
  size_t length = strcspn(target, named ? "/" : "");

  *ret = (struct request){.names_target = named || query->target};
  if (named && query->target)
    return fail(error, EINVAL, "the target is given twice");

  int status = set_target(target, length, &ret->order, error);
  if (status < 0 || strcmp(path, "/") == 0 || strcmp(path, "/debug/pprof") == 0)
    return status;

  path = named ? named + length : path;
  /* The page's script reads its query. The order only finds out if it exists.
   */
  if (named && (!*path || strcmp(path, "/") == 0)) {
    ret->route = *path ? ROUTE_PAGE : ROUTE_TO_PAGE;
    ret->order.kind = ORDER_TIMELINE;
    return 0;
  }

  const char *name = strcmp(path, "/flamegraph") == 0
                         ? path + 1
                         : text_after(path, INDEX_PATH);
  if (!name)
    return fail(error, ENOENT, "not found; see " INDEX_PATH);
  if (*name == '\0')
    ret->route = named ? ROUTE_TO_INDEX : ROUTE_INDEX;
  else if (strcmp(name, "symbol") == 0)
    ret->route = ROUTE_SYMBOL;
  else
    return parse_order(name, query, max_seconds, now, ret, error);
  return 0;
}
