// SPDX-License-Identifier: MIT
/* One process of `cgperf serve`, from its start to its end. */
#ifndef CGPERF_PLUGIN_SERVICE_PROCESS_H
#define CGPERF_PLUGIN_SERVICE_PROCESS_H

#include "base/channel.h"
#include "base/child.h"
#include "service/settings.h"

/*
 * The variables that the service gets. They are copied at the start, because
 * the exec plugin changes the daemon's environment from other threads.
 */
struct environment {
  char temporary[PATH_MAX + 8], zone[PATH_MAX + 4];
};

/* Call it while collectd starts. */
void environment_copy(struct environment *ret);

struct service_process {
  struct child child;
  struct channel channel; /* its standard input */
  int output; /* its standard output and error; -1 after their end */

  char last_line[400];
  size_t length;
  bool line_ended;
};

/* Puts the version and the settings into the channel. */
int service_process_start(struct service_process *process,
                          const struct profile_settings *settings,
                          const struct environment *environment,
                          struct error *error);

/* Call it when `output` is readable. */
void service_process_read_output(struct service_process *process);

/*
 * Asks it to end, and kills it after `patience_ms`. Returns the last line that
 * it wrote, which may be empty.
 */
const char *service_process_end(struct service_process *process,
                                int patience_ms);

#endif
