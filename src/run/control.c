// SPDX-License-Identifier: MIT
#include "run/control.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FLAGS (O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW)

int control_open(const struct run *run, struct error *error) {
  struct run_path path = run_file(run, RUN_CONTROL);

  int fd = mkfifo(path.text, 0600) < 0 ? -1 : open(path.text, O_RDWR | FLAGS);
  if (fd < 0)
    return fail(error, errno, "cannot make %s: %s", path.text, strerror(errno));
  return fd;
}

void control_close(const struct run *run, int fd) {
  unlink(run_file(run, RUN_CONTROL).text);
  close(fd);
}

/* -ENOENT without the FIFO, and -ENXIO if nobody reads it. */
static int open_to_write(const struct run *run) {
  struct run_path path = run_file(run, RUN_CONTROL);
  struct stat about;

  if (lstat(path.text, &about) < 0 || !S_ISFIFO(about.st_mode))
    return -ENOENT;

  int fd = open(path.text, O_WRONLY | FLAGS);
  return fd < 0 ? -errno : fd;
}

bool control_is_open(const struct run *run) {
  int fd = open_to_write(run);

  if (fd >= 0)
    close(fd);
  return fd >= 0 || fd == -EACCES;
}

int control_stop(const struct run *run, double patience, struct error *error) {
  int fd = open_to_write(run);

  if (fd == -ENOENT)
    return 0;
  if (fd < 0 && fd != -ENXIO)
    return fail(error, -fd, "cannot stop %s: %s", run->name, strerror(-fd));
  if (fd >= 0) {
    void (*handler)(int) = signal(SIGPIPE, SIG_IGN);

    /* A writer sees POLLERR when the last reader has gone. */
    bool gone = (write(fd, "", 1) < 0 && errno == EPIPE) ||
                poll(&(struct pollfd){.fd = fd}, 1,
                     (int)fmin(1000 * patience, INT_MAX)) > 0;
    signal(SIGPIPE, handler);
    close(fd);
    if (!gone)
      return fail(error, ETIMEDOUT, "the collector of %s has not ended in %g s",
                  run->name, patience);
  }
  unlink(run_file(run, RUN_CONTROL).text); /* a killed collector leaves it */
  return 0;
}
