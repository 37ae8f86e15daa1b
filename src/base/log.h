// SPDX-License-Identifier: MIT
/*
 * Messages for people. Functions return 0 or a negative errno; one that knows
 * more than the errno says also fills in a `struct error`, and leaves logging
 * to its caller.
 */
#ifndef CGPERF_BASE_LOG_H
#define CGPERF_BASE_LOG_H

#include <stdbool.h>
#include <syslog.h>

#define PRINTF_LIKE(format_at)                                                 \
  __attribute__((format(printf, format_at, (format_at) + 1)))

struct error {
  char text[900]; /* fits a line of collectd's log */
};

/* Sets the text and returns -code. */
int fail(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3);

/* Sets the text for a negative errno that needs no explanation; returns it. */
int fail_errno(struct error *error, int status);

/* Puts "PLACE: " before the text and returns `status`. */
int fail_in(struct error *error, int status, const char *format, ...)
    PRINTF_LIKE(3);

/* Set once, before any thread starts. Without a sink nothing is logged. */
void log_set_sink(void (*sink)(int level, const char *message));

/* While it is muted, the calling thread logs nothing. Others still do. */
void log_mute(bool muted);

/* Levels are syslog's. Control characters become '?': names are untrusted. */
void log_message(int level, const char *format, ...) PRINTF_LIKE(2);

/* Logs unless *said is set, and sets it. */
#define log_once(said, ...)                                                    \
  (*(said) ? (void)0 : (*(said) = true, log_message(__VA_ARGS__)))

#endif
