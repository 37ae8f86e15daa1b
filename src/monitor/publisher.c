// SPDX-License-Identifier: MIT
#include "monitor/publisher.h"

#include "base/clock.h"
#include "base/fd.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "run/cgperf"
#define ROSTER FOLDER "/targets.json"
#define LOCK FOLDER "/lock"
#define DRAFT FOLDER "/draft"

struct publisher {
  const struct host *host;
  int lock;
};

/* Only a write lock counts: any user could take one for reading. */
static int check_unlocked(const struct host *host) {
  struct flock probe = {.l_type = F_RDLCK};

  int fd = openat(host->root, LOCK, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
  if (fd < 0)
    return errno == ENOENT ? 0 : -errno;

  int status = fcntl(fd, F_OFD_GETLK, &probe) < 0 ? -errno : 0;
  close(fd);
  return status == 0 && probe.l_type != F_UNLCK ? -EWOULDBLOCK : status;
}

bool roster_plugin_runs(const struct host *host) {
  return check_unlocked(host) == -EWOULDBLOCK;
}

uint64_t roster_version(const struct host *host) {
  struct stat about;

  if (!roster_plugin_runs(host) || fstatat(host->root, ROSTER, &about, 0) < 0)
    return 0;
  return (uint64_t)about.st_mtim.tv_sec * NS_PER_SECOND +
         (uint64_t)about.st_mtim.tv_nsec;
}

int roster_load(const struct host *host, struct roster *ret) {
  struct error ignored;
  yajl_val file;

  *ret = (struct roster){0};
  if (!roster_plugin_runs(host))
    return -ESRCH;
  int status = json_load(host->root, ROSTER, &file, &ignored);
  if (status < 0)
    return status == -ENOENT ? -ESRCH : status;

  yajl_val targets = json_get(file, "targets");
  for (size_t i = 0; status == 0 && i < json_length(targets); i++)
    status = roster_take_entry(ret, targets->u.array.values[i]);
  yajl_tree_free(file);
  return status;
}

int roster_explain(const struct host *host, int status, struct error *error) {
  return fail(error, -status, "cannot read the plugin's targets in %s/run: %s",
              host->prefix, strerror(-status));
}

static int open_draft(const struct host *host, mode_t mode) {
  unlinkat(host->root, DRAFT, 0);
  return openat(host->root, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                mode);
}

/* A new file, locked before anyone else may open it. */
static int take_lock(const struct host *host) {
  const struct flock whole = {.l_type = F_WRLCK};

  int status = check_unlocked(host);
  if (status < 0)
    return status;
  if (mkdirat(host->root, FOLDER, 0755) < 0 && errno != EEXIST)
    return -errno;
  unlinkat(host->root, ROSTER, 0); /* of one that was killed */

  int lock = fd_keep(open_draft(host, 0600));
  if (lock >= 0 &&
      (fcntl(lock, F_OFD_SETLK, &whole) < 0 || fchmod(lock, 0644) < 0 ||
       renameat(host->root, DRAFT, host->root, LOCK) < 0)) {
    status = -errno;
    fd_drop(&lock);
    return status;
  }
  return lock;
}

int publisher_new(const struct host *host, struct publisher **ret) {
  int lock = take_lock(host);
  if (lock < 0)
    return lock;

  struct publisher *publisher = malloc(sizeof(*publisher));
  if (!publisher) {
    fd_drop(&lock);
    return -ENOMEM;
  }
  *publisher = (struct publisher){.host = host, .lock = lock};
  *ret = publisher;
  return 0;
}

/* Its lock may have been removed, or replaced by one that started with it. */
static bool is_replaced(const struct publisher *publisher) {
  struct stat about;

  return fstat(publisher->lock, &about) == 0 && about.st_nlink == 0;
}

int publisher_write(struct publisher *publisher, const struct roster *roster) {
  int root = publisher->host->root;

  if (is_replaced(publisher))
    return -ESTALE;
  int fd = open_draft(publisher->host, 0644);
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
      (status == 0 && renameat(root, DRAFT, root, ROSTER) < 0))
    status = -errno;
  return status;
}

void publisher_free(struct publisher *publisher) {
  if (!publisher)
    return;
  if (!is_replaced(publisher)) {
    unlinkat(publisher->host->root, DRAFT, 0);
    unlinkat(publisher->host->root, ROSTER, 0);
    unlinkat(publisher->host->root, LOCK, 0);
    unlinkat(publisher->host->root, FOLDER, AT_REMOVEDIR);
  }
  fd_drop(&publisher->lock);
  free(publisher);
}
