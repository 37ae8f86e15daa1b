// SPDX-License-Identifier: MIT
/* The Prometheus alerts that fired during a run. */
#ifndef CGPERF_RUN_ALERTS_H
#define CGPERF_RUN_ALERTS_H

#include "base/array.h"
#include "base/json.h"

#define MAX_ALERTS 1000

struct alert {
  char *name;
  strings_t labels; /* a name and a value in turn, sorted by name */
  /* When it first and last fired, in seconds into the run. */
  double from, until;
};

/* Zeroed, it says that no Prometheus was asked. */
struct alerts {
  char origin[512];     /* the server, without credentials */
  struct error problem; /* why the list is missing, or "" */
  ARRAY(struct alert) fired;
};

static inline bool alerts_are_known(const struct alerts *alerts) {
  return *alerts->origin && !*alerts->problem.text;
}

/*
 * `labels` is a JSON object, whose "alertname" and "alertstate" are left out.
 * Returns 0, -ENOMEM, or -E2BIG past MAX_ALERTS.
 */
int alerts_add(struct alerts *alerts, const char *name, yajl_val labels,
               double from, double until);
void alerts_done(struct alerts *alerts);

/* Whether it has an alert with the same name and labels. */
bool alerts_have(const struct alerts *alerts, const struct alert *alert);

/* As Prometheus writes it: HighLatency{job="api"}. A long one is cut. */
struct alert_text {
  char text[1024];
};

struct alert_text alert_describe(const struct alert *alert);

void alert_put_json(const struct alert *alert, yajl_gen json);

/* Both work on the members "prometheus" and "alerts" of an object. */
void alerts_put_json(const struct alerts *alerts, yajl_gen json);
int alerts_from_json(struct alerts *alerts, yajl_val object);

#endif
