// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/choose.h"
#include "cli/event_groups.h"
#include "cli/session.h"

#include <math.h>
#include <string.h>

#define STAT_GROUPS "os sched core cache rdt"

/* A target's values, which are adjacent in the snapshot. */
struct values {
  const char *target;
  const struct value *items;
  size_t count;
};

typedef ARRAY(struct values) index_t; /* by target */

static int compare_targets(const void *a, const void *b) {
  const struct values *x = a, *y = b;

  return strcmp(x->target, y->target);
}

static int make_index(const struct snapshot *snapshot, index_t *index) {
  ARRAY_FOREACH (value, &snapshot->values) {
    struct values first = {value_target(snapshot, value), value, 0};

    if ((value == snapshot->values.items ||
         value->target != value[-1].target) &&
        array_push(index, first) < 0)
      return -ENOMEM;
    index->items[index->count - 1].count++;
  }
  array_sort(index, compare_targets);
  return 0;
}

static struct values values_of(const index_t *index,
                               const struct roster_entry *target) {
  const struct values none = {.target = target->name};
  const struct values *found = index->count
                                   ? bsearch(&none, index->items, index->count,
                                             sizeof(none), compare_targets)
                                   : NULL;

  return found ? *found : none;
}

/* Uncore values belong to no cgroup, and so get an entry of their own. */
static size_t count_host_groups(const struct snapshot *snapshot,
                                const struct settings *settings) {
  size_t count = 0;

  for (size_t g = 0; g < settings->nr_groups; g++)
    ARRAY_FOREACH (value, &snapshot->values)
      count += value->series == &settings->groups[g]->series[SERIES_RUNNING] &&
               value->domain == NO_DOMAIN &&
               strcmp(value_target(snapshot, value), NAME_HOST) == 0;
  return count;
}

static void print_neighbours(const struct snapshot *snapshot,
                             const struct roster_entry *target) {
  const struct wait_summary *waits = snapshot_waits_of(snapshot, target->name);

  for (size_t i = 0; waits && i < waits->nr_neighbours; i++) {
    const struct neighbour *neighbour = &waits->neighbours[i];

    if (is_worth_naming(waits, neighbour))
      printf("%18.3f %-2s of its wait for a CPU was caused by %s\n",
             100 * neighbour->caused / waits->waiting, "%",
             describe_neighbour(snapshot, neighbour).text);
  }
}

/* Latencies are small fractions of a second. */
static int decimals_for(double number) {
  if (number > 0 && number < 0.01)
    return 6;
  return fabs(number) < 1e5 ? 3 : 0;
}

static void print_text(const struct snapshot *snapshot,
                       const struct roster_entry *target,
                       struct values values) {
  char path[PATH_MAX];

  text_format(path, sizeof(path), "%s",
              target->cgroups.count                   ? target->cgroups.items[0]
              : strcmp(target->name, NAME_HOST) == 0  ? "the whole host"
              : strcmp(target->name, NAME_OTHER) == 0 ? "what is in no target"
                                                      : "removed");
  text_make_printable(path);
  printf("%s (%s%s), %.2f s\n", target->name, path,
         target->cgroups.count > 1 ? " and others" : "", snapshot->seconds);
  ARRAY_FOREACH (value, &values) {
    const struct series *series = value->series;
    double number = value->number;
    char label[VALUE_LABEL_SIZE];

    value_label(value, label);
    if (series->type == SERIES_RATE)
      printf("%18.0f    %-26s %16.1f /s\n", number * snapshot->seconds, label,
             number);
    else
      printf("%18.*f %-2s %s\n", decimals_for(number), number,
             series->type == SERIES_PERCENT ? "%"
             : series->type == SERIES_BYTES ? "B"
                                            : "",
             label);
  }
  print_neighbours(snapshot, target);
}

