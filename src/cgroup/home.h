// SPDX-License-Identifier: MIT
/*
 * Reads small files in a user's home, where rootless runtimes keep their state.
 * The user controls all that is there, and must not be able to block us or to
 * make us read another's files.
 */
#ifndef CGPERF_CGROUP_HOME_H
#define CGPERF_CGROUP_HOME_H

#include "base/host.h"
#include "base/json.h"

/* A zeroed one is closed. */
struct home {
  bool looked_for;
  uid_t uid;
  int dir;           /* negative if it cannot be used */
  size_t bytes_left; /* that may still be read, which bounds the time spent */
};

/*
 * Finds the home in /etc/passwd. It refuses one that is not on a local
 * filesystem, as a file server can hang.
 */
int home_open(struct home *home, const struct host *host, uid_t uid);
void home_close(struct home *home);

/* Parses a JSON file there. It follows no link, and enters no other mount. */
int home_load(struct home *home, const char *path, yajl_val *ret);

#endif
