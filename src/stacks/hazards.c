// SPDX-License-Identifier: MIT
#include "stacks/hazards.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct helper_activity unwatched;
static volatile struct helper_activity *activity = &unwatched;

/* It is a copy, since the confined helper can write to the page. */
static struct hazard barred[MAX_BARRED];

const struct helper_page *hazards_attach(int fd, enum helper_id helper) {
  struct helper_page *page =
      mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

  close(fd);
  if (page == MAP_FAILED)
    return NULL;
  activity = &page->activities[helper];
  memcpy(barred, page->barred, sizeof(barred));
  return page;
}

static bool is_barred(struct hazard hazard) {
  for (const struct hazard *at = barred; at < barred + MAX_BARRED && at->kind;
       at++)
    if (at->device == hazard.device &&
        (at->kind == HAZARD_FILESYSTEM ||
         (at->kind == hazard.kind && at->key == hazard.key)))
      return true;
  return false;
}

void hazard_end(struct hazard outer) {
  activity->hazard = outer;
  activity->steps++;
}

bool hazard_begin(struct hazard hazard, struct hazard *ret_outer) {
  *ret_outer = activity->hazard;
  hazard_end(hazard);
  return !is_barred(hazard);
}
