// SPDX-License-Identifier: MIT
/* Reads a <Plugin cgperf> block. */
#ifndef CGPERF_PLUGIN_CONFIG_H
#define CGPERF_PLUGIN_CONFIG_H

#include "monitor/settings.h"
#include "service/settings.h"

struct oconfig_item_s;

struct config {
  struct settings settings;
  struct profile_settings profile;
};

/* May be called for each of several blocks. The error names the place. */
int config_read(struct config *config, const struct oconfig_item_s *plugin,
                struct error *error);

#endif
