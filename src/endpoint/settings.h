// SPDX-License-Identifier: MIT
/* The <Profile> block. */
#ifndef CGPERF_ENDPOINT_SETTINGS_H
#define CGPERF_ENDPOINT_SETTINGS_H

#include "endpoint/access.h"

#include <limits.h>

#define MIB (UINT64_C(1) << 20)

#define PROFILE_MAX_SECONDS 3600
#define PROFILE_MAX_RECORDINGS 64
#define PROFILE_MAX_CONNECTIONS 256

/* A path that is not given is empty. Times are in seconds. */
struct profile_settings {
  bool enabled;

  /* The children. */
  char command[PATH_MAX];
  size_t max_recordings, max_memory_mib, timeout;

  /* The server. */
  struct address address;
  struct token token;
  bool allow_anonymous;
  char cert_file[PATH_MAX], key_file[PATH_MAX];
  size_t max_seconds, max_connections;

  /* Recordings on a notification. */
  bool on_notification;
  char directory[PATH_MAX];
  size_t record_seconds, cool_down, max_directory_mib;
};

#define PROFILE_DEFAULTS                                                       \
  ((struct profile_settings){.enabled = true,                                  \
                             .command = BINDIR "/cgperf",                      \
                             .max_recordings = 4,                              \
                             .max_memory_mib = 2048,                           \
                             .timeout = 30,                                    \
                             .max_seconds = 300,                               \
                             .max_connections = 32,                            \
                             .record_seconds = 10,                             \
                             .cool_down = 600,                                 \
                             .max_directory_mib = 256})

#endif
