// SPDX-License-Identifier: MIT
#include "run/presence.h"

void presence_note(struct presence *presence, struct progress *progress,
                   bool has_processes, uint64_t identity) {
  if (!presence->has_looked)
    presence->ran_at_start = has_processes;
  presence->has_looked = true;
  if (!has_processes) {
    presence->empty_looks++;
    return;
  }
  if (presence->has_run && presence->ran_at_start && !presence->is_pattern &&
      (presence->empty_looks || identity != presence->identity))
    progress->source->restarts++;
  presence->has_run = true;
  presence->empty_looks = 0;
  presence->identity = identity;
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
