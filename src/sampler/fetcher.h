// SPDX-License-Identifier: MIT
/* Downloads debug files from the debuginfod servers that the user has named. */
#ifndef CGPERF_SAMPLER_FETCHER_H
#define CGPERF_SAMPLER_FETCHER_H

#include "stacks/hazards.h"

#define FETCHER_NAME "cgperf-fetcher"

/*
 * Fills in the settings: the servers from `urls` or else from DEBUGINFOD_URLS,
 * the folder for downloads, and the proxies.
 */
void fetcher_configure(const char *urls, struct debuginfod_settings *ret);

/*
 * Waits for a process without privileges to fetch the file. Returns a kept
 * descriptor or a negative errno. After one download that takes too long, it
 * gives only files that it already has, for some minutes.
 */
int fetch_debug_file(const struct debuginfod_settings *settings,
                     const char *build_id);

_Noreturn void fetcher_main(void);

#endif
