// SPDX-License-Identifier: MIT
/* The profile service's settings: the <Profile> block, or serve's options. */
#ifndef CGPERF_SERVICE_SETTINGS_H
#define CGPERF_SERVICE_SETTINGS_H

#include "base/file.h"
#include "counters/engine.h"
#include "service/access.h"
#include "stacks/hazards.h"

#include <limits.h>

#define MIB (UINT64_C(1) << 20)

#define PROFILE_MAX_SECONDS 3600
#define PROFILE_MAX_RECORDINGS 64
#define PROFILE_MAX_CONNECTIONS 256
#define PROFILE_MAX_CONTINUOUS_FREQUENCY 999

/* A path that is not given is empty. Times are in seconds. */
struct profile_settings {
  bool enabled;
  char command[PATH_MAX];
  char directory[PATH_MAX];

  /* Recordings. */
  size_t max_recordings, max_memory_mib, timeout;
  size_t max_slowdown; /* in percent, or 0 for the default */
  char debuginfod[DEBUGINFOD_URLS_SIZE];

  /* The server. */
  struct address address;
  struct token token;
  bool allow_anonymous;
  char cert_file[PATH_MAX], key_file[PATH_MAX];
  size_t max_seconds, max_connections;

  /* Recordings on a notification. */
  size_t record_seconds, cool_down, max_directory_mib;
  bool on_notification;

  /* The history. */
  bool continuous;
  size_t continuous_frequency, max_history_mib;

  /* From outside the block. */
  char host_root[PATH_MAX];
  bool ignores_cpus, ignored_cpus[CPUS_MAX];
  pid_t self; /* the process that is the target _self */
  enum engine_kind engine;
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
                             .max_directory_mib = 256,                         \
                             .continuous_frequency = 19,                       \
                             .max_history_mib = 1024})

/* What the messages call each option: "TokenFile", or "--token-file". */
struct option_names {
  const char *listen, *token_file, *allow_anonymous, *cert_file, *key_file;
  const char *continuous, *directory;
};

/* Fails unless the text has the URLs of servers, with spaces between them. */
int debuginfod_check_urls(const char *urls, struct error *error);

/* Fails if the options do not go together. */
int profile_settings_check(const struct profile_settings *settings,
                           const struct option_names *names,
                           struct error *error);

#endif
