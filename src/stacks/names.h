// SPDX-License-Identifier: MIT
/* Names of code from text files: /proc/kallsyms, and the perf map of a JIT. */
#ifndef CGPERF_STACKS_NAMES_H
#define CGPERF_STACKS_NAMES_H

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>

#define NAMES_MAX_BYTES ((size_t)24 << 20)

struct named_range {
  uint64_t start;
  uint32_t size;
  uint32_t name; /* an offset into `text`, so later lines have higher ones */
};

/* A zeroed table is empty. */
struct names {
  ARRAY(struct named_range) ranges;
  size_t nr_sorted; /* the rest are in the order of their lines */
  ARRAY(char) text;
  size_t withheld; /* of NAMES_MAX_BYTES, by its owner */
  bool full;       /* lines were left out */
};

/*
 * Both add the whole lines of a buffer, skip those that make no sense, and
 * return how many bytes they have used. In a perf map, later lines win.
 */
size_t names_add_perf_map(struct names *names, const char *text, size_t size);
size_t names_add_kallsyms(struct names *names, const char *text, size_t size);

/* Feeds one of those from the descriptor's offset to the end of the file. */
void names_read(struct names *names, int fd,
                size_t (*add)(struct names *, const char *, size_t));

/* kallsyms has no sizes: once all is added, this ends each at the next. */
void names_end_kallsyms(struct names *names);

/* NULL if there is none. It is good until the table changes. */
const char *names_find(struct names *names, uint64_t address);

size_t names_bytes(const struct names *names);
void names_done(struct names *names);

#endif
