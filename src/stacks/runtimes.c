// SPDX-License-Identifier: MIT
#include "stacks/runtimes.h"

#include "base/clock.h"
#include "stacks/files.h"
#include "stacks/walk.h"

#include <unistd.h>

#define MAX_RUNTIMES 4096
#define MAX_IDLE_TIME (10 * NS_PER_SECOND)

static struct runtime *add(struct language_runtimes *runtimes,
                           const struct user_state *user) {
  struct runtime *runtime = runtimes->by_program.count < MAX_RUNTIMES
                                ? malloc(sizeof(*runtime))
                                : NULL;

  if (!runtime || map_put(&runtimes->by_program, user->program, runtime) < 0) {
    free(runtime);
    return NULL;
  }
  *runtime = (struct runtime){
      .memory = {&runtimes->cache, user->program, -1},
      .hazard = {.kind = HAZARD_PROCESS, .key = (uint64_t)user->pid}};
  LIST_INSERT_HEAD(&runtimes->all, runtime, link);
  return runtime;
}

struct runtime *runtimes_get(struct language_runtimes *runtimes,
                             const struct user_state *user) {
  struct runtime *runtime = map_get(&runtimes->by_program, user->program);
  struct library *library = runtimes->library;
  struct hazard outer;

  if (!runtime && !(runtime = add(runtimes, user)))
    return NULL;
  /* A process that has made a helper hang keeps its memory to itself. */
  if (hazard_begin(runtime->hazard, &outer) && runtime->memory.fd < 0 &&
      runtime->used != library->now)
    runtime->memory.fd = files_ask(
        library->opener,
        &(struct file_question){.kind = FILE_MEMORY, .pid = user->pid}, NULL);
  hazard_end(outer);
  runtime->used = library->now;
  return runtime;
}

void runtimes_sweep(struct language_runtimes *runtimes) {
  for (struct runtime *runtime = LIST_FIRST(&runtimes->all), *next; runtime;
       runtime = next) {
    next = LIST_NEXT(runtime, link);
    if (runtimes->library->now - runtime->used <= MAX_IDLE_TIME)
      continue;
    map_remove(&runtimes->by_program, runtime->memory.owner);
    LIST_REMOVE(runtime, link);
    if (runtime->memory.fd >= 0)
      close(runtime->memory.fd);
    free(runtime->jvm);
    free(runtime);
  }
}

void walk_give_up_on(struct walk *walk, struct site *site) {
  site->owner = 0;
  if (walk->runtime->memory.fd < 0)
    walk->problem = NAMES_MEMORY_UNREADABLE;
}
