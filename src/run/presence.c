// SPDX-License-Identifier: MIT
#include "run/presence.h"

/* A supervisor can restart a service between two looks, in the same cgroup. */
static bool is_replaced(const struct sighting *before,
                        const struct sighting *now) {
  if (before->identity != now->identity)
    return true;
  if (!before->pids.count || !now->pids.count)
    return false;
  ARRAY_FOREACH (pid, &before->pids)
    if (bsearch(pid, now->pids.items, now->pids.count, sizeof(*pid),
                compare_tids))
      return false;
  return true;
}

void presence_note(struct presence *presence, struct progress *progress,
                   struct sighting sighting) {
  bool is_first = !presence->has_looked;

  presence->has_looked = true;
  presence->ran_at_start |= is_first && sighting.has_processes;
  if (!sighting.has_processes) {
    presence->empty_looks++;
    free(sighting.pids.items);
    return;
  }
  array_sort(&sighting.pids, compare_tids);

  bool is_new = !presence->has_run || presence->empty_looks ||
                is_replaced(&presence->last, &sighting);
  /* A cgroup that only has others under it is the parent of jobs, or a pod. */
  bool is_service = presence->ran_at_start || presence->last.pids.count;
  if (is_new && presence->has_lasted && is_service && !presence->is_pattern)
    progress->source->restarts++;
  presence->has_lasted = is_first || !is_new;
  presence->has_run = true;
  presence->empty_looks = 0;
  free(presence->last.pids.items);
  presence->last = sighting;
  progress->last_seen = collection_seconds(progress->collection);
}

/* What began during the run may be its work, which ends just before it does. */
void presence_finish(const struct presence *presence,
                     struct progress *progress) {
  if (presence->ran_at_start ? presence->empty_looks > 0
                             : presence->has_run && !presence->is_pattern &&
                                   presence->empty_looks > 1)
    progress_note_end(progress);
}
