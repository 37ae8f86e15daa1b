// SPDX-License-Identifier: MIT
/* Answers HTTP requests. */
#ifndef CGPERF_HTTP_ROUTES_H
#define CGPERF_HTTP_ROUTES_H

#include "service/messages.h"
#include "service/settings.h"

#include <microhttpd.h>
#include <stdatomic.h>

struct routes {
  const struct profile_settings *settings;
  int orders; /* the socket on which orders reach the service */
  atomic_size_t connections;
};

/* An MHD_AccessHandlerCallback whose `data` is a struct routes. It blocks. */
enum MHD_Result routes_handle(void *data, struct MHD_Connection *connection,
                              const char *path, const char *method,
                              const char *version, const char *body,
                              size_t *body_size, void **state);

#endif
