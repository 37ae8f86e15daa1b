// SPDX-License-Identifier: MIT
#include "sampler/demangle.h"

#include "base/clock.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* Of CPU time. A real name takes microseconds; a short false one, years. */
#define MAX_TIME (50 * NS_PER_MS)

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

static bool translate(const char *name, char *ret) {
  struct output rust = {.text = ret}, cxx = {.text = ret};

  /* Rust's older names are also valid as C++. */
  if (rust_demangle_callback(name, DMGL_NO_OPTS, append, &rust))
    return rust.length > 0;
  return cplus_demangle_v3_callback(name, DMGL_NO_OPTS, append, &cxx) &&
         cxx.length > 0;
}

/* The timer runs only while there is a place to jump to. */
static bool attempt(const char *name, char *ret, timer_t timer) {
  const struct itimerspec limit = {.it_value = clock_timespec(MAX_TIME)};
  volatile bool done = false;

  if (sigsetjmp(give_up, true) == 0) {
    timer_settime(timer, 0, &limit, NULL);
    done = translate(name, ret);
  }
  timer_settime(timer, 0, &(struct itimerspec){0}, NULL);
  return done;
}

bool demangle(const char *name, char ret[SYMBOL_SIZE]) {
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                           .sigev_signo = SIGVTALRM};
  struct sigaction ours = {.sa_handler = on_alarm}, theirs;
  sigset_t alarm, mask;
  timer_t timer;

  if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
    return false;

  /* The process's timer would signal whichever thread is running. */
  event._sigev_un._tid = gettid();
  if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0)
    return false;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGVTALRM);
  sigaction(SIGVTALRM, &ours, &theirs);
  pthread_sigmask(SIG_UNBLOCK, &alarm, &mask);

  bool done = attempt(name, ret, timer);
  timer_delete(timer);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  sigaction(SIGVTALRM, &theirs, NULL);
  return done;
}
