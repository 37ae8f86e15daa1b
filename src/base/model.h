// SPDX-License-Identifier: MIT
/* Which CPU this host has, from /proc/cpuinfo. */
#ifndef CGPERF_BASE_MODEL_H
#define CGPERF_BASE_MODEL_H

#include "base/host.h"

enum vendor { VENDOR_OTHER, VENDOR_AMD, VENDOR_ARM /* any arm64 CPU */ };

struct model {
  /* "GenuineIntel-6-55-7" as perf spells it, or "arm-41-d49-r0p3"; else "". */
  char name[64];
  char brand[64]; /* such as "AMD EPYC 9654"; Arm CPUs have none */
  enum vendor vendor;
  bool smt;
  bool may_be_vm; /* always true on Arm, which does not say */
};

/* A host without the files has an empty name, and no SMT. */
int model_detect(const struct host *host, struct model *ret);

#endif
