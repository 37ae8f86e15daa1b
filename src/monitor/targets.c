// SPDX-License-Identifier: MIT
#include "monitor/members.h"

#include "base/text.h"
#include "cgroup/shape.h"

#include <search.h>
#include <string.h>
#include <sys/param.h>

#define OTHER_GROUPS "os sched"

/*
 * A limit can change, and memory be reclaimed, while a cgroup sleeps. Without
 * SkipIdle its old values are sent again, so then their age is bounded too.
 */
#define REFRESHED_PER_READ 20
#define MOST_READS_UNREFRESHED 60

static int compare_names(const void *a, const void *b) {
  const struct target *x = a, *y = b;

  return strcmp(x->name, y->name);
}

static int compare_priority(const void *a, const void *b) {
  const struct target *const *x = a, *const *y = b;

  if ((*x)->first_block != (*y)->first_block)
    return ORDER((*x)->first_block, (*y)->first_block);
  if ((*x)->delegated != (*y)->delegated)
    return ORDER((*x)->delegated, (*y)->delegated);
  return compare_names(*x, *y);
}

static const struct block *block_of(const struct targets *targets,
                                    const struct member *member) {
  return targets->settings->blocks.items[member->block];
}

bool target_contains(const struct target *target, const struct cgroup *cgroup) {
  FOR_EACH_MEMBER_ABOVE (member, cgroup)
    if (member->target == target)
      return true;
  return false;
}

bool targets_measure(const struct cgroup *cgroup, uint64_t groups) {
  FOR_EACH_MEMBER_ABOVE (member, cgroup)
    if (member->target && (member->groups & groups))
      return true;
  return false;
}

/* Whether another member of its target already includes its counts. */
static bool is_covered(const struct member *member) {
  for (const struct member *m = member->next_of_cgroup; m;
       m = m->next_of_cgroup)
    if (m->target == member->target)
      return true;
  return target_contains(member->target, member->cgroup->parent);
}

static void wake_until(struct member *member, uint64_t read) {
  member->awake_until = MAX(member->awake_until, read);
  if (member->target)
    member->target->awake_until = MAX(member->target->awake_until, read);
}

void targets_wake(const struct targets *targets, struct member *member) {
  wake_until(member, targets->read + 1);
}

static void refresh_some(struct targets *targets) {
  size_t count = targets->all.count, woken = 0;
  size_t fewest =
      targets->settings->skip_idle ? 0 : howmany(count, MOST_READS_UNREFRESHED);

  for (size_t i = 0; i < count && (woken < REFRESHED_PER_READ || i < fewest);
       i++) {
    size_t next = targets->next_refresh++ % count;
    struct member *member;

    LIST_FOREACH (member, &targets->all.items[next]->members, link) {
      woken += member->groups && member->awake_until < targets->read;
      wake_until(member, targets->read);
    }
  }
}

void targets_list_awake(struct targets *targets) {
  refresh_some(targets);
  selection_note_activity(targets);
  targets->awake.count = 0;
  ARRAY_FOREACH (target, &targets->all)
    if (target_is_awake(targets, *target))
      targets->awake.items[targets->awake.count++] = *target;
}

void member_track(struct targets *targets, struct member *member,
                  uint64_t groups, bool newborn) {
  if (groups == member->groups)
    return;
  if (!targets->observer.track(targets->observer.data, member, groups, newborn))
    targets->incomplete = true;
  member->groups = groups;
  targets_wake(targets, member);
}

static void sync_member(struct targets *targets, struct member *member,
                        bool newborn) {
  const struct target *target = member->target;

  member_track(targets, member,
               target->placed && !is_covered(member) ? target->groups : 0,
               newborn);
}

/* Those that start come first, so that a shared meter is never interrupted. */
static void sync_target(struct targets *targets, struct target *target) {
  struct member *member;

  LIST_FOREACH (member, &target->members, link)
    if (!member->groups)
      sync_member(targets, member, false);
  LIST_FOREACH (member, &target->members, link)
    sync_member(targets, member, false);
}

static void merge_block(const struct targets *targets, struct target *target,
                        const struct member *member) {
  const struct block *block = block_of(targets, member);

  target->groups |= block->groups;
  target->first_block = MIN(target->first_block, member->block);
  for (size_t g = 0; g < targets->settings->nr_groups; g++)
    target->series[g] |= block->series[g];
}

