// SPDX-License-Identifier: MIT
#include "cli/choose.h"

#include "base/text.h"
#include "monitor/finder.h"
#include "monitor/publisher.h"

#include <string.h>

int find_default_targets(const struct options *options, struct roster *ret,
                         struct error *error) {
  struct monitor *monitor = NULL;
  struct settings settings;

  int status = settings_init(&settings, error);
  settings.names_only = true;
  settings.max_targets = SIZE_MAX;
  text_format(settings.host_root, PATH_MAX, "%s", options->settings.host_root);
  if (status == 0)
    status = settings_finish(&settings, error);
  if (status == 0)
    status = monitor_new(&settings, &monitor, error);
  if (status == 0) {
    monitor_settle_names(monitor);
    if (monitor_roster(monitor, ret) < 0)
      status = fail_errno(error, -ENOMEM);
  }
  monitor_free(monitor);
  settings_done(&settings);
  return status;
}

int find_targets(const struct options *options, struct roster *ret,
                 bool *ret_running, struct error *error) {
  int status = roster_load(&options->host, ret);

  *ret_running = status != -ESRCH;
  if (status == -ESRCH)
    return find_default_targets(options, ret, error);
  return status < 0 ? roster_explain(&options->host, status, error) : 0;
}

int find_arguments(const struct options *options, struct roster *ret,
                   struct error *error) {
  struct finder finder;

  int status = finder_open(&finder, &options->host, error);
  for (int i = 0; status == 0 && i < options->nr_arguments; i++)
    status = finder_find(&finder, options->arguments[i], ret, NULL, error);
  finder_close(&finder);
  return status;
}

int select_roster(struct settings *settings, const struct roster *roster,
                  struct error *error) {
  int status = 0;

  ARRAY_FOREACH (entry, &roster->entries)
    if (status == 0)
      status = settings_select_exactly(settings, entry->name, &entry->cgroups,
                                       error);
  return status;
}

int select_usual_targets(struct options *options, struct error *error) {
  struct settings *settings = &options->settings;
  size_t blocks_before = settings->blocks.count;
  struct roster roster;
  int status = 0;

  if (roster_load(&options->host, &roster) == 0)
    status = select_roster(settings, &roster, error);
  roster_done(&roster);
  if (status < 0 || settings->blocks.count > blocks_before)
    return status;

  struct block *block = settings_add_block(settings);
  if (!block)
    return fail_errno(error, -ENOMEM);
  block->kinds = KIND_DEFAULT;
  return 0;
}

static int select_argument(struct options *options, struct finder *finder,
                           const char *argument, struct roster *chosen,
                           struct error *error) {
  struct settings *settings = &options->settings;
  size_t first = chosen->entries.count;
  struct block live = {0}, *block;

  if (strcmp(argument, NAME_HOST) == 0 || strcmp(argument, NAME_OTHER) == 0) {
    settings->whole_host = true;
    if (!roster_add(chosen, argument))
      return fail_errno(error, -ENOMEM);
    return strcmp(argument, NAME_OTHER) == 0
               ? select_usual_targets(options, error)
               : 0;
  }

  int status = finder_find(finder, argument, chosen, &live, error);
  if (status == 0 && live.match.count) {
    if ((block = settings_add_block(settings))) {
      *block = live;
      return 0;
    }
    status = fail_errno(error, -ENOMEM);
  }
  block_done(&live);
  for (size_t i = first; status == 0 && i < chosen->entries.count; i++)
    status = settings_select_exactly(settings, chosen->entries.items[i].name,
                                     &chosen->entries.items[i].cgroups, error);
  return status;
}

int select_arguments(struct options *options, struct roster *ret,
                     struct error *error) {
  struct finder finder;

  int status = finder_open(&finder, &options->host, error);
  finder.waits = options->waits_for_targets;
  for (int i = 0; status == 0 && i < options->nr_arguments; i++)
    status =
        select_argument(options, &finder, options->arguments[i], ret, error);
  finder_close(&finder);
  return status;
}
