// SPDX-License-Identifier: MIT
/*
 * Writes a history, and keeps it within its size. Old windows are merged into
 * longer ones, and the oldest are deleted. Even if the process is killed, every
 * window that it has finished can be read, and none counts twice.
 */
#ifndef CGPERF_HISTORY_ARCHIVE_H
#define CGPERF_HISTORY_ARCHIVE_H

#include "history/layout.h"
#include "profile/profile.h"

/* New windows are this long at most, and end at multiples of it. */
#define HISTORY_WINDOW_MS (10 * SECOND_MS)

struct archive;

/* Makes the history if there is none. It fails if another process writes it. */
int archive_open(const char *directory, uint64_t max_bytes,
                 struct archive **ret, struct error *error);
void archive_close(struct archive *archive);

/* Stores one target's CPU profile of a window. */
int archive_add(struct archive *archive, const char *target, struct span span,
                const struct profile *profile, struct error *error);

/* Says that all targets of this window are stored, so that it is no gap. */
int archive_mark_recorded(struct archive *archive, struct span span,
                          struct error *error);

/* Deletes that window of every target instead, so that it is a gap for all. */
void archive_abandon(struct archive *archive, struct span span);

/*
 * Does one piece of merging and deleting. Returns 1 if there may be more to do,
 * 0 if not, or an error, after which the next call goes on with another target.
 */
int archive_tidy(struct archive *archive, int64_t now, struct error *error);

/* What its windows take up on the disk. */
uint64_t archive_bytes(const struct archive *archive);

#endif
