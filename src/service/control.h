// SPDX-License-Identifier: MIT
/*
 * The socket in /run/cgperf through which the command finds the running
 * service. Only the service's own user may connect.
 */
#ifndef CGPERF_SERVICE_CONTROL_H
#define CGPERF_SERVICE_CONTROL_H

#include "base/host.h"

/* Returns the listener, or -EADDRINUSE while another service has the socket. */
int service_socket_open(const struct host *host);

/* Takes that result, and removes the socket if it is ours. */
void service_socket_close(const struct host *host, int listener);

/* Returns a connection for one order, or a negative errno. */
int service_socket_connect(const struct host *host);

#endif