static struct target *new_target(const struct targets *targets,
                                 const char *name) {
  size_t nr_groups = targets->settings->nr_groups;
  size_t head = sizeof(struct target) + nr_groups * sizeof(uint64_t) +
                targets->target_states;
  size_t size = strlen(name) + 1;

  struct target *target = calloc(1, head + size);
  if (!target)
    return NULL;
  target->name = memcpy((char *)target + head, name, size);
  target->states = target->series + nr_groups;
  target->name_size = (uint8_t)size;
  target->first_block = SIZE_MAX;
  return target;
}

struct target *targets_find(const struct targets *targets, const char *name) {
  struct target key = {.name = name};
  struct target **found = tfind(&key, &targets->by_name, compare_names);

  return found ? *found : NULL;
}

static struct target *target_named(struct targets *targets, const char *name) {
  struct target *target = targets_find(targets, name);
  if (target)
    return target;

  target = new_target(targets, name);
  targets->awake.count = 0; /* it must have room for all of them */
  if (!target || array_reserve(&targets->all, 1) < 0 ||
      array_reserve(&targets->awake, targets->all.count + 1) < 0 ||
      !tsearch(target, &targets->by_name, compare_names)) {
    free(target);
    return NULL;
  }
  targets->all.items[targets->all.count++] = target;
  return target;
}

int targets_add_other(struct targets *targets) {
  const struct settings *settings = targets->settings;

  struct target *other = targets->other = new_target(targets, NAME_OTHER);
  if (!other)
    return -ENOMEM;
  for (size_t g = 0; g < settings->nr_groups; g++) {
    if (text_has_word(OTHER_GROUPS, " ", settings->groups[g]->name))
      other->groups |= BIT(g);
    other->series[g] = settings_series_of(settings, g);
  }
  return 0;
}

static void free_target(struct targets *targets, struct target *target) {
  targets->observer.forget(targets->observer.data, target);
  targets->nr_placed -= target->placed;
  tdelete(target, &targets->by_name, compare_names);
  free(target);
}

struct member *member_add(struct targets *targets, struct cgroup *cgroup,
                          size_t block) {
  struct member *member = calloc(1, sizeof(*member) + targets->member_states);

  if (!member) {
    targets->incomplete = true;
    return NULL;
  }
  member->cgroup = cgroup;
  member->block = block;
  member->next_of_cgroup = cgroup->user;
  cgroup->user = member;
  return member;
}

void member_remove(struct targets *targets, struct member *member) {
  struct member *first = member->cgroup->user, **at = &first;

  while (*at != member)
    at = &(*at)->next_of_cgroup;
  *at = member->next_of_cgroup;
  member->cgroup->user = first;

  member_track(targets, member, 0, false);
  if (member->target) {
    LIST_REMOVE(member, link);
    member->target->changed = targets->lost_members = true;
    targets->version++;
  }
  free(member);
}

/* They are now covered by the member, and so need no measuring of their own. */
static void sync_below(struct targets *targets, const struct member *member) {
  const struct cgroup *top = member->cgroup;

  for (const struct cgroup *at = top; at; at = cgroup_next(at, top))
    for (struct member *m = at->user; m; m = m->next_of_cgroup)
      if (m->target == member->target)
        sync_member(targets, m, false);
}

void member_join(struct targets *targets, struct member *member,
                 const char *name, bool newborn, bool late) {
  struct target *target = target_named(targets, name);
  if (!target) {
    targets->incomplete = true;
    member_remove(targets, member);
    return;
  }

  uint64_t groups_before = target->groups;
  member->target = target;
  LIST_INSERT_HEAD(&target->members, member, link);
  merge_block(targets, target, member);
  targets_wake(targets, member);
  targets->block_used[member->block] = true;
  targets->version++;

  /* If no other target waits for a place, a new one gets its own at once. */
  bool admitted = (newborn || late) && !target->placed &&
                  targets->nr_placed + 1 == targets->all.count &&
                  targets->nr_placed < targets->settings->max_targets;
  target->placed |= admitted;
  targets->nr_placed += admitted;

  sync_member(targets, member, newborn);
  if (admitted || target->groups != groups_before)
    sync_target(targets, target);
  else if (late)
    sync_below(targets, member);
}