static void put_values(yajl_gen json, const struct snapshot *snapshot,
                       struct values values, bool totals) {
  json_put_string(json, totals ? "totals" : "values");
  yajl_gen_map_open(json);
  ARRAY_FOREACH (value, &values) {
    char label[VALUE_LABEL_SIZE];

    if (totals && value->series->type != SERIES_RATE)
      continue;
    value_label(value, label);
    json_put_string(json, label);
    json_put_number(json, totals ? round(value->number * snapshot->seconds)
                                 : value->number);
  }
  yajl_gen_map_close(json);
}

static void put_neighbours(yajl_gen json, const struct snapshot *snapshot,
                           const struct roster_entry *target) {
  const struct wait_summary *waits = snapshot_waits_of(snapshot, target->name);

  json_put_string(json, "neighbours");
  yajl_gen_array_open(json);
  for (size_t i = 0; waits && i < waits->nr_neighbours; i++) {
    const struct neighbour *neighbour = &waits->neighbours[i];

    if (!is_worth_naming(waits, neighbour))
      continue;
    yajl_gen_map_open(json);
    json_put_string(json, "name");
    json_put_string(json, snapshot_name(snapshot, neighbour->name));
    if (neighbour->kind == NEIGHBOUR_OTHER) {
      json_put_string(json, "cgroup");
      json_put_string(json, snapshot_name(snapshot, neighbour->cgroup));
    }
    json_put_string(json, "waiting");
    json_put_number(json, neighbour->caused);
    json_put_string(json, "share");
    json_put_number(json, neighbour->caused / waits->waiting);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
}

static int print_json(const struct snapshot *snapshot, const index_t *index,
                      const struct roster *targets) {
  yajl_gen json = json_writer(stdout);
  if (!json)
    return -ENOMEM;

  yajl_gen_map_open(json);
  json_put_string(json, "seconds");
  json_put_number(json, snapshot->seconds);
  json_put_string(json, "targets");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (target, &targets->entries) {
    yajl_gen_map_open(json);
    roster_put_entry(json, target);
    put_values(json, snapshot, values_of(index, target), true);
    put_values(json, snapshot, values_of(index, target), false);
    put_neighbours(json, snapshot, target);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
  yajl_gen_free(json);
  return 0;
}

static enum exit_status report(const struct snapshot *snapshot,
                               const index_t *index, struct roster *targets,
                               const struct options *options) {
  enum exit_status result = EXIT_DONE;
  bool printed = false;

  size_t host_groups = count_host_groups(snapshot, &options->settings);
  if (host_groups > 0 && !roster_find(targets, NAME_HOST) &&
      !roster_add(targets, NAME_HOST))
    return complain(EXIT_FAILED, "%s", strerror(ENOMEM));
  ARRAY_FOREACH (target, &targets->entries) {
    struct values values = values_of(index, target);
    bool measured = values.count > 0;

    if (!measured && host_groups < options->settings.nr_groups) {
      result = complain(EXIT_FAILED, "nothing could be measured for %s",
                        target->name);
    } else if (measured && !options->json) {
      fputs(printed ? "\n" : "", stdout);
      print_text(snapshot, target, values);
      printed = true;
    }
  }
  if (options->json && print_json(snapshot, index, targets) < 0)
    return complain(EXIT_FAILED, "%s", strerror(ENOMEM));
  return result;
}

/* A name or a pattern also stands for the targets that began meanwhile. */
static int add_newcomers(const struct monitor *monitor,
                         struct roster *targets) {
  size_t nr_known = targets->entries.count;
  struct roster now;

  int status = monitor_roster(monitor, &now);
  bool *known = calloc(now.entries.count + 1, sizeof(bool));
  status = known ? status : -ENOMEM;
  for (size_t i = 0; status == 0 && i < nr_known; i++) {
    const struct roster_entry *entry =
        roster_search(&now, targets->entries.items[i].name);

    if (entry)
      known[entry - now.entries.items] = true;
  }
  for (size_t i = 0; status == 0 && i < now.entries.count; i++)
    if (!known[i] &&
        (status = array_push(&targets->entries, now.entries.items[i])) == 0)
      now.entries.items[i].cgroups = (strings_t){0};
  free(known);
  roster_done(&now);
  return status;
}

static enum exit_status measure(struct options *options,
                                struct roster *targets) {
  /*
   * Without blocks, or for _other, the monitor has targets that nobody
   * asked for.
   */
  bool all_asked_for =
      options->settings.blocks.count && !roster_find(targets, NAME_OTHER);
  enum exit_status result;
  struct session session;
  struct error error;
  index_t index = {0};

  if (session_begin(&session, options, &error) < 0) {
    result = complain(EXIT_FAILED, "%s", error.text);
  } else {
    uint64_t deadline = clock_now() + ns_of(options->seconds);
    while (session_wait(&session, deadline, -1) == WAKE_RESIZE)
      ;
    monitor_follow(session.monitor);
    int status = all_asked_for ? add_newcomers(session.monitor, targets) : 0;
    monitor_read(session.monitor, &session.snapshot);
    if (status == 0)
      status = make_index(&session.snapshot, &index);
    result = status < 0 ? complain(EXIT_FAILED, "%s", strerror(-status))
                        : report(&session.snapshot, &index, targets, options);
  }
  free(index.items);
  session_end(&session);
  return result;
}

static enum exit_status run(struct options *options) {
  struct roster targets = {0};
  struct error error;

  if (options->nr_arguments == 0)
    return complain(EXIT_USAGE, "name a TARGET; see \"cgperf stat --help\"");

  bool lists_events = options->events.events.count > 0;
  int status = lists_events ? event_groups_define(options, &error) : 0;
  if (status < 0)
    return complain(EXIT_FAILED, "-e: %s", error.text);
  if (options_check_groups(options, &error) < 0)
    return complain(EXIT_USAGE, "%s", error.text);
  if (lists_events && options->settings.collect.count == 0)
    return complain(
        EXIT_FAILED,
        "nothing could be measured: none of the events can be counted here");

  options->settings.patient = true;
  status = settings_default_groups(&options->settings, STAT_GROUPS, &error);
  if (status == 0)
    status = select_arguments(options, &targets, &error);

  enum exit_status result = status < 0 ? complain(EXIT_FAILED, "%s", error.text)
                                       : measure(options, &targets);
  roster_done(&targets);
  return result;
}

const struct command stat_command = {
    .name = "stat",
    .summary = "totals and ratios of cgroups over some seconds",
    .help =
        "Usage: cgperf stat [OPTION]... TARGET...\n"
        "Measures targets, with all the cgroups under them. With the group "
        "sched, it\n"
        "also names the neighbours that kept each one waiting for a CPU.\n"
        "\n" HELP_TARGET
        "_host is the whole host, and _other is whatever is in no target.\n\n"
        "  --seconds N        how long (default 2); Ctrl-C ends it early\n"
        "  --collect GROUPS   comma-separated (default "
        "os,sched,core,cache,rdt)\n"
        "  -e, --events LIST  events as for \"perf stat -e\"; those in "
        "{braces} are counted\n"
        "                     together if they fit\n"
        "  --by-cpu           also print each CPU's counts\n"
        "  --json             print JSON\n" HELP_ENGINE HELP_GROUP_FILE
            HELP_EVENT_FILE HELP_HOST_ROOT "\nExamples:\n"
        "  sudo cgperf stat postgresql.service docker-web\n"
        "  sudo cgperf stat --seconds 10 --collect core,branch /system.slice\n"
        "  sudo cgperf stat -e '{cycles,instructions}:u,page-faults' --json "
        "/\n",
    .options =
        "seconds collect event events json engine group-file event-file by-cpu",
    .seconds = 2,
    .max_arguments = INT_MAX,
    .run = run,
};
