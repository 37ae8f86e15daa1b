// SPDX-License-Identifier: MIT
/* Stands in for the bpf engine in a build without it. */
#include "counters/backend.h"

static int refuse(struct engine *engine, struct error *error) {
  (void)engine;
  return fail(error, ENOSYS, "cgperf was built --without-bpf");
}

const struct engine_ops bpf_engine = {.name = "bpf", .start = refuse};
