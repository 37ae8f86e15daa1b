// SPDX-License-Identifier: MIT
#include "service/diagnosis.h"

#include <poll.h>

int diagnosis_gather(const struct profile_settings *settings,
                     const struct recorder_setup *setup, const char *target,
                     size_t seconds, int cancel, struct evidence **ret,
                     struct error *error) {
  struct roster running = {0};
  struct why_request request = {
      .host = setup->host,
      .others = &running,
      .seconds = (double)seconds,
      .engine = settings->engine,
      .sampling = setup->sampling,
      .history = settings->continuous ? settings->directory : NULL,
      .stop = {cancel, -1}};
  int status = registry_copy(setup->registry, NULL, &running);

  if (status < 0)
    fail_errno(error, status);
  else if (!(request.target = roster_search(&running, target)))
    status = fail(error, ESRCH, "the target \"%s\" is not running", target);
  else
    status = evidence_gather(&request, ret, error);
  roster_done(&running);
  if (status < 0 || poll(&(struct pollfd){cancel, POLLIN, 0}, 1, 0) <= 0)
    return status;
  free(*ret);
  *ret = NULL;
  return fail(error, ECANCELED, "the diagnosis was cancelled");
}
