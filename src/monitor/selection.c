// SPDX-License-Identifier: MIT
/*
 * Tries each new cgroup against the blocks. Some cannot be decided at once: a
 * container waits for its runtime to write down its name, and a pod's sandbox
 * is dormant until it shows that it does real work.
 */
#include "monitor/members.h"

#include "base/file.h"
#include "cgroup/cpu_time.h"

#include <sys/param.h>
#include <unistd.h>

/* How long a container with tasks waits for its runtime's state file. */
#define NAME_PATIENCE (5 * NS_PER_SECOND)
#define FIRST_RETRY (10 * NS_PER_MS)
#define LAST_RETRY (10 * NS_PER_SECOND)

/* Each costs a look at state files in every read. Further ones get their id. */
#define MAX_WAITING 1024

/* A cgroup whose name is not known yet. It is measured meanwhile. */
struct wait {
  LIST_ENTRY(wait) link;
  struct cgroup *cgroup;
  uint64_t since, next_try;
  uint64_t populated; /* when it was first seen with tasks, or 0 */
};

/* A cgroup that is being tried. */
struct candidate {
  struct cgroup *cgroup;
  char path[PATH_MAX];
  bool identified;
  bool is_empty_shell; /* see has_work_elsewhere() */
  struct identity identity;
};

static const struct block *block_at(const struct targets *targets,
                                    size_t index) {
  return targets->settings->blocks.items[index];
}

static struct wait *wait_of(const struct cgroup *cgroup) {
  const struct member *member = cgroup->user;

  while (member && !member->wait)
    member = member->next_of_cgroup;
  return member ? member->wait : NULL;
}

static bool has_used(const struct targets *targets, const struct cgroup *cgroup,
                     uint64_t ns) {
  struct cpu_time used;

  return cpu_time_read(targets->tree, cgroup, &used) < 0 || used.total >= ns;
}

static void make_dormant(struct targets *targets, const struct cgroup *cgroup,
                         uint64_t needed) {
  struct dormant dormant = {.id = cgroup->id, .needed = needed};

  if (array_push(&targets->dormant, dormant) < 0)
    targets->incomplete = true;
}

/*
 * gVisor gives each container a cgroup that stays empty, as the work is in the
 * sandbox's. As a target, it would show a busy container as idle.
 */
static bool has_work_elsewhere(const struct targets *targets,
                               const struct cgroup *container) {
  const struct cgroup *sibling;

  LIST_FOREACH (sibling, &container->parent->children, sibling)
    for (const struct member *m = sibling->user; m; m = m->next_of_cgroup)
      if (m->is_sandbox)
        return !has_used(targets, container, 1);
  return false;
}

static void drop_empty_shells(struct targets *targets,
                              const struct cgroup *sandbox) {
  struct cgroup *sibling;

  LIST_FOREACH (sibling, &sandbox->parent->children, sibling) {
    struct member *next;

    if (!sibling->user || wait_of(sibling) || has_used(targets, sibling, 1))
      continue;
    for (struct member *m = sibling->user; m; m = next) {
      next = m->next_of_cgroup;
      if (!m->for_its_pod &&
          block_at(targets, m->block)->kinds & KIND_CONTAINER)
        member_remove(targets, m);
    }
    make_dormant(targets, sibling, 1);
  }
}

static void identify(struct targets *targets, struct candidate *candidate) {
  const struct identity *identity = &candidate->identity;

  identity_of(&targets->runtimes, candidate->cgroup, candidate->path,
              &candidate->identity);
  candidate->identified = true;
  candidate->is_empty_shell =
      identity->kind == KIND_CONTAINER && *identity->metadata.pod &&
      !identity->outside_pod && has_work_elsewhere(targets, candidate->cgroup);
}

/* Call it once the candidate's members have their targets. */
static void finish(struct targets *targets, const struct candidate *candidate) {
  const struct identity *identity = &candidate->identity;

  if (!candidate->identified || identity->provisional)
    return;
  if (identity->idle_sandbox || candidate->is_empty_shell) {
    make_dormant(targets, candidate->cgroup,
                 identity->idle_sandbox ? SANDBOX_AT_WORK : 1);
  } else if (identity->metadata.sandbox && identity->kind &&
             !identity->outside_pod && candidate->cgroup->user) {
    ((struct member *)candidate->cgroup->user)->is_sandbox = true;
    drop_empty_shells(targets, candidate->cgroup);
  }
}

