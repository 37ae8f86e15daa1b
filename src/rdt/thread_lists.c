// SPDX-License-Identifier: MIT
/*
 * The threads of each cgroup, kept from one census to the next. A thread begins
 * or ends only by running, so the list of a cgroup that has not run still holds
 * unless a task has been moved.
 */
#include "rdt/internal.h"

struct thread_list {
  uint64_t cgroup;
  uint64_t census; /* the number of the last one for which it held */
  tids_t tids;
};

static struct thread_list *add_list(struct thread_lists *lists, uint64_t id) {
  struct thread_list *list = calloc(1, sizeof(*list));

  if (!list || array_reserve(&lists->all, 1) < 0 ||
      map_put(&lists->by_cgroup, id, list) < 0) {
    free(list);
    return NULL;
  }
  list->cgroup = id;
  lists->all.items[lists->all.count++] = list;
  return list;
}

const tids_t *thread_lists_kept(const struct thread_lists *lists,
                                const struct cgroup *cgroup) {
  const struct thread_list *list = map_get(&lists->by_cgroup, cgroup->id);

  return list ? &list->tids : NULL;
}

int thread_lists_get(struct rdt *rdt, const struct cgroup *cgroup,
                     const tids_t **ret) {
  struct thread_lists *lists = &rdt->thread_lists;
  struct thread_list *list = map_get(&lists->by_cgroup, cgroup->id);
  bool holds = list && rdt->idle_is_unchanged && !cgroup->active;

  if (!list && !(list = add_list(lists, cgroup->id)))
    return -ENOMEM;
  int status = holds ? 0 : cgroup_list_threads(rdt->tree, cgroup, &list->tids);
  if (status < 0)
    return status;
  list->census = lists->census + 1;
  *ret = &list->tids;
  return 0;
}

void thread_lists_sweep(struct thread_lists *lists) {
  size_t kept = 0;

  lists->census++;
  ARRAY_FOREACH (list, &lists->all) {
    if ((*list)->census == lists->census) {
      lists->all.items[kept++] = *list;
    } else {
      map_remove(&lists->by_cgroup, (*list)->cgroup);
      free((*list)->tids.items);
      free(*list);
    }
  }
  lists->all.count = kept;
}

void thread_lists_done(struct thread_lists *lists) {
  thread_lists_sweep(lists);
  free(lists->all.items);
  map_done(&lists->by_cgroup);
  *lists = (struct thread_lists){0};
}
