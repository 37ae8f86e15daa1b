// SPDX-License-Identifier: MIT
#include "base/signals.h"

#include <stddef.h>
#include <sys/signalfd.h>

int signals_catch(const int *more, sigset_t *ret_caught) {
  struct sigaction hangup;
  sigset_t signals;

  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  /* Once blocked, it would arrive in spite of nohup. */
  if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
    sigaddset(&signals, SIGHUP);
  while (*more)
    sigaddset(&signals, *more++);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  if (ret_caught)
    *ret_caught = signals;
  return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}