static void merge_blocks_again(struct targets *targets, struct target *target) {
  uint64_t groups_before = target->groups;
  const struct member *member;

  target->groups = 0;
  target->first_block = SIZE_MAX;
  memset(target->series, 0, targets->settings->nr_groups * sizeof(uint64_t));
  LIST_FOREACH (member, &target->members, link)
    merge_block(targets, target, member);
  if (target->groups != groups_before)
    sync_target(targets, target);
  target->changed = false;
}

static void drop_empty(struct targets *targets) {
  size_t kept = 0;

  ARRAY_FOREACH (target, &targets->all) {
    if (LIST_EMPTY(&(*target)->members)) {
      free_target(targets, *target);
      continue;
    }
    if ((*target)->changed)
      merge_blocks_again(targets, *target);
    targets->all.items[kept++] = *target;
  }
  targets->all.count = kept;
  targets->lost_members = false;
}

/*
 * Parents come first, so a late one must take its children's place afterwards.
 */
static void complete(struct targets *targets) {
  struct cgroup *root = targets->tree->root;

  targets->incomplete = false;
  for (struct cgroup *at = root; at; at = cgroup_next(at, root)) {
    selection_try(targets, at, false);
    for (struct member *m = at->user; m; m = m->next_of_cgroup)
      if (!targets->observer.track(targets->observer.data, m, m->groups, false))
        targets->incomplete = true;
  }
  ARRAY_FOREACH (target, &targets->all)
    sync_target(targets, *target);
}

/* Whether a user or a container made all its cgroups, and could make more. */
static bool is_delegated(const struct target *target) {
  const struct member *member;

  LIST_FOREACH (member, &target->members, link) {
    struct shape shape;

    shape_of(member->cgroup, &shape);
    if (!shape.delegated)
      return false;
  }
  return true;
}

size_t targets_due(const struct targets *targets) {
  return MIN(targets->settings->max_targets, targets->all.count) -
         targets->nr_placed;
}

void targets_settle(struct targets *targets) {
  size_t limit = targets->settings->max_targets;

  selection_try_dormant(targets);
  if (targets->incomplete)
    complete(targets);
  if (targets->lost_members)
    drop_empty(targets);
  if (targets_due(targets) > 0) {
    ARRAY_FOREACH (target, &targets->all)
      (*target)->delegated = !(*target)->placed && is_delegated(*target);
    array_sort(&targets->all, compare_priority);
    ARRAY_FOREACH (target, &targets->all) {
      if (!(*target)->placed && targets->nr_placed < limit) {
        (*target)->placed = true;
        targets->version++;
        targets->nr_placed++;
        sync_target(targets, *target);
      }
    }
  }
  if (targets->nr_placed < targets->all.count)
    log_once(&targets->said_full, LOG_WARNING,
             "%zu targets are left out, as MaxTargets is %zu; raise it, or "
             "select fewer; plugin-targets_dropped counts them",
             targets->all.count - targets->nr_placed, limit);
}

void targets_mention_unused(const struct targets *targets) {
  for (size_t b = 0; b < targets->settings->blocks.count; b++) {
    const selectors_t *match = &targets->settings->blocks.items[b]->match;

    if (!targets->block_used[b])
      log_message(LOG_NOTICE,
                  "<Cgroups> block %zu (%s%s) selects nothing so far in %s",
                  b + 1, match->count ? "Match " : "by Kind",
                  match->count ? selector_text(match->items) : "",
                  targets->tree->mount_path);
  }
}

int targets_init(struct targets *targets, const struct settings *settings,
                 const struct host *host, struct targets_observer observer) {
  *targets = (struct targets){.read = 1,
                              .settings = settings,
                              .runtimes.host = host,
                              .observer = observer};
  targets->block_used = calloc(settings->blocks.count, sizeof(bool));
  return targets->block_used ? 0 : -ENOMEM;
}

void targets_done(struct targets *targets) {
  selection_done(targets);
  ARRAY_FOREACH (target, &targets->all)
    free_target(targets, *target);
  free(targets->all.items);
  free(targets->awake.items);
  free(targets->other);
  free(targets->block_used);
  runtimes_forget(&targets->runtimes);
  *targets = (struct targets){0};
}
