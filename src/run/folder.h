// SPDX-License-Identifier: MIT
/* Makes and removes the folder of a run. */
#ifndef CGPERF_RUN_FOLDER_H
#define CGPERF_RUN_FOLDER_H

#include "run/run.h"

/* Makes a folder, and those above it. */
int run_make_folder(const char *path, struct error *error);

/*
 * Makes DIR/NAME for a run that has its sources. It replaces an earlier run
 * only if that is not collecting and has nothing in it, and otherwise gives
 * -EEXIST. It returns a descriptor, and the name stays taken for as long as
 * that is open.
 */
int run_create(struct run *run, const char *dir, const char *name,
               struct error *error);

/*
 * Removes a run, with its profiles, its reports and its log. Any other file
 * is kept.
 */
void run_discard(const struct run *run);

#endif
