// SPDX-License-Identifier: MIT
/* A <Cgroups> block: which cgroups, under which name, with which values. */
#ifndef CGPERF_MONITOR_BLOCK_H
#define CGPERF_MONITOR_BLOCK_H

#include "base/array.h"
#include "cgroup/selector.h"
#include "cgroup/template.h"

#define MAX_SELECTED_GROUPS 64 /* a set of groups is a uint64_t */
#define BIT(n) (UINT64_C(1) << (n))

typedef ARRAY(struct selector) selectors_t;

struct block {
  selectors_t match, ignore;
  unsigned kinds;
  char *name; /* a template; NULL for the default name */
  struct template_needs needs;
  strings_t collect, send;

  /* From settings_finish(), by position among the selected groups. */
  uint64_t groups;
  uint64_t series[MAX_SELECTED_GROUPS];
};

void block_done(struct block *block);

int block_add_selector(selectors_t *selectors, const char *text,
                       struct error *error);
int block_set_name(struct block *block, const char *template,
                   struct error *error);

/* Checks the options against each other. */
int block_check(const struct block *block, struct error *error);

/* False if the path alone shows that the block does not select the cgroup. */
bool block_may_select(const struct block *block, const char *path);

bool block_needs_identity(const struct block *block);

/*
 * Whether the block selects the cgroup, and if so under which name. `identity`
 * may be NULL where it is not needed.
 */
bool block_select(const struct block *block, const char *path,
                  const struct identity *identity, char ret[NAME_SIZE]);

#endif
