// SPDX-License-Identifier: MIT
#include "base/thread.h"

#include <signal.h>
#include <string.h>

int thread_start(const char *name, void *(*run)(void *), void *data,
                 pthread_t *ret, struct error *error) {
  sigset_t all, before;
  pthread_t thread;

  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int code = pthread_create(&thread, NULL, run, data);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (code != 0)
    return fail(error, code, "cannot start a thread: %s", strerror(code));
  pthread_setname_np(thread, name);
  if (ret)
    *ret = thread;
  else
    pthread_detach(thread);
  return 0;
}
