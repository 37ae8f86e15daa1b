// SPDX-License-Identifier: MIT
/* Answers HTTP requests. */
#ifndef CGPERF_ENDPOINT_ROUTES_H
#define CGPERF_ENDPOINT_ROUTES_H

#include "endpoint/recording.h"

#include <microhttpd.h>
#include <stdatomic.h>

struct routes {
  const struct recorder *recorder;
  char scratch[PATH_MAX]; /* where recordings are made */
  atomic_size_t connections, recordings;
};

/* An MHD_AccessHandlerCallback whose `data` is a struct routes. It blocks. */
enum MHD_Result routes_handle(void *data, struct MHD_Connection *connection,
                              const char *path, const char *method,
                              const char *version, const char *body,
                              size_t *body_size, void **state);

#endif
