// SPDX-License-Identifier: MIT
/*
 * OOM kills. A kill often ends a service or a container, and its cgroup is then
 * removed with its counter. But the kill stays in the counters of its ancestors
 * and of the host. So we look as soon as a cgroup is removed, and a kill that
 * no living cgroup accounts for belongs to the removed one.
 *
 * Kills are rare, so a look usually reads nothing but the host's count.
 */
#include "monitor/memory_source.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/mount.h"
#include "base/text.h"

#define MAX_VMSTAT_BYTES ((size_t)1 << 20)

static struct cgroup_memory *state_of(const struct memory_source *memory,
                                      const struct cgroup *cgroup) {
  return source_cgroup_state(&memory->source, cgroup);
}

/* NULL if no kills are sent for the member. */
static struct target_kills *kills_of(const struct memory_source *memory,
                                     const struct member *member) {
  const struct targets *targets = memory->source.context->targets;

  if (!member->target || !(member->groups & memory->source.groups))
    return NULL;

  struct target_kills *kills =
      source_target_state(&memory->source, member->target);
  if (kills->read != targets->read)
    *kills = (struct target_kills){.read = targets->read};
  member->target->has_activity = true;
  return kills;
}

static void credit(const struct memory_source *memory,
                   const struct cgroup *cgroup, uint64_t count) {
  FOR_EACH_MEMBER_ABOVE (member, count ? cgroup : NULL) {
    struct target_kills *kills = kills_of(memory, member);

    if (kills)
      kills->count += count;
  }
}

/* Whether the kills that `above` cannot account for may have been in it. */
static bool is_candidate(const struct memory_source *memory,
                         const struct cgroup *removed,
                         const struct cgroup *above) {
  const struct cgroup *up = removed->parent;

  while (up && state_of(memory, up)->death_seen)
    up = up->parent;
  return state_of(memory, removed)->lost_a_child_in != memory->nr_looks &&
         (up == above || !memory->kills_add_up);
}

/*
 * A tree of cgroup v1 lacks the services. One of those may have been removed
 * too, and had the kills.
 */
static bool holds_every_candidate(const struct memory_source *memory,
                                  const struct target *target,
                                  const struct cgroup *above) {
  ARRAY_FOREACH (removed, &memory->removed)
    if (is_candidate(memory, *removed, above) &&
        !target_contains(target, *removed))
      return false;
  return memory->kills_add_up || memory->source.context->tree->version == 2;
}

/*
 * These kills were under `above`, in no living cgroup. If several cgroups went
 * at once, only a target that had them all is sure to have had the kills.
 */
static void credit_removed(struct memory_source *memory,
                           const struct cgroup *above, uint64_t count) {
  bool first = true;

  memory->nr_credits++;
  for (size_t i = 0; count && i < memory->removed.count; i++) {
    const struct cgroup *removed = memory->removed.items[i];

    if (!is_candidate(memory, removed, above))
      continue;
    FOR_EACH_MEMBER_ABOVE (member, removed) {
      struct target_kills *kills = kills_of(memory, member);

      if (!kills || kills->sure_of == memory->nr_credits)
        continue;
      if (first && holds_every_candidate(memory, member->target, above)) {
        kills->count += count;
        kills->sure_of = memory->nr_credits;
      } else {
        kills->unsure = true;
        log_once(&memory->said_unsure, LOG_NOTICE,
                 "an OOM kill was in one of several removed cgroups, so "
                 "memory-oom_kills is left out of that interval for \"%s\"; "
                 "the kernel's log names the victim",
                 member->target->name);
      }
    }
    first = false;
  }
  credit(memory, above, first ? count : 0);
}

/* A controller that is turned off and on counts from 0 again. */
static uint64_t growth(uint64_t now, uint64_t before) {
  return now >= before ? now - before : now;
}

/* What is left of `kills` after those that were found, now or earlier. */
static uint64_t unaccounted(struct cgroup_memory *state, uint64_t kills,
                            uint64_t found) {
  found += state->counted_early;
  state->counted_early = found > kills ? found - kills : 0;
  return kills > found ? kills - found : 0;
}

static void note_removed(struct memory_source *memory,
                         const struct cgroup *cgroup) {
  if (state_of(memory, cgroup)->death_seen)
    return;
  state_of(memory, cgroup)->death_seen = true;
  if (cgroup->parent)
    state_of(memory, cgroup->parent)->lost_a_child_in = memory->nr_looks;
  memory->failed |= array_push(&memory->removed, cgroup) < 0;
}

