// SPDX-License-Identifier: MIT
/* Reads evidence back from JSON, as "measured" in `cgperf why --json` has it.
 */
#ifndef CGPERF_UNIT_WHY_STORED_H
#define CGPERF_UNIT_WHY_STORED_H

#include "why/evidence.h"

/* The caller frees it. Members that are missing are not known. */
struct evidence *evidence_of_json(yajl_val object);

#endif
