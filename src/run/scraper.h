// SPDX-License-Identifier: MIT
/* A thread that collects from one pprof endpoint. */
#ifndef CGPERF_RUN_SCRAPER_H
#define CGPERF_RUN_SCRAPER_H

#include "run/progress.h"
#include "run/remote.h"

struct scraper {
  struct progress progress;
  struct remote remote;
  int stop;
  pthread_t thread;
  bool started;
};

/*
 * It ends when it gives up, or once `stop` is readable. It then drops the
 * CPU window that is under way, unless that is its first, and takes a
 * last snapshot.
 */
int scraper_start(struct scraper *scraper, int stop);
void scraper_join(struct scraper *scraper);

#endif
