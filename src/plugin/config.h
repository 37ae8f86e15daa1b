// SPDX-License-Identifier: MIT
/* Reads a <Plugin cgperf> block. */
#ifndef CGPERF_PLUGIN_CONFIG_H
#define CGPERF_PLUGIN_CONFIG_H

#include "monitor/settings.h"

struct oconfig_item_s;

/* May be called for each of several blocks. The error names the place. */
int config_read(struct settings *settings, const struct oconfig_item_s *plugin,
                struct error *error);

#endif
