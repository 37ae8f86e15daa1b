// SPDX-License-Identifier: MIT
/*
 * resctrl is read first and the cgroups second. A thread born in between is
 * unknown, and left for the next census; one that died in between would look
 * like a stray, and so is checked.
 */
#include "rdt/internal.h"

#include "base/file.h"
#include "base/text.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_CLASS 0 /* it is visited first */

typedef ARRAY(size_t) cpu_list_t;

struct taker {
  struct rdt *rdt;
  struct census *census;
  tids_t tids;
  cpu_list_t watched;   /* the CPUs of others' monitoring groups */
  cpu_list_t allocated; /* of classes that a group of ours would override */
  bool lists_no_tasks;
};

static void *index_to_value(size_t index) {
  return (void *)(index + 1); // NOLINT(performance-no-int-to-ptr)
}

struct thread *census_find(const struct census *census, pid_t tid) {
  size_t value = (size_t)map_get(&census->by_tid, (uint64_t)tid);

  return value ? &census->threads.items[value - 1] : NULL;
}

static int add_thread(struct taker *taker, const struct thread *thread) {
  struct census *census = taker->census;

  int status = array_reserve(&census->threads, 1);
  if (status == 0)
    status = map_put(&census->by_tid, (uint64_t)thread->tid,
                     index_to_value(census->threads.count));
  return status < 0 ? status : array_push(&census->threads, *thread);
}

/* A thread's own group overrides its CPU's, which would lose its traffic. */
static int note_cpus(struct taker *taker, const char *path, bool is_class) {
  cpu_list_t *cpus = is_class ? &taker->allocated : &taker->watched;
  char file[PATH_MAX];
  bool listed[CPUS_MAX];

  text_format(file, sizeof(file), "%s/cpus_list", path);
  int status = file_read_cpus(taker->rdt->fs.root, file, listed);
  if (status < 0)
    return status == -ENOENT || status == -ENODEV ? 0 : status;
  if (!memchr(listed, true, sizeof(listed)) ||
      (is_class &&
       !resctrl_allocates_by_rmid(&taker->rdt->fs, taker->rdt->host)))
    return 0;

  for (size_t cpu = 0; cpu < CPUS_MAX; cpu++)
    if (listed[cpu] && array_push(cpus, cpu) < 0)
      return -ENOMEM;
  log_once(is_class ? &taker->rdt->said_owned : &taker->rdt->said_cpus,
           LOG_NOTICE,
           "the resctrl group %s %s, so threads that may run on "
           "them are not monitored, which lowers rdt-coverage",
           path, is_class ? "owns CPUs" : "monitors CPUs");
  return 0;
}

static bool may_run_on(const cpu_list_t *cpus, pid_t tid) {
  cpu_set_t allowed[CPUS_MAX / CPU_SETSIZE];

  if (!cpus->count || sched_getaffinity(tid, sizeof(allowed), allowed) < 0)
    return false;
  ARRAY_FOREACH (cpu, cpus)
    if (CPU_ISSET_S(*cpu, sizeof(allowed), allowed))
      return true;
  return false;
}

/* A class lists the threads of its monitoring groups too. */
static int visit_group(void *data, const char *path, const char *name,
                       uint64_t inode) {
  struct taker *taker = data;
  struct census *census = taker->census;
  struct thread thread = {.atom = SIZE_MAX};
  char tasks[PATH_MAX];

  text_format(tasks, sizeof(tasks), "%s/tasks", path);
  int status = tids_read(taker->rdt->fs.root, tasks, &taker->tids);
  if (status > 0 || status == -ENOENT || status == -ENODEV)
    status = 0; /* if it was just removed, the next census will miss it */
  if (status == 0 && !name)
    status = strings_add(&census->classes, path);
  if (status < 0)
    return status;

  thread.class = census->classes.count - 1;
  if (name) {
    thread.group = group_find_or_add(taker->rdt, path, name, inode);
    if (!thread.group)
      return -ENOMEM;
    thread.group->class = thread.class;
  } else if (thread.class == DEFAULT_CLASS) {
    taker->lists_no_tasks = taker->tids.count == 0;
  }
  if (name ? !thread.group->ours : thread.class != DEFAULT_CLASS)
    status = note_cpus(taker, path, !name);

  ARRAY_FOREACH (tid, &taker->tids) {
    struct thread *known = census_find(taker->census, *tid);

    thread.tid = *tid;
    if (known)
      *known = thread;
    else if (status == 0)
      status = add_thread(taker, &thread);
  }
  return status;
}

static int mark_cgroup(struct taker *taker, const struct cgroup *cgroup,
                       struct rdt_subject *subject) {
  struct signature *signature = map_get(&taker->census->by_cgroup, cgroup->id);

  if (!signature) {
    signature = calloc(1, sizeof(*signature));
    if (!signature || array_push(&taker->census->signatures, signature) < 0) {
      free(signature);
      return -ENOMEM;
    }
  }
  signature_add(signature, subject);
  return map_put(&taker->census->by_cgroup, cgroup->id, signature);
}

