// SPDX-License-Identifier: MIT
/* What a URL asks for. Routes and defaults are those of Go's net/http/pprof. */
#ifndef CGPERF_HTTP_REQUEST_H
#define CGPERF_HTTP_REQUEST_H

#include "service/order.h"

#define INDEX_PATH "/debug/pprof/"

/* What the answer is. */
enum route {
  ROUTE_TO_INDEX,
  ROUTE_TO_PAGE, /* of the target, whose path ends in "/" */
  ROUTE_INDEX,
  ROUTE_PAGE,
  ROUTE_SYMBOL,
  ROUTE_JSON, /* as the service gives it */
  ROUTE_PPROF,
  ROUTE_SVG,
  ROUTE_STACKS, /* a profile as JSON, for the viewer */
};

/* Decoded; NULL where the query has none. */
struct query {
  const char *target, *seconds, *type, *from, *until, *saved;
  const char *unknown; /* the name of some other parameter */
};

struct request {
  enum route route;
  struct order order;
  bool names_target; /* else it is about NAME_SELF */
};

/* Borrows both. `value` may be NULL. */
void query_add(struct query *query, const char *name, const char *value);

/*
 * `now` is in ms since 1970. Gives -ENOENT for a path that is not served, and
 * otherwise -EINVAL.
 */
int request_parse(const char *path, const struct query *query,
                  size_t max_seconds, int64_t now, struct request *ret,
                  struct error *error);

#endif
