// SPDX-License-Identifier: MIT
#include "run/scraper.h"

#include "base/clock.h"
#include "base/text.h"
#include "profile/draft.h"
#include "profile/pprof.h"
#include "run/http.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#define RETRY_PAUSE (250 * NS_PER_MS) /* for a source that is not up yet */
#define MAX_REASON 200

static int check_answer(const struct http_request *request,
                        struct error *error) {
  const char *body = request->body.items;
  struct curl_header *mark;
  struct profile *profile;

  if (request->code == 200) {
    int status = pprof_parse(body, request->body.count, &profile, error);
    if (status == 0)
      profile_free(profile);
    return status;
  }

  /* Only pprof's own errors are quoted: others may repeat the request. */
  bool is_pprof = !curl_easy_header(request->curl, "X-Go-Pprof", 0,
                                    CURLH_HEADER, -1, &mark);
  bool is_absent = (request->code >= 502 && request->code <= 504) ||
                   (request->code == 404 && is_pprof);
  return fail(error, is_absent ? ECONNREFUSED : EIO, "HTTP %ld%s%.*s",
              request->code, is_pprof ? ": " : "",
              is_pprof ? (int)MIN(strcspn(body, "\r\n"), MAX_REASON) : 0, body);
}

/* `seconds` is 0 for the heap. With gc=1, Go leaves the garbage out of that. */
static int download(struct scraper *scraper, uint64_t seconds, int cancel,
                    struct error *error) {
  const struct run_plan *plan = &scraper->progress.collection->plan;
  const struct remote *remote = &scraper->remote;
  const char *token = scraper->progress.collection->token;
  enum profile_kind kind = seconds ? KIND_CPU : KIND_HEAP;
  char url[3 * REMOTE_SIZE];
  struct http_request request;

  text_format(url, sizeof(url), "%s/%s=%" PRIu64 "%s", remote->base,
              seconds ? "profile?seconds" : "heap?gc", seconds ? seconds : 1,
              remote->query);

  int status = http_init(&request, url, plan->ca_file, PPROF_MAX_BYTES, error);
  if (status == 0) {
    if (token && !remote->has_user)
      http_header(&request, "Authorization: Bearer %s", token);
    status = http_perform(&request, seconds * NS_PER_SECOND + plan->timeout,
                          cancel, error);
  }
  if (status == 0)
    status = check_answer(&request, error);
  if (status == 0)
    status = draft_save(progress_path(&scraper->progress, kind).text,
                        request.body.items, request.body.count, error);
  http_done(&request);
  if (status < 0)
    return fail_in(error, status, "%s profile", kind_names[kind]);
  scraper->progress.stored[kind]++;
  scraper->progress.last_seen =
      collection_seconds(scraper->progress.collection);
  progress_deliver(&scraper->progress);
  return 0;
}

/* The sampling fills what is left of the interval, in whole seconds. */
static uint64_t seconds_until(uint64_t deadline) {
  uint64_t now = clock_now();
  uint64_t left = deadline > now ? deadline - now : 0;

  return MAX((left + NS_PER_SECOND / 2) / NS_PER_SECOND, 1);
}

/* Returns false if the source is not up yet. */
static bool take_round(struct scraper *scraper, uint64_t deadline) {
  static const enum profile_kind order[] = {KIND_HEAP, KIND_CPU};
  struct progress *progress = &scraper->progress;
  struct error error;

  for (size_t i = 0; i < COUNT_OF(order); i++) {
    enum profile_kind kind = order[i];
    bool first = !progress->stored[kind] && !progress->source->failures;

    if (!progress->collection->plan.wanted[kind])
      continue;

    int status =
        download(scraper, kind == KIND_CPU ? seconds_until(deadline) : 0,
                 first ? -1 : scraper->stop, &error);
    if (status == -ECANCELED)
      return true;
    if (status == -ECONNREFUSED && progress_await(progress, &error))
      return false;
    if (status == -ECONNREFUSED)
      break;
    if (status < 0)
      progress_fail(progress, &error);
  }
  progress_end_round(progress);
  return true;
}

static bool is_stopped_before(int stop, uint64_t deadline) {
  uint64_t now = clock_now();
  struct timespec timeout = clock_timespec(deadline > now ? deadline - now : 0);

  return ppoll(&(struct pollfd){.fd = stop, .events = POLLIN}, 1, &timeout,
               NULL) > 0;
}

static void *scrape(void *context) {
  struct scraper *scraper = context;
  struct progress *progress = &scraper->progress;
  uint64_t interval = progress->collection->plan.interval, due = clock_now();

  do {
    if (clock_now() > due + interval / 2)
      due = clock_now();
    due += interval;
    if (!take_round(scraper, due))
      due = clock_now() + MIN(RETRY_PAUSE, interval);
  } while (progress_is_open(progress) &&
           !is_stopped_before(scraper->stop, due));

  /* A test often ends its service first, so a failure here is no gap. */
  if (progress->absences ||
      (progress->stored[KIND_HEAP] && progress->failed_rounds == 0 &&
       download(scraper, 0, -1, &(struct error){0}) == -ECONNREFUSED))
    progress_note_end(progress);
  return NULL;
}

int scraper_start(struct scraper *scraper, int stop) {
  scraper->stop = stop;

  int code = pthread_create(&scraper->thread, NULL, scrape, scraper);
  scraper->started = code == 0;
  return -code;
}

void scraper_join(struct scraper *scraper) {
  if (scraper->started)
    pthread_join(scraper->thread, NULL);
  scraper->started = false;
}
