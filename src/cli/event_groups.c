// SPDX-License-Identifier: MIT
#include "cli/event_groups.h"

#include "base/text.h"
#include "counters/layout.h"

#include <string.h>

#define PREFIX "events"

struct packed_event {
  const char *event;
  char name[GROUP_NAME_SIZE];
  struct event resolved;
};

/* Events that will be one group. */
struct bin {
  size_t braces;
  size_t size;
  struct packed_event members[GROUP_MAX_EVENTS];
};

struct packer {
  struct cpus cpus;
  ARRAY(struct bin) bins;
  bool has_time; /* cpu-time or a part of it is in the list */
};

static bool is_time(const struct event *event) {
  return event->account == ACCOUNT_CPU_TIME ||
         account_is_part_of_time(event->account);
}

static int make_group(const struct bin *bin, const char *name,
                      struct group **ret, struct error *error) {
  bool has_whole = false, has_part = false;

  *ret = NULL;
  int status = group_new(name, SOURCE_COUNTERS, ret, error);
  for (const struct packed_event *m = bin->members;
       status == 0 && m < bin->members + bin->size; m++) {
    status = group_add_event(*ret, m->event, m->name, true, error);
    has_whole |= m->resolved.account == ACCOUNT_CPU_TIME;
    has_part |= account_is_part_of_time(m->resolved.account);
  }
  if (status == 0 && has_part && !has_whole)
    status = group_add_event(*ret, "cpu-time", "whole_time_", false, error);
  if (status < 0)
    group_free(*ret);
  return status;
}

/*
 * Says whether the bin's events can be counted together. An event that needs no
 * counter is opened only alone, and a tracepoint never: it is slow to close.
 */
static int try_bin(const struct packer *packer, const struct bin *bin,
                   struct error *error) {
  struct layout layout;
  struct event_set set;
  struct group *group;

  int status = make_group(bin, PREFIX, &group, error);
  if (status < 0)
    return status;
  status = layout_resolve(&layout, group, &packer->cpus, error);
  if (status == 0 && !layout.accounted &&
      (layout.kind != PMU_KERNEL ||
       (bin->size == 1 && layout.events->attrs->type != PERF_TYPE_TRACEPOINT)))
    status = layout_choose(&layout, group, &packer->cpus,
                           bin->size == 1 ? TRIAL_RUN : TRIAL_OPEN, error);
  if (status == 0 && layout.kind == PMU_CORE && bin->size > 1) {
    layout_set(&layout, &packer->cpus, 0, &set);
    status = probe_set(&set, &packer->cpus, TRIAL_RUN);
  }
  group_free(group);
  return status;
}

/*
 * Outside braces, an event that needs no counter must not take turns for one.
 */
static bool are_alike(const struct packer *packer, const struct event *a,
                      const struct event *b) {
  return a->kind == b->kind && a->pmus == b->pmus &&
         strcmp(a->boxes, b->boxes) == 0 &&
         (!packer->has_time ||
          (a->account == ACCOUNT_NONE) == (b->account == ACCOUNT_NONE));
}

static bool join(const struct packer *packer, struct bin *bin,
                 const struct packed_event *member) {
  struct error ignored;

  if (bin->size == GROUP_MAX_EVENTS)
    return false;
  bin->members[bin->size++] = *member;
  if (try_bin(packer, bin, &ignored) == 0)
    return true;
  bin->size--;
  return false;
}

/* `alone` has one event. It joins the latest bin that suits it, if it fits. */
static int place(struct packer *packer, const struct bin *alone) {
  const struct packed_event *member = alone->members;
  struct bin *latest = NULL;

  ARRAY_FOREACH (bin, &packer->bins)
    if (bin->braces == alone->braces &&
        (bin->braces ||
         are_alike(packer, &bin->members->resolved, &member->resolved)))
      latest = bin;
  if (latest && join(packer, latest, member))
    return 0;
  if (latest && latest->braces && member->resolved.kind == PMU_CORE)
    log_message(
        LOG_NOTICE,
        "\"%s\" does not fit on the PMU with the events before it in its "
        "braces, so they take turns",
        member->event);
  return array_push(&packer->bins, *alone);
}