static int list_threads(struct taker *taker, const struct cgroup *cgroup,
                        const struct signature *signature) {
  const tids_t *tids;

  int status = thread_lists_get(taker->rdt, cgroup, &tids);
  if (status == -ENOMEM)
    return status;
  if (status < 0) {
    for (size_t i = 0; i < signature->count; i++)
      signature->subjects[i]->unlisted |=
          status != -ENOENT && status != -ENODEV;
    return 0;
  }

  ARRAY_FOREACH (tid, tids) {
    /* Many kernels list none where resctrl can monitor, but not allocate. */
    if (taker->lists_no_tasks && !census_find(taker->census, *tid) &&
        add_thread(taker, &(struct thread){.tid = *tid, .atom = SIZE_MAX}) < 0)
      return -ENOMEM;

    struct thread *thread = census_find(taker->census, *tid);
    if (thread) {
      thread->within = signature;
      thread->claimed = may_run_on(&taker->watched, *tid) ||
                        (thread->class == DEFAULT_CLASS &&
                         may_run_on(&taker->allocated, *tid));
    }
  }
  return 0;
}

/* Parents come first, so each cgroup adds its own subjects to its parent's. */
static int visit_cgroup(struct taker *taker, const struct cgroup *cgroup) {
  struct signature *own = map_get(&taker->census->by_cgroup, cgroup->id);
  struct signature *inherited =
      cgroup->parent ? map_get(&taker->census->by_cgroup, cgroup->parent->id)
                     : NULL;

  if (own && inherited) {
    struct signature both = *inherited;
    for (size_t i = 0; i < own->count; i++)
      signature_add(&both, own->subjects[i]);
    *own = both;
  } else if (inherited) {
    own = inherited;
    if (map_put(&taker->census->by_cgroup, cgroup->id, own) < 0)
      return -ENOMEM;
  }
  return own ? list_threads(taker, cgroup, own) : 0;
}

static int visit_cgroups(struct taker *taker) {
  const struct cgroup *root = taker->rdt->tree->root;
  struct rdt_subject *subject;
  int status = 0;

  TAILQ_FOREACH (subject, &taker->rdt->subjects, link)
    ARRAY_FOREACH (cgroup, &subject->cgroups)
      if (status == 0)
        status = mark_cgroup(taker, *cgroup, subject);
  for (const struct cgroup *at = root; at && status == 0;
       at = cgroup_next(at, root))
    status = visit_cgroup(taker, at);
  return status;
}

static void find_holders(struct rdt *rdt, struct census *census) {
  ARRAY_FOREACH (thread, &census->threads) {
    struct mon_group *group = thread->group;

    if (group && thread->within && group->threads++ == 0)
      group->holders = *thread->within;
    else if (group && thread->within)
      signature_intersect(&group->holders, thread->within);
  }
  ARRAY_FOREACH (thread, &census->threads) {
    struct mon_group *group = thread->group;
    struct task_state state;

    if (!group || thread->within || (!group->ours && !group->holders.count))
      continue;
    thread->stray =
        host_task(rdt->host, thread->tid, &state) == 0 && !state.exiting;
    if (thread->stray) {
      group->threads++;
      group->holders.count = 0;
    }
  }
}

static int form_atoms(struct census *census) {
  struct map atoms = {0};
  int status = 0;

  ARRAY_FOREACH (thread, &census->threads) {
    const struct mon_group *group = thread->group;
    if (!thread->within || thread->claimed ||
        (group && !group->ours && !group->orphan))
      continue;

    /* Exact: addresses have 56 bits at most, and there are few classes. */
    uint64_t key = (uintptr_t)thread->within ^ (uint64_t)thread->class << 56;
    size_t value = (size_t)map_get(&atoms, key);
    thread->atom = value ? value - 1 : census->atoms.count;
    if (value)
      continue;
    struct atom atom = {thread->within, thread->class, SIZE_MAX};
    if (map_put(&atoms, key, index_to_value(thread->atom)) < 0 ||
        array_push(&census->atoms, atom) < 0) {
      status = -ENOMEM;
      break;
    }
  }
  map_done(&atoms);
  return status;
}

static int take(struct rdt *rdt, struct census *ret) {
  struct taker taker = {.rdt = rdt, .census = ret};
  struct mon_group *group;

  *ret = (struct census){0};
  TAILQ_FOREACH (group, &rdt->groups, link) {
    group->seen = false;
    group->threads = 0;
    group->holders = group->owners; /* stands if it has no threads */
  }
  int status = resctrl_walk(&rdt->fs, visit_group, &taker);
  if (status == 0)
    status = visit_cgroups(&taker);
  thread_lists_sweep(&rdt->thread_lists);
  if (status == 0) {
    find_holders(rdt, ret);
    status = form_atoms(ret);
  }
  free(taker.tids.items);
  free(taker.watched.items);
  free(taker.allocated.items);
  return status;
}

static bool has_strays(const struct census *census) {
  ARRAY_FOREACH (thread, &census->threads)
    if (thread->stray)
      return true;
  return false;
}

/*
 * A thread that was born after its cgroup's list was kept looks like a stray.
 */
int census_take(struct rdt *rdt, struct census *ret) {
  int status = take(rdt, ret);
  if (status < 0 || !rdt->idle_is_unchanged || !has_strays(ret))
    return status;

  census_done(ret);
  rdt->idle_is_unchanged = false;
  return take(rdt, ret);
}

void census_done(struct census *census) {
  ARRAY_FOREACH (signature, &census->signatures)
    free(*signature);
  free(census->signatures.items);
  free(census->threads.items);
  free(census->atoms.items);
  free(census->cells.items);
  strings_done(&census->classes);
  map_done(&census->by_tid);
  map_done(&census->by_cgroup);
  *census = (struct census){0};
}
