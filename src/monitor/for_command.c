// SPDX-License-Identifier: MIT
/* A command's monitor, which may run beside the plugin's. */
#include "monitor/monitor.h"

#include "monitor/contention_stage.h"
#include "monitor/publisher.h"
#include "rdt/rdt.h"

int monitor_new_for_command(struct settings *settings, const struct host *host,
                            struct monitor **ret, struct error *error) {
  settings->max_targets = SIZE_MAX;
  settings->max_rmids = roster_plugin_runs(host) ? 0 : RDT_DEFAULT_BUDGET;

  int status = settings_finish(settings, error);
  if (status == 0)
    status = contention_stage_prepare(settings, error);
  return status < 0 ? status : monitor_new(settings, ret, error);
}
