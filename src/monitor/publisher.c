// SPDX-License-Identifier: MIT
#include "monitor/publisher.h"

#include "base/clock.h"
#include "base/fd.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "run/cgperf"
#define FILE_NAME "targets.json"
#define DRAFT_NAME "targets.new"

struct publisher {
  const struct host *host;
  int folder;
};

static int open_folder(const struct host *host) {
  return openat(host->root, FOLDER,
                O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool roster_plugin_runs(const struct host *host) {
  int folder = open_folder(host);
  if (folder < 0)
    return false;

  bool locked = flock(folder, LOCK_SH | LOCK_NB) < 0;
  close(folder);
  return locked;
}

uint64_t roster_version(const struct host *host) {
  struct stat about;

  if (!roster_plugin_runs(host) ||
      fstatat(host->root, FOLDER "/" FILE_NAME, &about, 0) < 0)
    return 0;
  return (uint64_t)about.st_mtim.tv_sec * NS_PER_SECOND +
         (uint64_t)about.st_mtim.tv_nsec;
}

static int take_entry(struct roster *roster, yajl_val entry) {
  const char *name = json_get_string(entry, "name");
  yajl_val paths = json_get(entry, "cgroups");

  if (!name)
    return -EINVAL;
  strings_t *cgroups = roster_add(roster, name);
  int status = cgroups ? 0 : -ENOMEM;
  for (size_t i = 0; status == 0 && i < json_length(paths); i++) {
    const char *path = YAJL_GET_STRING(paths->u.array.values[i]);
    status = path ? strings_add(cgroups, path) : -EINVAL;
  }
  return status;
}

int roster_load(const struct host *host, struct roster *ret) {
  struct error ignored;
  yajl_val file;

  *ret = (struct roster){0};
  if (!roster_plugin_runs(host))
    return -ESRCH;
  int status = json_load(host->root, FOLDER "/" FILE_NAME, &file, &ignored);
  if (status < 0)
    return status == -ENOENT ? -ESRCH : status;

  yajl_val targets = json_get(file, "targets");
  for (size_t i = 0; status == 0 && i < json_length(targets); i++)
    status = take_entry(ret, targets->u.array.values[i]);
  yajl_tree_free(file);
  return status;
}

int publisher_new(const struct host *host, struct publisher **ret) {
  if (mkdirat(host->root, FOLDER, 0755) < 0 && errno != EEXIST)
    return -errno;
  int folder = fd_keep(open_folder(host));
  if (folder < 0)
    return folder;

  int status = flock(folder, LOCK_EX | LOCK_NB) < 0 ? -errno : 0;
  struct publisher *publisher = status < 0 ? NULL : malloc(sizeof(*publisher));
  if (!publisher) {
    fd_drop(&folder);
    return status < 0 ? status : -ENOMEM;
  }
  *publisher = (struct publisher){.host = host, .folder = folder};
  *ret = publisher;
  return 0;
}

int publisher_write(struct publisher *publisher, const struct roster *roster) {
  int folder = publisher->folder;

  int fd = openat(folder, DRAFT_NAME,
                  O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
  if (fd < 0)
    return -errno;
  FILE *out = fdopen(fd, "w");
  if (!out) {
    close(fd);
    return -ENOMEM;
  }

  int status = roster_print_json(roster, out);
  if (ferror(out))
    status = -EIO;
  if (fclose(out) != 0 ||
      (status == 0 && renameat(folder, DRAFT_NAME, folder, FILE_NAME) < 0))
    status = -errno;
  return status;
}

void publisher_free(struct publisher *publisher) {
  if (!publisher)
    return;
  unlinkat(publisher->folder, DRAFT_NAME, 0);
  unlinkat(publisher->folder, FILE_NAME, 0);
  unlinkat(publisher->host->root, FOLDER, AT_REMOVEDIR);
  fd_drop(&publisher->folder);
  free(publisher);
}