/* Credits the new kills in and under the cgroup, and returns their number. */
static uint64_t visit(struct memory_source *memory,
                      const struct cgroup *cgroup) {
  struct cgroup_memory *state = state_of(memory, cgroup);
  const struct cgroup *child;
  struct oom_counts now;
  uint64_t found = 0;

  int status = memory_read_kills(&memory->hierarchies, cgroup, &now);
  if (status < 0) {
    now = state->seen;
    memory->failed |= !usage_is_absent(status);
  }
  /* The tree may not have heard yet of a cgroup that has just been removed. */
  if (status < 0 && tree_has_lost(memory->hierarchies.tree, cgroup)) {
    for (child = cgroup; child; child = cgroup_next(child, cgroup))
      note_removed(memory, child);
    return 0;
  }

  uint64_t all = growth(now.all, state->seen.all);
  uint64_t own = memory->kills_add_up ? growth(now.own, state->seen.own) : all;
  bool adds_up = memory->kills_add_up && status == 0;
  state->seen = now;
  if (adds_up && (memory->has_baseline ? all : now.all) == 0)
    return 0;

  LIST_FOREACH (child, &cgroup->children, sibling)
    found += visit(memory, child);
  uint64_t rest = adds_up ? unaccounted(state, all, found + own) : 0;
  credit(memory, cgroup, own);
  credit_removed(memory, cgroup, rest);
  return found + own + rest;
}

static void list_removed(struct memory_source *memory) {
  const struct cgroup *at;

  memory->removed.count = 0;
  TAILQ_FOREACH_REVERSE (at, &memory->hierarchies.tree->dead, dead, dead_link) {
    if (at->died < memory->looked_at)
      break;
    note_removed(memory, at);
  }
  memory->looked_at = clock_now();
}

static int read_kills_of_host(const struct host *host, uint64_t *ret) {
  char *text;

  int status = file_read(host->root, "proc/vmstat", MAX_VMSTAT_BYTES, &text);
  if (status < 0)
    return status;
  status = text_keyed(text, "oom_kill", ret);
  free(text);
  return status;
}

/*
 * The new kills in all living memory cgroups, also those that our tree lacks.
 */
static uint64_t count_in_own_tree(struct memory_source *memory) {
  struct cgroup *root = NULL;
  uint64_t found = 0;

  memory->failed |= tree_scan_under(memory->own_tree, "/", &root) < 0;
  for (struct cgroup *at = root; at; at = cgroup_next(at, root)) {
    struct oom_counts now;

    int status = memory_read_kills(&memory->hierarchies, at, &now);
    memory->failed |= status < 0 && !usage_is_absent(status);
    if (status < 0)
      continue;
    found += growth(now.all, *at->states);
    *at->states = now.all;
  }
  return found;
}

static void search(struct memory_source *memory) {
  const struct source_context *context = memory->source.context;
  const struct cgroup *root = context->tree->root;
  uint64_t before = memory->of_host;

  int status = read_kills_of_host(context->host, &memory->of_host);
  memory->failed |= status < 0 && !usage_is_absent(status);
  if (status == 0 && memory->of_host == before && memory->has_baseline)
    return;

  uint64_t found = visit(memory, root);
  if (memory->own_tree)
    found = count_in_own_tree(memory);
  if (status == 0 && cgroup_is_root(root))
    credit_removed(memory, root,
                   unaccounted(state_of(memory, root),
                               growth(memory->of_host, before), found));
}

void oom_kills_look(struct memory_source *memory, bool ends_interval) {
  const struct source_context *context = memory->source.context;

  if (!memory->counts_kills || !context->tree->root)
    return;
  memory->nr_looks++;
  memory->failed = context->tree->stale;
  list_removed(memory);
  if (!ends_interval && !memory->removed.count && !memory->failed)
    return;
  search(memory);

  /* Without a baseline, what was found may have happened at any time. */
  if (memory->failed || !memory->has_baseline)
    memory->unknown_in = context->targets->read;
  memory->has_baseline = !memory->failed;
}

double oom_kills_in(const struct memory_source *memory,
                    const struct target *target) {
  const struct target_kills *kills =
      source_target_state(&memory->source, target);
  uint64_t read = memory->source.context->targets->read;

  if (memory->unknown_in == read || (kills->read == read && kills->unsure))
    return NAN;
  return kills->read == read ? (double)kills->count : 0;
}

int oom_kills_start(struct memory_source *memory, struct error *error) {
  int mount = memory->hierarchies.of[FACET_MEMORY].mount, status = 0;
  char path[PATH_MAX];

  memory->counts_kills =
      source_series_sent(&memory->source) & BIT(MEMORY_OOM_KILLS);
  if (memory->hierarchies.of[FACET_MEMORY].version == 2) {
    status = mount_find(memory->source.context->host, "cgroup2",
                        "memory_localevents", "cgroup.procs", path);
    memory->kills_add_up = status == -ENOENT;
    status = memory->kills_add_up ? 0 : status;
  } else if (memory->counts_kills && mount >= 0) {
    status = tree_new_at(mount, &memory->own_tree);
    if (status == 0)
      memory->own_tree->state_size = sizeof(uint64_t);
  }
  return status < 0 ? fail_errno(error, status) : 0;
}

void oom_kills_stop(struct memory_source *memory) {
  tree_free(memory->own_tree);
  free(memory->removed.items);
}
