// SPDX-License-Identifier: MIT
/* Loads the embedded BPF programs. Nothing is pinned: they end with us. */
#ifndef CGPERF_COUNTERS_BPF_LOADER_H
#define CGPERF_COUNTERS_BPF_LOADER_H

#include "base/log.h"
#include "counters/slices.h"

#include <stddef.h>

enum bpf_descriptor {
  FD_EVENTS,
  FD_NEWS,
  FD_ON_SWITCH,
  FD_FLUSH,
  FD_ON_MOVE, /* these three are attached tracepoints */
  FD_ON_MKDIR,
  FD_ON_RMDIR,
  NR_BPF_DESCRIPTORS,
};

struct bpf_programs {
  int fds[NR_BPF_DESCRIPTORS];
  size_t nr_cpus; /* possible ones */
  struct slices_cpu *cpus;
  char *rows;
  size_t nr_rows, row_size;
  struct ring_buffer *news;
};

/*
 * Sets config->nr_rows. `on_news` gets each record of the ring from
 * ring_buffer__consume(). Call bpf_unload() even if it fails.
 */
int bpf_load(struct bpf_programs *programs, struct slices_config *config,
             int (*on_news)(void *data, void *record, size_t size), void *data,
             struct error *error);
void bpf_unload(struct bpf_programs *programs);

#endif
