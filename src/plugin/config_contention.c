// SPDX-License-Identifier: MIT
/* The options of <Contention>. */
#include "plugin/options.h"

int read_contention(struct context *context, const oconfig_item_t *item) {
  static const struct option options[] = {{0}};

  context->contention->enabled = true;
  return read_options(context, item, options);
}
