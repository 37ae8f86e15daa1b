// SPDX-License-Identifier: MIT
/* One libFuzzer program for all parsers. scripts/fuzz builds and runs it. */
#ifndef CGPERF_FUZZ_FUZZ_H
#define CGPERF_FUZZ_FUZZ_H

#include "base/host.h"

#include <stdio.h>
#include <stdlib.h>

struct fuzzer {
  const char *name;

  /* Gets a copy of the input: aligned, writable, and followed by a NUL. */
  void (*run)(char *input, size_t size);

  /* What to start from: a text, or else what a function writes. */
  const char *seed;
  void (*write_seed)(FILE *out);
};

/* Each ends with one that has no name. */
extern const struct fuzzer text_fuzzers[], file_fuzzers[], profile_fuzzers[],
    elf_fuzzers[], runtime_fuzzers[], why_fuzzers[];

/* A folder that stands for the host's root, and a way to put files there. */
extern struct host fake;
void fake_file(const char *path, const char *text);
void fake_bytes(const char *path, const void *bytes, size_t size);

/* What must hold for any input. */
#define HOLDS(condition)                                                       \
  ((condition) ? (void)0                                                       \
               : (fputs("does not hold: " #condition "\n", stderr), abort()))

bool could_be_cgroup_path(const char *path);
void check_target_name(const char *name);

/* The next part of an input whose parts are separated by form feeds. */
char *next_part(char **rest);

#endif
