// SPDX-License-Identifier: MIT
/* The groups that can be collected: the built-in ones and the user's. */
#ifndef CGPERF_METRICS_CATALOG_H
#define CGPERF_METRICS_CATALOG_H

#include "metrics/group.h"

#define CATALOG_MAX_GROUPS 1024

struct catalog {
  ARRAY(struct group *) groups;
};

/* Starts with the built-in groups. Call catalog_done() even if it fails. */
int catalog_init(struct catalog *catalog, struct error *error);
void catalog_done(struct catalog *catalog);

/* Takes the group, also on failure. It replaces a built-in of the same name. */
int catalog_add(struct catalog *catalog, struct group *group,
                struct error *error);

/* Returns the group, or NULL with an error that lists the known names. */
struct group *catalog_find(const struct catalog *catalog, const char *name,
                           struct error *error);

#endif
