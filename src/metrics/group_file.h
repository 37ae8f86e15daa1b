// SPDX-License-Identifier: MIT
/* Groups as JSON: the form of the built-in ones, and of GroupFile. */
#ifndef CGPERF_METRICS_GROUP_FILE_H
#define CGPERF_METRICS_GROUP_FILE_H

#include "base/json.h"
#include "metrics/catalog.h"

#define GROUP_FILE_VERSION 1

int group_file_read(struct catalog *catalog, yajl_val file,
                    struct error *error);

#endif
