// SPDX-License-Identifier: MIT
/* What the plugin, the profile service and its HTTP helper tell each other. */
#ifndef CGPERF_SERVICE_MESSAGES_H
#define CGPERF_SERVICE_MESSAGES_H

#include "base/channel.h"
#include "cgroup/roster.h"
#include "metrics/snapshot.h"

/* With this option, `cgperf serve` has the plugin on its standard input. */
#define PLUGIN_OPTION "for-plugin"

#define MAX_SERVICE_MESSAGE ((size_t)128 << 20)
#define SECONDS_BETWEEN_HEARTBEATS 5

enum {
  /* From the plugin. The first two come first. */
  MESSAGE_VERSION,  /* a text: CGPERF_VERSION */
  MESSAGE_SETTINGS, /* a `struct profile_settings` */
  MESSAGE_TARGETS,  /* see targets_put() */
  MESSAGE_LOADS,    /* some `struct load`s */
  MESSAGE_WARNING,  /* a text: the target to be recorded */

  /* To the plugin. */
  MESSAGE_ALIVE,    /* empty: once it has started, and then as a heartbeat */
  MESSAGE_LOG,      /* an int32_t with syslog's level, and a text */
  MESSAGE_RECORDED, /* texts: a target, and the paths of `struct recorded` */

  /* Answers to an order, beside MESSAGE_TARGETS and MESSAGE_LOADS. */
  MESSAGE_BODY,   /* pprof, JSON, or a text */
  MESSAGE_SPANS,  /* the `struct span`s that the history has recorded */
  MESSAGE_WINDOW, /* a `struct span`, and that window as pprof */
  MESSAGE_END,    /* a `struct ending` */
};

/* How busy a target was in the last interval. NaN is what was not measured. */
enum { LOAD_CPUS, LOAD_WAITING, LOAD_MEMORY, NR_LOADS };
struct load {
  char target[NAME_SIZE];
  double values[NR_LOADS];
};
typedef ARRAY(struct load) loads_t;

/* Replaces the loads by those of a snapshot. */
int loads_of(const struct snapshot *snapshot, loads_t *loads);

/* Adds a MESSAGE_LOADS. */
int loads_put(struct channel *channel, const loads_t *loads);

/* Replaces the loads by those of a MESSAGE_LOADS, sorted by name. */
int loads_take(const struct message *message, loads_t *loads);

/* A target's load in sorted loads, or NULL. */
const struct load *loads_find(const loads_t *loads, const char *target);

/* Adds a MESSAGE_TARGETS: for each target its name, its cgroups and then "". */
int targets_put(struct channel *channel, const struct roster *roster);

/* Fills an empty roster from one. Call roster_done() either way. */
int targets_take(const struct message *message, struct roster *ret);

#endif
