// SPDX-License-Identifier: MIT
/* The options of <Profile>. */
#include "plugin/options.h"

int read_profile(struct context *context, const oconfig_item_t *item) {
  static const struct option options[] = {{0}};

  context->profile->enabled = true;
  return read_options(context, item, options);
}
