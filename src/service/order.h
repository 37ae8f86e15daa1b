// SPDX-License-Identifier: MIT
/*
 * What the HTTP helper, or `cgperf profile show`, asks the service for. Each
 * order has a socket of its own, and closing that cancels it.
 */
#ifndef CGPERF_SERVICE_ORDER_H
#define CGPERF_SERVICE_ORDER_H

#include "history/excerpt.h"
#include "sampler/types.h"
#include "service/messages.h"

#define SAVED_ID_SIZE 32

enum order_kind {
  ORDER_TARGETS,  /* the targets and their loads */
  ORDER_TIMELINE, /* JSON about one target, with its history in the span */
  ORDER_RECORD,   /* a new profile */
  ORDER_SAVE,     /* the same, but it is saved, and the answer is its id */
  ORDER_SAVED,    /* a saved profile */
  ORDER_HISTORY,  /* the windows of a span */
  ORDER_FLUSH,    /* the Directory; a span first ends the current window */
  ORDER_WHY,      /* a new diagnosis, or that of a saved profile, as JSON */
  NR_ORDER_KINDS
};

struct order {
  uint32_t kind, type;
  uint32_t seconds;           /* 0 for a snapshot */
  uint32_t is_alloys_default; /* Alloy has asked without naming a target */
  struct span span;
  char target[NAME_SIZE]; /* NAME_SELF is the daemon */
  char saved[SAVED_ID_SIZE];
};

/* The last message of each answer. */
struct ending {
  int32_t status;
  struct error error;
};

/* What has come back. Zero it first, and call answer_done() either way. */
struct answer {
  char *body; /* with a NUL after it */
  size_t size;
  struct roster targets;
  loads_t loads;
  struct excerpt excerpt;
};

void answer_done(struct answer *answer);

/*
 * Sends an order on a new connection to the service, which this closes, and
 * waits for the whole answer. Gives -ETIMEDOUT at the deadline on clock_now(),
 * and -ECANCELED if the peer of `client` leaves. That may be -1.
 */
int order_place(int connection, const struct order *order, uint64_t deadline,
                int client, struct answer *ret, struct error *error);

#endif
