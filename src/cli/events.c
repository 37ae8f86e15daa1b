// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "base/text.h"
#include "counters/layout.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#define DESCRIPTION_WIDTH 100

struct listing {
  char pattern[256];
  const struct cpus *cpus;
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
  char events[2048] = "", values[2048] = "";
  uint64_t series = ~UINT64_C(0);
  struct layout layout;
  struct error error;

  if (!wants(listing, group->name))
    return;
  printf("  %-10s %s\n", group->name, group->description);
  if (group->source == SOURCE_COUNTERS) {
    if (layout_resolve(&layout, group, listing->cpus, &error) < 0) {
      printf("  %-10s not here: %s\n", "", error.text);
      return;
    }
    for (size_t i = 0; i < layout.variant->nr_events; i++)
      text_list(events, sizeof(events), layout.variant->events[i].event);
    if (*layout.variant->description)
      printf("  %-10s for %s\n", "", layout.variant->description);
    if (*layout.variant->caveat)
      printf("  %-10s but %s\n", "", layout.variant->caveat);
    printf("  %-10s events: %s\n", "", events);
    series = layout.variant->series & ~BIT(SERIES_RUNNING);
  }
  for (size_t i = 0; i < group->nr_series; i++)
    if (series & BIT(i))
      text_list(values, sizeof(values), group->series[i].name);
  printf("  %-10s values: %s\n", "", values);
}

static void list_event(void *data, const char *name, const char *origin,
                       const char *description) {
  if (wants(data, name))
    printf("  %-40s [%s]%s%.*s\n", name, origin, *description ? " " : "",
           DESCRIPTION_WIDTH, description);
}

static enum exit_status list(const struct options *options,
                             const struct cpus *cpus) {
  const char *pattern = options->nr_arguments ? options->arguments[0] : "";
  struct listing listing = {.cpus = cpus, .heading = "Groups:"};

  if (options->nr_arguments > 1)
    return complain(EXIT_USAGE,
                    "unexpected argument \"%s\"; see \"cgperf events --help\"",
                    options->arguments[1]);
  text_format(listing.pattern, sizeof(listing.pattern),
              strpbrk(pattern, "*?[") ? "%s" : "*%s*", pattern);
  ARRAY_FOREACH (group, &options->settings.catalog.groups)
    list_group(&listing, *group);
  listing.heading = "Events:";
  event_names_visit(cpus, list_event, &listing);
  if (!listing.shown)
    return complain(EXIT_FAILED, "no group or event matches \"%s\"", pattern);
  return EXIT_DONE;
}

static void print_encoding(const char *name, const struct event *event,
                           const char *pmu,
                           const struct perf_event_attr *attr) {
  printf("%s pmu=%s type=%" PRIu32 " config=0x%llx", name, pmu, attr->type,
         attr->config);
  if (attr->config1 || attr->config2)
    printf(" config1=0x%llx config2=0x%llx", attr->config1, attr->config2);
  if (attr->exclude_user || attr->exclude_kernel || attr->exclude_guest ||
      attr->exclude_host)
    printf(" modes=%s%s%s%s", attr->exclude_user ? "" : "u",
           attr->exclude_kernel ? "" : "k", attr->exclude_guest ? "" : "G",
           attr->exclude_host ? "" : "H");
  if (*event->unit)
    printf(" scale=%.10g unit=%s", event->scale, event->unit);
  putchar('\n');
}

static int list_arguments(struct options *options, struct error *error) {
  int status = 0;

  for (int i = 0; i < options->nr_arguments && status == 0; i++)
    status = event_list_parse(&options->events, options->arguments[i], error);
  return status < 0
             ? status
             : event_list_expand(&options->events, &options->host, error);
}

static enum exit_status encode(struct options *options,
                               const struct cpus *cpus) {
  enum exit_status result = EXIT_DONE;
  struct error error;

  if (options->nr_arguments == 0)
    return complain(EXIT_USAGE, "name an EVENT; see \"cgperf events --help\"");
  if (list_arguments(options, &error) < 0)
    return complain(EXIT_FAILED, "%s", error.text);
  if (options->events.events.count == 0)
    return EXIT_FAILED;
  ARRAY_FOREACH (listed, &options->events.events) {
    const char *name = listed->name;
    struct event event;

    if (event_resolve(cpus, name, &event, &error) < 0)
      result = complain(EXIT_FAILED, "%s", error.text);
    else if (event.kind != PMU_CORE || cpus->nr_pmus == 0)
      print_encoding(name, &event,
                     event.kind == PMU_UNCORE ? event.boxes : "any",
                     event.attrs);
    else
      for (size_t p = 0; p < cpus->nr_pmus; p++)
        if (event.pmus & BIT(p))
          print_encoding(name, &event, cpus->pmus[p].name, &event.attrs[p]);
  }
  return result;
}

/* The parser's callback has no argument for it. */
static bool encoding;

static int own_option(int val, const char *value, struct error *error) {
  (void)value;
  (void)error;
  encoding = val == OPTION_LONG;
  return 0;
}

static enum exit_status run(struct options *options) {
  enum exit_status result;
  struct error error;
  struct cpus cpus;

  int status = cpus_init(&cpus, &options->host, NULL, &error);
  cpus.event_table = &options->settings.event_table;
  if (status < 0)
    result = complain(EXIT_FAILED, "%s", error.text);
  else
    result = encoding ? encode(options, &cpus) : list(options, &cpus);
  cpus_done(&cpus);
  return result;
}

const struct command events_command = {
    .name = "events",
    .summary = "the groups and events that are known here",
    .help =
        "Usage: cgperf events [OPTION]... [PATTERN]\n"
        "       cgperf events --encode EVENT...\n"
        "Lists the groups, and the events that perf, sysfs and libpfm name for "
        "this CPU.\n"
        "PATTERN is a part of a name, or a shell pattern; case is ignored.\n\n"
        "  --encode           show what the kernel would be asked to "
        "count\n" HELP_GROUP_FILE HELP_EVENT_FILE HELP_HOST_ROOT "\nExamples:\n"
        "  cgperf events topdown\n"
        "  cgperf events 'CYCLE_ACTIVITY:*'\n"
        "  cgperf events --encode cpu/event=0x3c,cmask=1/u\n"
        "  cgperf events --event-file graniterapids_core.json offcore\n",
    .options = "group-file event-file",
    .own_options =
        (const struct option[]){{"encode", no_argument, NULL, OPTION_LONG},
                                {0}},
    .own_option = own_option,
    .max_arguments = INT_MAX,
    .run = run,
};
