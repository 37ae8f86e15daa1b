// SPDX-License-Identifier: MIT
/*
 * The HTTP helper: the only process that parses bytes from the network. It has
 * no privileges, and can neither open a file nor start a program. It has a
 * thread for each connection, and sends the service an order for what it needs.
 */
#ifndef CGPERF_HTTP_HELPER_H
#define CGPERF_HTTP_HELPER_H

/* Serves with the descriptors of service/server.h until the service ends. */
_Noreturn void http_helper_main(void);

#endif
