// SPDX-License-Identifier: MIT
/* Reads a block of collectd.conf by a table of its options. */
#ifndef CGPERF_PLUGIN_OPTIONS_H
#define CGPERF_PLUGIN_OPTIONS_H

#include "plugin/collectd.h"
#include "plugin/config.h"

#define MAX_COUNT 1000000

/* What the options of the block that is being read apply to. */
struct context {
  struct settings *settings;
  struct contention_settings *contention;
  struct profile_settings *profile;
  struct block *block;
  struct group *group;
  struct error *error;
};

/*
 * An option has one of the two functions. A block is read in two passes, the
 * `early` options first, so that a name may be used above its definition.
 */
struct option {
  const char *name;
  int (*each_string)(struct context *context, const char *text);
  int (*whole)(struct context *context, const oconfig_item_t *item);
  bool single, early, is_block;
  bool names_place; /* its errors already say which block is meant */
};

/* `options` ends with an entry that has no name. */
int read_options(struct context *context, const oconfig_item_t *block,
                 const struct option *options);

/* NULL if that argument is missing, or is not a string. */
const char *string_at(const oconfig_item_t *item, int index);

int get_boolean(struct context *context, const oconfig_item_t *item, bool *ret);

/* A whole number from `least` to MAX_COUNT, or to `most`. */
int get_count(struct context *context, const oconfig_item_t *item, int least,
              size_t *ret);
int get_count_to(struct context *context, const oconfig_item_t *item, int least,
                 int most, size_t *ret);

int get_number(struct context *context, const oconfig_item_t *item,
               double least, double most, double *ret);
int get_path(struct context *context, const char *text, char ret[PATH_MAX]);

/* The blocks that have files of their own. */
int read_contention(struct context *context, const oconfig_item_t *item);
int read_profile(struct context *context, const oconfig_item_t *item);

#endif
