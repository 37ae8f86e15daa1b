// SPDX-License-Identifier: MIT
/* Running a monitor in the foreground. */
#ifndef CGPERF_CLI_SESSION_H
#define CGPERF_CLI_SESSION_H

#include "cli/cli.h"

struct session {
  struct monitor *monitor;
  struct snapshot snapshot;
  int signals;
};

enum wake { WAKE_DEADLINE, WAKE_INPUT, WAKE_RESIZE, WAKE_STOP };

/* Takes the first read. Call session_end() even if it fails. */
int session_begin(struct session *session, struct options *options,
                  struct error *error);
void session_end(struct session *session);

/* Follows the cgroups until something happens. `input` may be -1. */
enum wake session_wait(struct session *session, uint64_t deadline, int input);

/* Someone delays every target a little, so only a larger delay is named. */
bool is_worth_naming(const struct wait_summary *waits,
                     const struct neighbour *neighbour);

/* Its name, and for _other the worst cgroup too: "_other (/batch/job-7)". */
struct neighbour_text {
  char text[NAME_SIZE + sizeof(NAME_OTHER " ()")];
};

struct neighbour_text describe_neighbour(const struct snapshot *snapshot,
                                         const struct neighbour *neighbour);

#endif
