// SPDX-License-Identifier: MIT
/*
 * The socket in /run/cgperf through which the command finds the running
 * service. Only the service's own user may connect.
 */
#ifndef CGPERF_SERVICE_CONTROL_H
#define CGPERF_SERVICE_CONTROL_H

#include "base/host.h"
#include "service/order.h"

/* Returns the listener, or -EADDRINUSE while another service has the socket. */
int service_socket_open(const struct host *host);

/* Takes that result, and removes the socket if it is ours. */
void service_socket_close(const struct host *host, int listener);

/*
 * Gives the running service's Directory as the answer's body. With a span, the
 * service first stores what it has of that. `patience` is in ns.
 */
int service_ask_directory(const struct host *host, struct span span,
                          uint64_t patience, struct answer *ret,
                          struct error *error);

#endif
