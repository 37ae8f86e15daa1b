// SPDX-License-Identifier: MIT
/* From the registers and the stack of a sample to its named frames. */
#ifndef CGPERF_STACKS_TRACER_H
#define CGPERF_STACKS_TRACER_H

#include "base/channel.h"
#include "stacks/hazards.h"

struct tracer;

/*
 * `opener` is the socket for questions about files. Returns NULL without
 * memory. It lasts as long as the helper.
 */
struct tracer *tracer_new(int opener, const struct helper_settings *settings);

/* Tells it the time on clock_now(), before each batch of messages. */
void tracer_set_time(struct tracer *tracer, uint64_t now);

/*
 * Takes one of the TO_STACKS messages of messages.h, and adds its answers to
 * `out`. Returns 0, -ENOMEM or -EBADMSG.
 */
int tracer_take(struct tracer *tracer, const struct message *message,
                struct channel *out);

#endif
