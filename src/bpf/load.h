// SPDX-License-Identifier: MIT
/*
 * Loads BPF programs from a skeleton that bpftool has generated.
 *
 * libbpf's descriptors are low ones, which we must not hold: see base/fd.h. So
 * the caller opens the skeleton, sets it up and loads it, takes what it needs
 * with the functions below, and destroys the skeleton. Nothing is pinned, so
 * everything ends with the process.
 */
#ifndef CGPERF_BPF_LOAD_H
#define CGPERF_BPF_LOAD_H

#include "base/log.h"

#include <bpf/libbpf.h>

/*
 * If the kernel refuses a program, the end of the verifier's log goes to our
 * log and its reason into the error. `needs` says what the programs need of a
 * kernel, such as "Linux 5.13".
 */
int bpf_load(struct bpf_object_skeleton *skeleton, const char *needs,
             struct error *error);

/* False only if the verifier says that tracing programs may not call it. */
bool bpf_has_helper(enum bpf_func_id helper);

/* Each gives a kept descriptor of its own, or a negative errno. */
int bpf_keep_map(const struct bpf_map *map);
int bpf_keep_program(const struct bpf_program *program);

/*
 * Attaches a program until the returned descriptor is closed. `tracepoint` is
 * NULL for a tp_btf program, which names its own.
 */
int bpf_attach(int program, const char *tracepoint);

/* Runs an iterator that prints nothing, such as iter/task, to its end. */
int bpf_iterate(int program);

/* The values of an array, in our memory. A zeroed one maps nothing. */
struct bpf_array {
  char *values;
  size_t value_size, count;
};

int bpf_array_map(struct bpf_array *array, const struct bpf_map *map);
void bpf_array_unmap(struct bpf_array *array);

static inline void *bpf_array_at(const struct bpf_array *array, size_t index) {
  return array->values + index * array->value_size;
}

#endif
