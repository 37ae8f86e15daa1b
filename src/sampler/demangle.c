// SPDX-License-Identifier: MIT
#include "sampler/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>

/* Of CPU time. A real name takes microseconds; a short false one, years. */
#define MAX_MICROSECONDS 50000

/* libiberty cannot be told to stop. This is set only during demangle(). */
static _Thread_local sigjmp_buf give_up;

struct output {
  char *text;
  size_t length;
};

static void on_alarm(int number) {
  siglongjmp(give_up, number);
}

static void append(const char *piece, size_t length, void *data) {
  struct output *output = data;

  if (length >= SYMBOL_SIZE - output->length)
    siglongjmp(give_up, 1);
  memcpy(output->text + output->length, piece, length);
  output->length += length;
  output->text[output->length] = '\0';
}

static bool attempt(const char *name, char *ret) {
  static const struct itimerval limit = {.it_value.tv_usec = MAX_MICROSECONDS};
  struct output rust = {.text = ret}, cxx = {.text = ret};

  if (sigsetjmp(give_up, true))
    return false;
  setitimer(ITIMER_VIRTUAL, &limit, NULL);
  /* Rust's older names are also valid as C++. */
  if (rust_demangle_callback(name, DMGL_NO_OPTS, append, &rust))
    return rust.length > 0;
  return cplus_demangle_v3_callback(name, DMGL_NO_OPTS, append, &cxx) &&
         cxx.length > 0;
}

bool demangle(const char *name, char ret[SYMBOL_SIZE]) {
  struct sigaction ours = {.sa_handler = on_alarm}, theirs;
  sigset_t alarm, mask;

  if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
    return false;

  sigemptyset(&alarm);
  sigaddset(&alarm, SIGVTALRM);
  sigaction(SIGVTALRM, &ours, &theirs);
  pthread_sigmask(SIG_UNBLOCK, &alarm, &mask);
  bool done = attempt(name, ret);
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  sigaction(SIGVTALRM, &theirs, NULL);
  return done;
}
