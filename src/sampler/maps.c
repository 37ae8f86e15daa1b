// SPDX-License-Identifier: MIT
#include "sampler/maps.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define DELETED " (deleted)"

static bool take_number(char **at, int base, char separator, uint64_t *ret) {
  if (!strspn(*at, TEXT_HEX))
    return false;
  *ret = strtoull(*at, at, base);
  return !separator || *(*at)++ == separator;
}

bool area_parse(char *line, struct area *ret) {
  uint64_t major, minor;
  char *at = line;

  if (!take_number(&at, 16, '-', &ret->start) ||
      !take_number(&at, 16, ' ', &ret->end) || ret->end <= ret->start ||
      strnlen(at, 5) < 5)
    return false;
  ret->executable = at[2] == 'x';
  at += 5;
  if (!take_number(&at, 16, ' ', &ret->offset) ||
      !take_number(&at, 16, ':', &major) ||
      !take_number(&at, 16, ' ', &minor) ||
      !take_number(&at, 10, '\0', &ret->inode))
    return false;
  ret->device = makedev((unsigned)major, (unsigned)minor);
  at[strcspn(at, "\n")] = '\0';
  ret->path = at + strspn(at, " ");
  return true;
}

size_t area_path_length(const char *path) {
  return strlen(path) - (text_ends_with(path, DELETED) ? strlen(DELETED) : 0);
}

FILE *proc_open(const struct host *host, pid_t tid, const char *name) {
  char path[64];

  text_format(path, sizeof(path), "proc/%d/%s", tid, name);
  int fd = openat(host->root, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return NULL;

  FILE *file = fdopen(fd, "r");
  if (!file) {
    close(fd);
    errno = ENOMEM;
  }
  return file;
}

bool proc_comm(const struct host *host, pid_t pid, char ret[COMM_SIZE]) {
  char path[64];

  text_format(path, sizeof(path), "proc/%d/comm", pid);
  if (file_read_short(host->root, path, ret, COMM_SIZE) >= 0)
    return true;
  text_format(ret, COMM_SIZE, "[unknown]");
  return false;
}

int proc_status(const struct host *host, pid_t tid, const char *key,
                uint64_t *ret) {
  FILE *file = proc_open(host, tid, "status");
  if (!file)
    return -errno;

  int status = -ENODATA;
  char *line = NULL;
  for (size_t size = 0;
       status == -ENODATA && getline(&line, &size, file) > 0;) {
    const char *tab = strrchr(line, '\t');

    line[strcspn(line, "\n")] = '\0';
    if (tab && text_after(line, key))
      status = text_to_u64(tab + 1, ret);
  }
  free(line);
  fclose(file);
  return status;
}

/* Lines are "ID:CONTROLLERS:PATH", and version 2 lists no controllers. */
const char *proc_find_cgroup(char *text, int version) {
  while (text) {
    char *path = strsep(&text, "\n");

    strsep(&path, ":");
    const char *controllers = strsep(&path, ":");
    if (path && (version == 2 ? !*controllers
                              : text_has_word(controllers, ",", "perf_event")))
      return path;
  }
  return NULL;
}

int proc_living_thread(const struct host *host, pid_t pid, pid_t *ret) {
  char path[64];

  text_format(path, sizeof(path), "proc/%d/task", pid);
  DIR *tasks = dir_open(host->root, path);
  if (!tasks)
    return errno == ENOENT ? -ESRCH : -errno;

  int status = -ESRCH;
  for (const struct dirent *entry; status < 0 && (entry = dir_next(tasks));) {
    struct task_state state;
    uint64_t tid;

    if (text_to_u64(entry->d_name, &tid) == 0 &&
        host_task(host, (pid_t)tid, &state) == 0 && !state.exiting) {
      *ret = (pid_t)tid;
      status = 0;
    }
  }
  closedir(tasks);
  return status;
}
