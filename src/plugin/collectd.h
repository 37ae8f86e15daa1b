// SPDX-License-Identifier: MIT
/*
 * collectd's interface. Its headers bring its own config.h, which is why ours
 * defines nothing called PACKAGE or VERSION.
 */
#ifndef CGPERF_PLUGIN_COLLECTD_H
#define CGPERF_PLUGIN_COLLECTD_H

#include <collectd/core/daemon/collectd.h>
#include <collectd/core/daemon/plugin.h>

#define PLUGIN_NAME "cgperf"

#endif
