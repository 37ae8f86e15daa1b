// SPDX-License-Identifier: MIT
/* The URL of a server, in any of the ways in which people write it. */
#ifndef CGPERF_RUN_REMOTE_H
#define CGPERF_RUN_REMOTE_H

#include "run/run.h"

#define REMOTE_SIZE 4096

enum remote_kind { REMOTE_PPROF, REMOTE_PROMETHEUS };

struct remote {
  /*
   * What stands before a route, such as ".../debug/pprof". It may hold
   * a password.
   */
  char base[REMOTE_SIZE];
  char query[REMOTE_SIZE]; /* each parameter that is not ours, after a '&' */
  bool has_user;

  /* Without credentials. Of the query, they have only cgperf's `target`. */
  char shown[REMOTE_SIZE];
  char label[RUN_NAME_SIZE];
};

/* An error does not repeat the URL. */
int remote_parse(const char *text, enum remote_kind kind, struct remote *ret,
                 struct error *error);

/* Makes a label of any text. */
void label_from(const char *text, char ret[RUN_NAME_SIZE]);

#endif
