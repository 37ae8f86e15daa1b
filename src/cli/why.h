// SPDX-License-Identifier: MIT
/* What `cgperf why` shares with its key in `cgperf top`. */
#ifndef CGPERF_CLI_WHY_H
#define CGPERF_CLI_WHY_H

#include "why/gather.h"

/*
 * As evidence_gather(). If the request names no history, it uses that of the
 * running profile service.
 */
int why_watch(struct why_request request, struct evidence **ret,
              struct error *error);

#endif
