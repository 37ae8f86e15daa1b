// SPDX-License-Identifier: MIT
/* The HTTP server. It has a thread, and one more for each connection. */
#ifndef CGPERF_ENDPOINT_SERVER_H
#define CGPERF_ENDPOINT_SERVER_H

#include "endpoint/recording.h"

struct server;

/* Borrows the recorder. */
int server_new(const struct recorder *recorder, struct server **ret,
               struct error *error);

/* Waits for the recordings, so make the recorder's `stop` readable first. */
void server_free(struct server *server);

#endif
