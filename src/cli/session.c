// SPDX-License-Identifier: MIT
#include "cli/session.h"

#include "base/clock.h"
#include "base/signals.h"
#include "base/text.h"

#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* A neighbour is named from this many seconds of waiting a second, and from
 * this share of the time in which the target wanted a CPU. */
#define LEAST_DELAY 0.001
#define LEAST_DELAY_SHARE 0.02

int session_begin(struct session *session, struct options *options,
                  struct error *error) {
  /* They come through a descriptor, so that resctrl is always cleaned up. */
  *session =
      (struct session){.signals = signals_catch(
                           (const int[]){SIGQUIT, SIGPIPE, SIGWINCH, 0}, NULL)};
  if (session->signals < 0)
    return fail_errno(error, -errno);

  int status = monitor_new_for_command(&options->settings, &options->host,
                                       &session->monitor, error);
  if (status < 0)
    return status;
  monitor_settle_names(session->monitor);
  monitor_read(session->monitor, &session->snapshot);
  return 0;
}

void session_end(struct session *session) {
  monitor_free(session->monitor);
  snapshot_done(&session->snapshot);
  if (session->signals >= 0)
    close(session->signals);
  *session = (struct session){.signals = -1};
}

enum wake session_wait(struct session *session, uint64_t deadline, int input) {
  struct pollfd fds[] = {
      {.fd = session->signals, .events = POLLIN},
      {.fd = monitor_fd(session->monitor), .events = POLLIN},
      {.fd = input, .events = POLLIN},
  };

  for (uint64_t now; (now = clock_now()) < deadline;) {
    struct timespec timeout = clock_timespec(deadline - now);
    struct signalfd_siginfo signal;

    if (ppoll(fds, COUNT_OF(fds), &timeout, NULL) <= 0)
      continue;
    if (fds[0].revents && read(session->signals, &signal, sizeof(signal)) > 0)
      return signal.ssi_signo == SIGWINCH ? WAKE_RESIZE : WAKE_STOP;
    if (fds[1].revents)
      monitor_follow(session->monitor);
    if (fds[2].revents)
      return fds[2].revents & POLLHUP ? WAKE_STOP : WAKE_INPUT;
  }
  return WAKE_DEADLINE;
}

bool is_worth_naming(const struct wait_summary *waits,
                     const struct neighbour *neighbour) {
  double wanted = waits->running + waits->waiting + waits->limited;

  return neighbour->caused >= fmax(LEAST_DELAY, LEAST_DELAY_SHARE * wanted);
}

struct neighbour_text describe_neighbour(const struct snapshot *snapshot,
                                         const struct neighbour *neighbour) {
  struct neighbour_text described;

  text_format(described.text, sizeof(described.text), "%s",
              snapshot_name(snapshot, neighbour->name));
  if (neighbour->kind == NEIGHBOUR_OTHER)
    text_append(described.text, sizeof(described.text), " (%s)",
                snapshot_name(snapshot, neighbour->cgroup));
  return described;
}
