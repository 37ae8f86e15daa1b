// SPDX-License-Identifier: MIT
#include "run/prometheus.h"

#include "base/clock.h"
#include "base/json_members.h"
#include "base/text.h"
#include "run/http.h"
#include "run/remote.h"

#include <inttypes.h>

#define MAX_STEPS 200

/*
 * The first half finds an alert that fired only between two steps. The second
 * finds one that fires at a step, though its rule was last evaluated long ago.
 */
#define FIRING "ALERTS{alertstate=\"firing\"}"
#define QUERY                                                                  \
  "max without () (max_over_time(" FIRING "[%" PRIu64 "ms]) or " FIRING ")"

/* A point is [time, "value"]. */
static double time_at(yajl_val points, size_t i) {
  yajl_val point = points->u.array.values[i];
  yajl_val time = json_length(point) ? point->u.array.values[0] : NULL;

  return YAJL_IS_DOUBLE(time) ? YAJL_GET_DOUBLE(time) : NAN;
}

static int add_series(yajl_val answer, double began, struct alerts *alerts,
                      struct error *error) {
  yajl_val series = json_get(json_get(answer, "data"), "result");
  int status = 0;

  if (!YAJL_IS_ARRAY(series))
    return fail(error, EINVAL, "the answer is not that of Prometheus's API");
  for (size_t i = 0; status == 0 && i < json_length(series); i++) {
    yajl_val labels = json_get(series->u.array.values[i], "metric");
    yajl_val points = json_get(series->u.array.values[i], "values");

    if (json_length(points))
      status = alerts_add(alerts, member_text(labels, "alertname"), labels,
                          fmax(time_at(points, 0) - began, 0),
                          time_at(points, json_length(points) - 1) - began);
  }
  if (status == -E2BIG)
    return fail(error, E2BIG, "more than %d alerts fired", MAX_ALERTS);
  return status < 0 ? fail_errno(error, status) : 0;
}

static int take_answer(const struct http_request *request, double began,
                       struct alerts *alerts, struct error *error) {
  yajl_val answer;

  if (request->code != 200)
    return fail(error, EIO, "HTTP %ld", request->code);

  int status = json_parse(request->body.items, &answer, error);
  if (status < 0)
    return fail_in(error, status, "the answer is not that of Prometheus's API");
  status = add_series(answer, began, alerts, error);
  yajl_tree_free(answer);
  return status;
}

/* The steps lie back to back, and the last ends now. Times are in ms. */
static int ask(const char *base, const struct run_plan *plan, double seconds,
               struct alerts *alerts, struct error *error) {
  uint64_t steps = (uint64_t)fmin(fmax(seconds, 1), MAX_STEPS);
  uint64_t step = (uint64_t)(1000 * seconds) / steps + 1;
  uint64_t end = clock_date() / NS_PER_MS, start = end - (steps - 1) * step;
  char query[sizeof(QUERY) + 32], url[2 * REMOTE_SIZE];
  struct http_request request;

  text_format(query, sizeof(query), QUERY, step);

  char *escaped = curl_easy_escape(NULL, query, 0);
  if (!escaped)
    return fail_errno(error, -ENOMEM);
  text_format(url, sizeof(url),
              "%s/api/v1/query_range?query=%s&start=%.3f&end=%.3f&step=%" PRIu64
              "ms",
              base, escaped, (double)start / 1000, (double)end / 1000, step);
  curl_free(escaped);

  int status = http_init(&request, url, plan->ca_file, JSON_MAX_BYTES, error);
  if (status == 0)
    status = http_perform(&request, plan->timeout, -1, error);
  if (status == 0)
    status = take_answer(&request, (double)end / 1000 - seconds, alerts, error);
  http_done(&request);
  return status;
}

void prometheus_read_alerts(const char *url, const struct run_plan *plan,
                            double seconds, struct alerts *alerts) {
  *alerts->problem.text = '\0';
  if (ask(url, plan, seconds, alerts, &alerts->problem) < 0) {
    alerts_done(alerts);
    log_message(LOG_WARNING, "cannot read the alerts from %s: %s",
                alerts->origin, alerts->problem.text);
  }
}
