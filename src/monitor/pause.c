// SPDX-License-Identifier: MIT
#include "monitor/pause.h"

#include "base/fd.h"
#include "base/text.h"

#include <libgen.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

void pause_init(struct pause *pause, const struct settings *settings) {
  *pause = (struct pause){.settings = settings, .fd = -1};
  if (*settings->pause_file)
    pause->fd = fd_keep(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
}

void pause_done(struct pause *pause) {
  if (pause->settings)
    fd_drop(&pause->fd);
}

bool pause_is_wanted(const struct settings *settings) {
  struct stat about;

  return *settings->pause_file && lstat(settings->pause_file, &about) == 0;
}

bool pause_drain_events(const struct pause *pause) {
  char events[PATH_MAX];

  return pause->fd >= 0 && read(pause->fd, events, sizeof(events)) > 0;
}

bool pause_check(struct pause *pause) {
  const char *file = pause->settings->pause_file;
  char text[PATH_MAX];

  /* The watch is renewed, as the folder may have come or gone. */
  if (pause->fd >= 0) {
    text_format(text, sizeof(text), "%s", file);
    inotify_add_watch(pause->fd, dirname(text), IN_CREATE | IN_MOVED_TO);
  }

  bool wanted = pause_is_wanted(pause->settings);
  if (wanted != pause->wanted)
    log_message(LOG_NOTICE,
                wanted ? "%s exists, so every counter is released"
                       : "%s is gone, so counting resumes",
                file);
  return pause->wanted = wanted;
}
