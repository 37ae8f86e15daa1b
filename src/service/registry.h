// SPDX-License-Identifier: MIT
/* The targets that run now or have lately stopped. Any thread may use it. */
#ifndef CGPERF_SERVICE_REGISTRY_H
#define CGPERF_SERVICE_REGISTRY_H

#include "service/messages.h"

#include <pthread.h>

#define MAX_STOPPED_TARGETS 1024

struct registry {
  pthread_mutex_t lock;
  struct roster running; /* sorted */
  loads_t loads;         /* sorted */
  struct {
    char name[NAME_SIZE];
    int64_t time;                 /* in ms since 1970 */
  } stopped[MAX_STOPPED_TARGETS]; /* the oldest gives way */
  size_t nr_stopped;              /* ever */
};

void registry_init(struct registry *registry);
void registry_done(struct registry *registry);

/* Takes a MESSAGE_TARGETS or a MESSAGE_LOADS. */
int registry_take(struct registry *registry, const struct message *message);

/* Adds a MESSAGE_TARGETS and a MESSAGE_LOADS to a channel. */
int registry_put(struct registry *registry, struct channel *channel);

/*
 * Adds the running target of this name to a roster, or all of them for NULL,
 * and sorts that roster.
 */
int registry_copy(struct registry *registry, const char *name,
                  struct roster *roster);

/* When it stopped, in ms since 1970; or 0 if it runs or is unknown. */
int64_t registry_stop_time(struct registry *registry, const char *name);

/*
 * Returns 0 if the target runs, as NAME_SELF always does. Gives -ESRCH if it is
 * known to have stopped, and otherwise -ENXIO.
 */
int registry_require(struct registry *registry, const char *name,
                     struct error *error);

#endif