/* Whether the block selects the candidate, and if so under which name. */
static bool find_name(const struct block *block,
                      const struct candidate *candidate, bool for_its_pod,
                      char ret[NAME_SIZE]) {
  if (!block_needs_identity(block))
    return block_select(block, candidate->path, NULL, ret);
  if (!for_its_pod)
    return !(candidate->is_empty_shell && block->kinds) &&
           block_select(block, candidate->path, &candidate->identity, ret);

  struct identity pod = candidate->identity;
  identity_become_pod(&pod);
  return block_select(block, candidate->path, &pod, ret);
}

static bool may_wait(struct targets *targets, const struct cgroup *cgroup) {
  if (targets->nr_waits < MAX_WAITING || wait_of(cgroup))
    return true;
  log_once(&targets->said_crowded, LOG_WARNING,
           "%d cgroups wait for their names, so further ones are named by "
           "their ids; see who makes cgroups like \"%.100s\"",
           MAX_WAITING, cgroup->name);
  return false;
}

/* Returns false without memory. */
static bool begin_waiting(struct targets *targets, struct member *member) {
  member->wait = wait_of(member->cgroup);
  if (member->wait)
    return true;

  struct wait *wait = member->wait = calloc(1, sizeof(*wait));
  if (!wait)
    return false;
  wait->cgroup = member->cgroup;
  wait->since = clock_now();
  wait->next_try = wait->since + FIRST_RETRY;
  targets->next_retry = MIN(targets->next_retry, wait->next_try);
  LIST_INSERT_HEAD(&targets->waits, wait, link);
  targets->nr_waits++;
  return true;
}

static bool is_member(const struct cgroup *cgroup, size_t block,
                      bool for_its_pod) {
  for (const struct member *m = cgroup->user; m; m = m->next_of_cgroup)
    if (m->block == block && m->for_its_pod == for_its_pod)
      return true;
  return false;
}

static void try_block(struct targets *targets,
                      const struct candidate *candidate, size_t index,
                      bool for_its_pod, bool newborn) {
  const struct block *block = block_at(targets, index);
  const struct identity *identity = &candidate->identity;
  char name[NAME_SIZE];

  if (is_member(candidate->cgroup, index, for_its_pod))
    return;
  bool waits = block_needs_identity(block) && identity->provisional &&
               (for_its_pod || !block->kinds || block->kinds & identity->kind ||
                identity->metadata.unsure) &&
               may_wait(targets, candidate->cgroup);
  if (!waits && !find_name(block, candidate, for_its_pod, name))
    return;

  struct member *member = member_add(targets, candidate->cgroup, index);
  if (!member)
    return;
  member->for_its_pod = for_its_pod;
  if (!waits) {
    member_join(targets, member, name, newborn, false);
  } else if (!begin_waiting(targets, member)) {
    targets->incomplete = true;
    member_remove(targets, member);
  } else if (targets->nr_placed < targets->settings->max_targets) {
    member_track(targets, member, block->groups, newborn);
  }
}

void selection_try(struct targets *targets, struct cgroup *cgroup,
                   bool newborn) {
  struct candidate candidate;

  candidate.cgroup = cgroup;
  candidate.identified = false;
  /* One with too long a path still counts toward its ancestors. */
  if (cgroup_path(cgroup, candidate.path) < 0)
    return;
  for (size_t b = 0; b < targets->settings->blocks.count; b++) {
    const struct block *block = block_at(targets, b);

    if (!block_may_select(block, candidate.path))
      continue;
    if (block_needs_identity(block) && !candidate.identified)
      identify(targets, &candidate);
    try_block(targets, &candidate, b, false, newborn);
    if (block->kinds & KIND_POD && candidate.identity.outside_pod)
      try_block(targets, &candidate, b, true, newborn);
  }
  finish(targets, &candidate);
}

void selection_note_activity(struct targets *targets) {
  ARRAY_FOREACH (dormant, &targets->dormant) {
    const struct cgroup *cgroup = tree_find(targets->tree, dormant->id);

    dormant->may_have_run = targets->all_awake || (cgroup && cgroup->active);
  }
}

/* Trying one can add to the list, so it is walked from its end. */
void selection_try_dormant(struct targets *targets) {
  for (size_t i = targets->dormant.count; i-- > 0;) {
    struct dormant *dormant = &targets->dormant.items[i];
    struct cgroup *cgroup = tree_find(targets->tree, dormant->id);
    bool lives = cgroup && !cgroup->died;

    if (lives &&
        !(dormant->may_have_run && has_used(targets, cgroup, dormant->needed)))
      continue;
    *dormant = targets->dormant.items[--targets->dormant.count];
    if (lives)
      selection_try(targets, cgroup, false);
  }
}

