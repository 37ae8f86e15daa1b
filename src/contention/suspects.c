// SPDX-License-Identifier: MIT
/* Ranks the neighbours of a victim. */
#include "contention/internal.h"

#include "cgroup/paths.h"

#include <string.h>

static const strings_t *cgroups_of(const struct roster *roster,
                                   const struct watched_target *watched) {
  const struct roster_entry *entry = roster_search(roster, watched->name);

  return entry && entry->cgroups.count ? &entry->cgroups : NULL;
}

static bool covers_any(const strings_t *above, const strings_t *paths) {
  ARRAY_FOREACH (path, paths)
    if (cgroup_paths_cover(above, *path))
      return true;
  return false;
}

/* One that is gone may have been a descendant, so it is no neighbour. */
static bool are_neighbours(const strings_t *ours, const strings_t *theirs) {
  return ours && theirs && !covers_any(ours, theirs) &&
         !covers_any(theirs, ours);
}

static int need_roster(struct contention *contention) {
  if (contention->roster_at == contention->now)
    return 0;
  roster_done(&contention->roster);

  int status = contention->get_roster(contention->data, &contention->roster);
  if (status == 0)
    contention->roster_at = contention->now;
  return status;
}

static bool could_score(const struct suspect_candidate *candidate,
                        double min_score) {
  for (int m = 0; m < NR_MEASURES; m++)
    if (candidate->alignments[m].correlation >= min_score)
      return true;
  return false;
}

static int find_candidates(struct contention *contention,
                           const struct watched_target *victim) {
  size_t size = contention->settings.window;

  contention->candidates.count = 0;
  ARRAY_FOREACH (other, &contention->targets) {
    struct suspect_candidate candidate = {.watched = *other};

    if (*other == victim || contention->now - (*other)->seen >= size)
      continue;
    history_catch_up(&(*other)->history, contention->now, size);
    align(victim->window, (*other)->window, size, candidate.alignments);
    if (!could_score(&candidate, contention->settings.min_score))
      continue;

    int status = need_roster(contention);
    if (status == 0 &&
        (strcmp((*other)->name, NAME_OTHER) == 0 ||
         are_neighbours(cgroups_of(&contention->roster, victim),
                        cgroups_of(&contention->roster, *other))))
      status = array_push(&contention->candidates, candidate);
    if (status < 0)
      return status;
  }
  return 0;
}

int rank_suspects(struct contention *contention,
                  const struct watched_target *victim,
                  struct suspect_ranking *ret) {
  struct scale scale = {0};

  int status = find_candidates(contention, victim);
  if (status < 0)
    return status;
  ARRAY_FOREACH (candidate, &contention->candidates)
    scale_include(&scale, candidate->alignments);

  *ret = (struct suspect_ranking){0};
  ARRAY_FOREACH (candidate, &contention->candidates) {
    enum measure measure = BY_CPUS;
    float score = alignment_score(candidate->alignments, &scale, &measure);

    if (score < contention->settings.min_score)
      continue;
    if (candidate->watched->key == victim->suspect)
      ret->named_score = score;
    if (score > ret->score)
      *ret = (struct suspect_ranking){candidate->watched, score, measure,
                                      ret->named_score};
  }
  return 0;
}
