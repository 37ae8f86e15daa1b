// SPDX-License-Identifier: MIT
/* What to measure, from collectd.conf or from a command line. */
#ifndef CGPERF_MONITOR_SETTINGS_H
#define CGPERF_MONITOR_SETTINGS_H

#include "contention/settings.h"
#include "counters/engine.h"
#include "counters/event_table.h"
#include "metrics/catalog.h"
#include "monitor/block.h"

#define DEFAULT_GROUPS "os sched core cache rdt pressure memory io"
#define DEFAULT_MAX_TARGETS 1000

struct settings {
  enum engine_kind engine;
  char host_root[PATH_MAX];
  size_t max_targets, max_rmids;
  char pause_file[PATH_MAX]; /* "" for none */
  bool *ignored_cpus;        /* CPUS_MAX of them, or NULL */

  bool skip_idle, by_domain, by_cpu;
  bool patient; /* a read may take long, so that `referenced` is never late */
  bool whole_host;      /* also measure _host and _other */
  bool names_only;      /* find the targets, and measure nothing */
  bool expects_absence; /* so a block that selects nothing is not logged */
  /* If not 0, waits for this process and its children blame no cgroup. */
  pid_t observer;
  struct contention_settings contention;
  struct catalog catalog;
  strings_t collect, cadvisor_groups;
  bool has_cadvisor_file;
  strings_t event_files; /* that settings_load_events() has yet to read */
  struct event_table event_table;
  ARRAY(struct block *) blocks;

  /* From settings_finish(): the groups that some block collects. */
  size_t nr_groups;
  const struct group *groups[MAX_SELECTED_GROUPS];
};

/* Sets the defaults. Call settings_done() even if it fails. */
int settings_init(struct settings *settings, struct error *error);
void settings_done(struct settings *settings);

/* An empty block at the end of the list; NULL without memory. */
struct block *settings_add_block(struct settings *settings);

/* Adds a block for exactly these cgroups, under this name, if there are any. */
int settings_select_exactly(struct settings *settings, const char *name,
                            const strings_t *cgroups, struct error *error);

/* Takes back the blocks and what settings_finish() made of them. */
void settings_drop_blocks(struct settings *settings);

int settings_load_groups(struct settings *settings, const char *path,
                         struct error *error);

int settings_load_cadvisor(struct settings *settings, const char *path,
                           struct error *error);

/*
 * Reads the event files. Which of them are for this CPU depends on host_root.
 */
int settings_load_events(struct settings *settings, struct error *error);

/* Takes a list such as "2-5,8". */
int settings_ignore_cpus(struct settings *settings, const char *list,
                         struct error *error);

/* Adds a known group to a Collect or, for "cadvisor", all of that file's. */
int settings_collect(const struct settings *settings, strings_t *collect,
                     const char *name, struct error *error);

/* Checks that a pattern for Send fits a value of some known group. */
int settings_check_send(const struct settings *settings, const char *pattern,
                        struct error *error);

/* Collects these, between spaces, unless something else was asked for. */
int settings_default_groups(struct settings *settings, const char *names,
                            struct error *error);

/* Fills in defaults and looks up the groups. Change nothing afterwards. */
int settings_finish(struct settings *settings, struct error *error);

/* The selected groups that have this source, as bits. */
uint64_t settings_groups_of(const struct settings *settings,
                            enum group_source source);

/* The series of a selected group that some block sends, as bits. */
uint64_t settings_series_of(const struct settings *settings, size_t group);

#endif