/* A pod's cgroup can stand empty for minutes before there is a name for it. */
static bool has_tasks(const struct tree *tree, const struct cgroup *cgroup) {
  uint64_t populated = 1;

  int dir = tree_open(tree, cgroup);
  if (dir >= 0) {
    file_read_keyed(dir, "cgroup.events", "populated", &populated);
    close(dir);
  }
  return populated;
}

static bool has_waited_enough(struct targets *targets, struct wait *wait) {
  if (!wait->populated && has_tasks(targets->tree, wait->cgroup))
    wait->populated = clock_now();
  if (!wait->populated || clock_now() - wait->populated < NAME_PATIENCE)
    return false;
  log_once(&targets->said_nameless, LOG_NOTICE,
           "found no state file for the cgroup \"%.100s\", so it is named "
           "by its id; collectd-cgperf(5) lists where it looks",
           wait->cgroup->name);
  return true;
}

/* Returns false if the cgroup goes on waiting. */
static bool try_name(struct targets *targets, struct wait *wait,
                     bool last_try) {
  struct candidate candidate = {.cgroup = wait->cgroup};
  char name[NAME_SIZE];
  struct member *next;

  cgroup_path(candidate.cgroup, candidate.path);
  identify(targets, &candidate);
  if (candidate.identity.provisional && !last_try &&
      !has_waited_enough(targets, wait))
    return false;

  for (struct member *member = wait->cgroup->user; member; member = next) {
    next = member->next_of_cgroup;
    if (!member->wait)
      continue;
    member->wait = NULL;
    if (find_name(block_at(targets, member->block), &candidate,
                  member->for_its_pod, name))
      member_join(targets, member, name, false, true);
    else
      member_remove(targets, member);
  }
  LIST_REMOVE(wait, link);
  targets->nr_waits--;
  free(wait);
  finish(targets, &candidate);
  return true;
}

uint64_t targets_retry_names(struct targets *targets, enum retry which) {
  uint64_t now = clock_now();
  struct wait *next;

  if (LIST_EMPTY(&targets->waits))
    return 0;
  if (which == RETRY_DUE && now < targets->next_retry)
    return targets->next_retry;

  targets->next_retry = now + LAST_RETRY;
  for (struct wait *wait = LIST_FIRST(&targets->waits); wait; wait = next) {
    next = LIST_NEXT(wait, link);
    if (which != RETRY_DUE || wait->next_try <= now) {
      if (try_name(targets, wait, which == RETRY_LAST))
        continue;
      wait->next_try =
          now + MIN(FIRST_RETRY + (now - wait->since) / 4, LAST_RETRY);
    }
    targets->next_retry = MIN(targets->next_retry, wait->next_try);
  }
  return targets->next_retry;
}

size_t targets_nameless(const struct targets *targets, size_t group) {
  const struct wait *wait;
  size_t count = 0;

  LIST_FOREACH (wait, &targets->waits, link)
    for (const struct member *m = wait->cgroup->user; m; m = m->next_of_cgroup)
      count += wait->populated && !m->target && (m->groups & BIT(group));
  return count;
}

static void on_birth(void *data, struct cgroup *cgroup, bool newborn) {
  selection_try(data, cgroup, newborn);
}

static void on_death(void *data, struct cgroup *cgroup) {
  struct targets *targets = data;

  for (struct member *m = cgroup->user; m; m = m->next_of_cgroup)
    targets_wake(targets, m);
  if (wait_of(cgroup))
    try_name(targets, wait_of(cgroup), true);
}

static void on_free(void *data, struct cgroup *cgroup) {
  struct member *next;

  for (struct member *member = cgroup->user; member; member = next) {
    next = member->next_of_cgroup;
    member_remove(data, member);
  }
}

struct tree_observer targets_tree_observer(struct targets *targets) {
  return (struct tree_observer){
      .born = on_birth, .died = on_death, .freed = on_free, .data = targets};
}

void selection_done(struct targets *targets) {
  struct wait *next;

  for (struct wait *wait = LIST_FIRST(&targets->waits); wait; wait = next) {
    next = LIST_NEXT(wait, link);
    free(wait);
  }
  free(targets->dormant.items);
}
