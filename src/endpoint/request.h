// SPDX-License-Identifier: MIT
/* What a URL asks for. Routes and defaults are those of Go's net/http/pprof. */
#ifndef CGPERF_ENDPOINT_REQUEST_H
#define CGPERF_ENDPOINT_REQUEST_H

#include "endpoint/recording.h"

#define INDEX_PATH "/debug/pprof/"

enum route { ROUTE_TO_INDEX, ROUTE_INDEX, ROUTE_SYMBOL, ROUTE_RECORDING };

/* Decoded; NULL where the query has none. */
struct query {
  const char *target, *seconds, *type;
  const char *unknown; /* the name of some other parameter */
};

struct request {
  enum route route;
  struct order order;
};

/* Borrows both. `value` may be NULL. */
void query_add(struct query *query, const char *name, const char *value);

/* Gives -ENOENT for a path that is not served, and otherwise -EINVAL. */
int request_parse(const char *path, const struct query *query,
                  size_t max_seconds, struct request *ret, struct error *error);

#endif
