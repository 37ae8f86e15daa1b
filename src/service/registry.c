// SPDX-License-Identifier: MIT
#include "service/registry.h"

#include "base/text.h"
#include "history/span.h"

#include <string.h>
#include <sys/param.h>

void registry_init(struct registry *registry) {
  memset(registry, 0, sizeof(*registry));
  pthread_mutex_init(&registry->lock, NULL);
}

void registry_done(struct registry *registry) {
  roster_done(&registry->running);
  free(registry->loads.items);
}

/* With the lock held. It takes the roster. */
static void replace_running(struct registry *registry, struct roster *next) {
  ARRAY_FOREACH (entry, &registry->running.entries) {
    if (roster_search(next, entry->name))
      continue;

    size_t at = registry->nr_stopped++ % MAX_STOPPED_TARGETS;
    memcpy(registry->stopped[at].name, entry->name, NAME_SIZE);
    registry->stopped[at].time = date_ms();
  }
  roster_done(&registry->running);
  registry->running = *next;
  *next = (struct roster){0};
}

int registry_take(struct registry *registry, const struct message *message) {
  struct roster next = {0};
  int status =
      message->type == MESSAGE_TARGETS ? targets_take(message, &next) : 0;

  pthread_mutex_lock(&registry->lock);
  if (message->type == MESSAGE_LOADS)
    status = loads_take(message, &registry->loads);
  else if (status == 0)
    replace_running(registry, &next);
  pthread_mutex_unlock(&registry->lock);
  roster_done(&next);
  return status;
}

int registry_put(struct registry *registry, struct channel *channel) {
  pthread_mutex_lock(&registry->lock);

  int status = targets_put(channel, &registry->running);
  if (status == 0)
    status = loads_put(channel, &registry->loads);
  pthread_mutex_unlock(&registry->lock);
  return status;
}

int registry_copy(struct registry *registry, const char *name,
                  struct roster *roster) {
  const struct roster_entry *entry;
  int status = 0;

  pthread_mutex_lock(&registry->lock);
  if (!name)
    status = roster_add_all(roster, &registry->running);
  else if ((entry = roster_search(&registry->running, name)))
    status = roster_add_entry(roster, entry);
  pthread_mutex_unlock(&registry->lock);
  roster_sort(roster);
  return status;
}

int64_t registry_stop_time(struct registry *registry, const char *name) {
  int64_t time = 0;

  pthread_mutex_lock(&registry->lock);
  for (size_t i = 0; i < MIN(registry->nr_stopped, MAX_STOPPED_TARGETS); i++)
    if (strcmp(registry->stopped[i].name, name) == 0 &&
        !roster_search(&registry->running, name))
      time = MAX(time, registry->stopped[i].time);
  pthread_mutex_unlock(&registry->lock);
  return time;
}

int registry_require(struct registry *registry, const char *name,
                     struct error *error) {
  int64_t stopped = registry_stop_time(registry, name);
  struct guess guess = {.word = name};
  int status = 0;

  if (stopped)
    return fail(error, ESRCH, "the target \"%s\" has stopped, at %s", name,
                time_describe(stopped).text);
  pthread_mutex_lock(&registry->lock);
  if (strcmp(name, NAME_SELF) != 0 &&
      !roster_search(&registry->running, name)) {
    ARRAY_FOREACH (entry, &registry->running.entries)
      guess_consider(&guess, entry->name);
    status = fail(error, ENXIO, "there is no target \"%s\"%s", name,
                  guess_hint(&guess));
  }
  pthread_mutex_unlock(&registry->lock);
  return status;
}
