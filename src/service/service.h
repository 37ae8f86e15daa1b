// SPDX-License-Identifier: MIT
/*
 * The profile service. It has the privileges to sample, and writes the
 * Directory. Network bytes and workloads' files are parsed by its confined
 * helpers.
 */
#ifndef CGPERF_SERVICE_SERVICE_H
#define CGPERF_SERVICE_SERVICE_H

#include "service/warnings.h"

#include <poll.h>

#define SERVICE_POLLFDS 2

struct service;

/*
 * Borrows the settings. Use a service from one thread, which outlives it. It
 * does nothing until it is started, so that it can be given its targets first.
 */
int service_new(const struct profile_settings *settings,
                on_recorded_t *on_recorded, struct service **ret,
                struct error *error);

/* Ends the recordings, and stores the history's last window. */
void service_free(struct service *service);

/* Begins to sample, and to answer the command. */
int service_start(struct service *service, struct error *error);

/* Begins to serve HTTP, if the settings ask for it. The rest works without. */
int service_listen(struct service *service, struct error *error);

/* Takes a MESSAGE_TARGETS, a MESSAGE_LOADS or a MESSAGE_WARNING. */
void service_take(struct service *service, const struct message *message);

/* Poll these, for a few seconds at most, and then call service_work(). */
void service_pollfds(const struct service *service,
                     struct pollfd ret[SERVICE_POLLFDS]);
void service_work(struct service *service,
                  const struct pollfd fds[SERVICE_POLLFDS]);

#endif