static bool is_taken(const struct packer *packer, const char *name) {
  ARRAY_FOREACH (bin, &packer->bins)
    for (size_t i = 0; i < bin->size; i++)
      if (strcmp(bin->members[i].name, name) == 0)
        return true;
  return false;
}

/* A name that is taken or not allowed gets the event's place in the list. */
static void name_member(const struct packer *packer,
                        struct packed_event *member, size_t number) {
  char plain[GROUP_NAME_SIZE];

  group_name_event(member->event, plain, sizeof(plain));
  if (group_name_is_allowed(plain) && !is_taken(packer, plain))
    text_format(member->name, sizeof(member->name), "%s", plain);
  else
    text_format(member->name, sizeof(member->name), "event%zu_%s", number,
                plain);
}

static int pack(struct packer *packer, const struct event_list *list,
                struct error *error) {
  ARRAY_FOREACH (listed, &list->events) {
    struct event event;

    packer->has_time |=
        event_resolve(&packer->cpus, listed->name, &event, error) == 0 &&
        is_time(&event);
  }
  ARRAY_FOREACH (listed, &list->events) {
    struct bin alone = {.braces = listed->braces,
                        .size = 1,
                        .members = {{.event = listed->name}}};

    name_member(packer, alone.members,
                (size_t)(listed - list->events.items) + 1);
    int status = event_resolve(&packer->cpus, listed->name,
                               &alone.members->resolved, error);
    if (status == 0)
      status = try_bin(packer, &alone, error);
    if (status == -EACCES || status == -ENOMEM)
      return status;
    if (status < 0)
      log_message(LOG_WARNING, "%s is not counted: %s", listed->name,
                  error->text);
    else if (place(packer, &alone) < 0)
      return fail_errno(error, -ENOMEM);
  }
  return 0;
}

/* Only `running` keeps its group's name, as each group has one. */
static int collect_bin(struct settings *settings, const struct bin *bin,
                       size_t number, struct error *error) {
  char name[GROUP_NAME_SIZE];
  struct group *group;

  text_format(name, sizeof(name), number > 1 ? PREFIX "_%zu" : PREFIX, number);
  int status = make_group(bin, name, &group, error);
  if (status < 0)
    return status;
  for (struct series *series = group->series + SERIES_RUNNING + 1;
       series < group->series + group->nr_series; series++)
    text_format(series->label, sizeof(series->label), PREFIX "-%s",
                series->name);
  status = catalog_add(&settings->catalog, group, error);
  if (status == 0 && strings_add(&settings->collect, name) < 0)
    return fail_errno(error, -ENOMEM);
  return status;
}

static bool needs_counters(const struct bin *bin) {
  for (size_t i = 0; i < bin->size; i++)
    if (bin->members[i].resolved.kind != PMU_KERNEL)
      return true;
  return false;
}

/*
 * The groups that have a `running` come first, so the first is events-running.
 */
static int collect_bins(const struct packer *packer, struct settings *settings,
                        struct error *error) {
  size_t number = 0;
  int status = 0;

  for (int pass = 0; pass < 2; pass++)
    ARRAY_FOREACH (bin, &packer->bins)
      if (status == 0 && needs_counters(bin) == (pass == 0))
        status = collect_bin(settings, bin, ++number, error);
  return status;
}

int event_groups_define(struct options *options, struct error *error) {
  struct packer packer = {0};

  int status = cpus_init(&packer.cpus, &options->host, NULL, error);
  packer.cpus.event_table = &options->settings.event_table;
  if (status == 0)
    status = event_list_expand(&options->events, &options->host, error);
  if (status == 0)
    status = pack(&packer, &options->events, error);
  if (status == 0)
    status = collect_bins(&packer, &options->settings, error);
  free(packer.bins.items);
  cpus_done(&packer.cpus);
  return status;
}
