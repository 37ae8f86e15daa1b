// SPDX-License-Identifier: MIT
/* Decides which files the stacks helper may have, and hands them over. */
#ifndef CGPERF_SAMPLER_HANDOVER_H
#define CGPERF_SAMPLER_HANDOVER_H

#include "sampler/process.h"

/*
 * Answers one `struct file_question` on the socket. The helper may have been
 * taken over by a file that it parsed, so it gets only what a process has
 * mapped as code, ELF files where debug files belong, perf maps, and the memory
 * of a process that has mapped Python or a JVM.
 */
int hand_over_file(struct processes *table,
                   const struct debuginfod_settings *debuginfod, int socket);

#endif
