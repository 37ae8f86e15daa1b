// SPDX-License-Identifier: MIT
/*
 * Starts the HTTP helper, which is confined, with what it cannot get for
 * itself: the listening socket, the token, and the certificate and its key.
 */
#ifndef CGPERF_SERVICE_SERVER_H
#define CGPERF_SERVICE_SERVER_H

#include "base/child.h"
#include "service/settings.h"

#define HTTP_HELPER_NAME "cgperf-http"

/* The helper's descriptors. */
enum {
  FD_LISTENER = HELPER_FIRST_FD,
  /*
   * One message: the `struct profile_settings`, and then the time zone, the
   * certificate and the key as texts. The answer is a text with the failure,
   * or "".
   */
  FD_SETUP,
  /* Each order is a packet of one byte that carries the order's own socket. */
  FD_ORDERS,
};

struct server {
  const struct profile_settings *settings;
  int listener;
  char *cert, *key;
  struct child helper; /* none while it does not run */
  int orders;          /* our end of FD_ORDERS, or -1 */
};

/*
 * Begins to listen, and borrows the settings. Call server_close() even if
 * it fails.
 */
int server_open(struct server *server, const struct profile_settings *settings,
                struct error *error);
void server_close(struct server *server);

/* Starts the helper, in place of any before it, and waits until it serves. */
int server_start_helper(struct server *server, struct error *error);

/*
 * Ends the helper. The port stays open, and connections wait for the
 * next helper.
 */
void server_stop_helper(struct server *server);

#endif
