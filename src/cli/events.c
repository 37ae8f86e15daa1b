// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "base/text.h"
#include "counters/event.h"

#include <fnmatch.h>
#include <string.h>

#define DESCRIPTION_WIDTH 100

struct listing {
  char pattern[256];
  size_t shown;
  const char *heading; /* to print before the next line */
};

static bool wants(struct listing *listing, const char *name) {
  if (fnmatch(listing->pattern, name, FNM_CASEFOLD) != 0)
    return false;
  if (listing->heading)
    printf("%s%s\n", listing->shown ? "\n" : "", listing->heading);
  listing->heading = NULL;
  listing->shown++;
  return true;
}

static void list_group(struct listing *listing, const struct group *group) {
  char events[1024] = "", values[1024] = "";

  if (!wants(listing, group->name))
    return;
  for (size_t i = 0; i < group->nr_events; i++)
    text_list(events, sizeof(events), group->events[i].event);
  for (size_t i = group->source == SOURCE_COUNTERS; i < group->nr_series; i++)
    text_list(values, sizeof(values), group->series[i].name);
  printf("  %-10s %s\n", group->name, group->description);
  if (*events)
    printf("  %-10s events: %s\n", "", events);
  printf("  %-10s values: %s\n", "", values);
}

static void list_event(void *data, const char *name, const char *origin,
                       const char *description) {
  if (wants(data, name))
    printf("  %-40s [%s]%s%.*s\n", name, origin, *description ? " " : "",
           DESCRIPTION_WIDTH, description);
}

static enum exit_status run(struct options *options) {
  const char *pattern = options->nr_arguments ? options->arguments[0] : "";
  struct listing listing = {.heading = "Groups:"};

  text_format(listing.pattern, sizeof(listing.pattern),
              strpbrk(pattern, "*?[") ? "%s" : "*%s*", pattern);
  ARRAY_FOREACH (group, &options->settings.catalog.groups)
    list_group(&listing, *group);
  listing.heading = "Events:";
  event_list(list_event, &listing);
  if (!listing.shown)
    return complain(EXIT_FAILED, "no group or event matches \"%s\"", pattern);
  return EXIT_DONE;
}

const struct command events_command = {
    .name = "events",
    .summary = "the groups and events that are known here",
    .help = "Usage: cgperf events [OPTION]... [PATTERN]\n"
            "Lists the groups, perf's generic events, and libpfm's events for "
            "this CPU.\nPATTERN is a part of a name, or a shell pattern; case "
            "is ignored.\n\n" HELP_GROUP_FILE HELP_HOST_ROOT "\nExamples:\n"
            "  cgperf events cache\n"
            "  cgperf events 'CYCLE_ACTIVITY:*'\n",
    .options = "group-file",
    .max_arguments = 1,
    .run = run,
};
