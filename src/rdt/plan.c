// SPDX-License-Identifier: MIT
/*
 * Spends the budget of RMIDs. Subjects get theirs one by one, in order of
 * priority. Serving a subject splits each cell that it holds only in part, and
 * each split costs an RMID. So a parent alone is one group, and a child that
 * has all of its parent's threads is free.
 */
#include "rdt/internal.h"

#include <stdlib.h>

enum rank {
  KEEPS,  /* has RMIDs, and is not known to be idle: it keeps them */
  CLAIMS, /* is busy, and has no RMIDs */
  YIELDS, /* has RMIDs, but is idle */
  WAITS,
};

struct plan_entry {
  struct rdt_subject *subject;
  size_t order; /* of creation, so that the plan is stable */
  enum rank rank;
  struct signature parents;
  ARRAY(size_t) atoms;
};

/*
 * Atoms that are still planned together. The first parts are the classes, which
 * have no cell.
 */
struct part {
  size_t size, hits;
  size_t cell;       /* SIZE_MAX if it gets no RMID */
  size_t hits_go_to; /* the part that the hit atoms go to */
};

struct planner {
  struct census *census;
  ARRAY(struct plan_entry) entries;
  struct part *parts;
  size_t nr_parts;
  size_t *part_of; /* by atom */
};

static enum rank rank_of(const struct rdt_subject *subject, bool claims) {
  if (subject->had_rmids)
    return activity_is_idle(subject) ? YIELDS : KEEPS;
  return claims && subject->busy ? CLAIMS : WAITS;
}

static int compare_merit(const void *a, const void *b) {
  const struct plan_entry *x = a, *y = b;

  if (x->rank != y->rank)
    return ORDER(x->rank, y->rank);
  if (x->parents.count != y->parents.count)
    return ORDER(x->parents.count, y->parents.count);
  return ORDER(x->order, y->order);
}

/* A subject's parents are those that have all of its atoms. */
static int enter_atom(struct planner *planner, size_t index) {
  const struct atom *atom = &planner->census->atoms.items[index];

  planner->part_of[index] = atom->class;
  planner->parts[atom->class].size++;
  for (size_t i = 0; i < atom->within->count; i++) {
    struct plan_entry *entry = atom->within->subjects[i]->entry;

    if (entry->atoms.count == 0)
      entry->parents = *atom->within;
    else
      signature_intersect(&entry->parents, atom->within);
    if (array_push(&entry->atoms, index) < 0)
      return -ENOMEM;
  }
  return 0;
}

/*
 * Of two with the same atoms, the older is the parent. A parent ranks no worse.
 */
static void settle_parents(struct plan_entry *entry) {
  for (size_t i = entry->parents.count; i-- > 0;) {
    struct plan_entry *parent = entry->parents.subjects[i]->entry;

    if (parent->atoms.count == entry->atoms.count &&
        parent->order >= entry->order)
      signature_remove(&entry->parents, parent->subject);
    else if (parent->rank > entry->rank)
      parent->rank = entry->rank;
  }
}

static int prepare(struct planner *planner, struct rdt *rdt, bool claims) {
  const struct census *census = planner->census;
  struct rdt_subject *subject;

  TAILQ_FOREACH (subject, &rdt->subjects, link) {
    struct plan_entry entry = {.subject = subject,
                               .order = planner->entries.count,
                               .rank = rank_of(subject, claims)};
    if (array_push(&planner->entries, entry) < 0)
      return -ENOMEM;
  }
  ARRAY_FOREACH (entry, &planner->entries)
    entry->subject->entry = entry;

  /* Each cell makes one part, and no cell is without an atom. */
  planner->parts = calloc(census->classes.count + census->atoms.count + 1,
                          sizeof(struct part));
  planner->part_of = calloc(census->atoms.count + 1, sizeof(size_t));
  if (!planner->parts || !planner->part_of)
    return -ENOMEM;
  while (planner->nr_parts < census->classes.count)
    planner->parts[planner->nr_parts++].cell = SIZE_MAX;
  for (size_t i = 0; i < census->atoms.count; i++)
    if (enter_atom(planner, i) < 0)
      return -ENOMEM;

  ARRAY_FOREACH (entry, &planner->entries)
    settle_parents(entry);
  array_sort(&planner->entries, compare_merit);
  return 0;
}

static struct part *part_of(const struct planner *planner, size_t atom) {
  return &planner->parts[planner->part_of[atom]];
}

static bool must_split(const struct part *part) {
  return part->cell == SIZE_MAX || part->hits < part->size;
}

static size_t cost_of(struct planner *planner, const struct plan_entry *entry) {
  size_t cost = 0;

  ARRAY_FOREACH (atom, &entry->atoms) {
    part_of(planner, *atom)->hits = 0;
    part_of(planner, *atom)->hits_go_to = SIZE_MAX;
  }
  ARRAY_FOREACH (atom, &entry->atoms)
    part_of(planner, *atom)->hits++;
  ARRAY_FOREACH (atom, &entry->atoms) {
    struct part *part = part_of(planner, *atom);

    if (part->hits_go_to == SIZE_MAX)
      part->hits_go_to = must_split(part) ? planner->nr_parts + cost++
                                          : planner->part_of[*atom];
  }
  return cost;
}

/* Follows cost_of(), which has numbered the new parts in this same order. */
static int give_rmids(struct planner *planner, const struct plan_entry *entry) {
  struct census *census = planner->census;

  ARRAY_FOREACH (index, &entry->atoms) {
    struct atom *atom = &census->atoms.items[*index];
    struct part old = *part_of(planner, *index);

    if (old.hits_go_to == planner->nr_parts) {
      struct cell cell = {.class = atom->class};

      if (old.cell != SIZE_MAX)
        cell.subjects = census->cells.items[old.cell].subjects;
      planner->parts[planner->nr_parts++].cell = census->cells.count;
      if (array_push(&census->cells, cell) < 0)
        return -ENOMEM;
    }
    part_of(planner, *index)->size--;
    planner->part_of[*index] = old.hits_go_to;
    part_of(planner, *index)->size++;
    atom->cell = part_of(planner, *index)->cell;
    signature_add(&census->cells.items[atom->cell].subjects, entry->subject);
  }
  return 0;
}

static bool parents_get_rmids(const struct plan_entry *entry) {
  for (size_t i = 0; i < entry->parents.count; i++)
    if (!entry->parents.subjects[i]->gets_rmids)
      return false;
  return true;
}

static int spend(struct planner *planner, size_t budget) {
  int without_rmids = 0;

  ARRAY_FOREACH (entry, &planner->entries)
    entry->subject->gets_rmids = false;
  ARRAY_FOREACH (entry, &planner->entries) {
    if (entry->atoms.count == 0)
      continue;
    if (!parents_get_rmids(entry) ||
        planner->census->cells.count + cost_of(planner, entry) > budget) {
      without_rmids++;
      continue;
    }
    if (give_rmids(planner, entry) < 0)
      return -ENOMEM;
    entry->subject->gets_rmids = true;
  }
  return without_rmids;
}

int plan_cells(struct rdt *rdt, struct census *census, size_t budget,
               bool claims) {
  struct planner planner = {.census = census};

  census->cells.count = 0;
  ARRAY_FOREACH (atom, &census->atoms)
    atom->cell = SIZE_MAX;
  int status = prepare(&planner, rdt, claims);
  if (status == 0)
    status = spend(&planner, budget);

  ARRAY_FOREACH (entry, &planner.entries)
    free(entry->atoms.items);
  free(planner.entries.items);
  free(planner.parts);
  free(planner.part_of);
  return status;
}
