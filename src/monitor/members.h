// SPDX-License-Identifier: MIT
/* What targets.c and selection.c ask of each other. */
#ifndef CGPERF_MONITOR_MEMBERS_H
#define CGPERF_MONITOR_MEMBERS_H

#include "monitor/targets.h"

/* targets.c. A new member has no target yet; it is NULL without memory. */
struct member *member_add(struct targets *targets, struct cgroup *cgroup,
                          size_t block);
void member_remove(struct targets *targets, struct member *member);

/* Has the sources measure exactly these groups for it. */
void member_track(struct targets *targets, struct member *member,
                  uint64_t groups, bool newborn);

/* `late`: it waited for its name, so descendants may have joined before it. */
void member_join(struct targets *targets, struct member *member,
                 const char *name, bool newborn, bool late);

/* selection.c. Gives the cgroup the members that it lacks. */
void selection_try(struct targets *targets, struct cgroup *cgroup,
                   bool newborn);

/*
 * The first notes, during a read, which dormant cgroups ran. The second selects
 * those that have used enough CPU time; call it between intervals.
 */
void selection_note_activity(struct targets *targets);
void selection_try_dormant(struct targets *targets);

void selection_done(struct targets *targets);

#endif
