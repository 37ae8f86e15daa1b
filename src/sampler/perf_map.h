// SPDX-License-Identifier: MIT
/* Opens the file in which a process's JIT compiler names its code. */
#ifndef CGPERF_SAMPLER_PERF_MAP_H
#define CGPERF_SAMPLER_PERF_MAP_H

#include "sampler/root.h"

/* Set `pid`, and `fd` to -1. */
struct perf_map_file {
  pid_t pid;
  uint64_t inner_pid; /* as the process sees it; 0 until it is identified */
  uint64_t uid;
  int fd;
};

/* Finds the file's name and owner through a thread. False if that has gone. */
bool perf_map_identify(struct perf_map_file *map, const struct host *host,
                       pid_t tid);

/* Opens it if it is identified, exists and is not open. `root` may be NULL. */
void perf_map_open(struct perf_map_file *map, const struct root *root);

/* Afterwards it must be identified again. */
void perf_map_close(struct perf_map_file *map);

#endif
