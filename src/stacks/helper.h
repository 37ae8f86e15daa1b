// SPDX-License-Identifier: MIT
/*
 * The stacks helper: the only process that parses a workload's files. It has no
 * privileges, and can neither open a file nor start a program.
 */
#ifndef CGPERF_STACKS_HELPER_H
#define CGPERF_STACKS_HELPER_H

#define STACKS_HELPER_NAME "cgperf-stacks"

/* Serves the descriptors of messages.h until its input ends. */
_Noreturn void stacks_helper_main(void);

#endif
