// SPDX-License-Identifier: MIT
#include "stacks/helper.h"

#include "base/clock.h"
#include "base/sandbox.h"
#include "stacks/hazards.h"
#include "stacks/messages.h"
#include "stacks/tracer.h"

#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/*
 * libelf and libdw allocate what a file tells them to: gigabytes, for a few
 * bytes of unwinding rules. With this limit, that allocation fails.
 */
static void limit_memory(uint64_t bytes) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  (void)bytes; /* a sanitizer reserves terabytes of addresses */
#else
  struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, bytes);
  setrlimit(RLIMIT_AS, &limit);
#endif
}

static void allow_many_files(void) {
  struct rlimit limit;

  if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int start(struct tracer **ret, struct error *error) {
  const struct helper_page *page = hazards_attach(FD_PAGE, HELPER_STACKS);

  if (!page)
    return fail_errno(error, -ENOMEM);
  prctl(PR_SET_NAME, STACKS_HELPER_NAME);
  allow_many_files();
  *ret = tracer_new(FD_FILES, &page->settings);
  if (!*ret)
    return fail_errno(error, -ENOMEM);
  limit_memory(page->settings.max_memory);
  return sandbox_enter(SANDBOX_FILES, error);
}

static int serve(struct tracer *tracer, struct channel *in,
                 struct channel *out) {
  struct message message;
  int status;

  while ((status = channel_flush(out)) == 0 &&
         (status = channel_await(in, -1, &message)) > 0) {
    tracer_set_time(tracer, clock_now());
    do
      status = tracer_take(tracer, &message, out);
    while (status == 0 && (status = channel_next(in, &message)) > 0);
    if (status < 0)
      break;
  }
  return status;
}

void stacks_helper_main(void) {
  struct channel in = {.fd = FD_INPUT, .max_size = MAX_HELPER_MESSAGE};
  struct channel out = {.fd = FD_OUTPUT};
  struct tracer *tracer = NULL;
  struct error error;

  if (start(&tracer, &error) < 0) {
    channel_put_text(&out, FROM_STACKS_READY, error.text);
    channel_flush(&out);
    _exit(EXIT_FAILURE);
  }
  channel_put(&out, FROM_STACKS_READY, NULL, 0);
  _exit(serve(tracer, &in, &out) == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE);
}
