// SPDX-License-Identifier: MIT
#include "base/log.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void (*log_sink)(int level, const char *message);
static _Thread_local bool is_muted;

int fail(struct error *error, int code, const char *format, ...) {
  va_list args;

  va_start(args, format);
  vsnprintf(error->text, sizeof(error->text), format, args);
  va_end(args);
  return -code;
}

int fail_errno(struct error *error, int status) {
  return fail(error, -status, "%s", strerror(-status));
}

int fail_in(struct error *error, int status, const char *format, ...) {
  struct error cause = *error;
  va_list args;

  va_start(args, format);
  vsnprintf(error->text, sizeof(error->text), format, args);
  va_end(args);
  text_append(error->text, sizeof(error->text), ": %s", cause.text);
  return status;
}

void log_set_sink(void (*sink)(int level, const char *message)) {
  log_sink = sink;
}

void log_mute(bool muted) {
  is_muted = muted;
}

void log_message(int level, const char *format, ...) {
  char message[1000];
  va_list args;

  if (!log_sink || is_muted)
    return;
  va_start(args, format);
  vsnprintf(message, sizeof(message), format, args);
  va_end(args);
  text_make_printable(message);
  log_sink(level, message);
}
