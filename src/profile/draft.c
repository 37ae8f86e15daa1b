// SPDX-License-Identifier: MIT
#include "profile/draft.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WRITE_FLAGS (O_WRONLY | O_CLOEXEC | O_NOCTTY)

/* A link stays a link. The kernel follows it, for it knows which to refuse. */
static void follow_link(char path[PATH_MAX]) {
  char target[PATH_MAX];

  int fd = open(path, O_PATH | O_CLOEXEC);
  if (fd < 0)
    return;
  if (realpath(file_link(fd).text, target))
    text_format(path, PATH_MAX, "%s", target);
  close(fd);
}

static int create(struct file_draft *draft) {
  char folder[PATH_MAX];
  struct stat about;

  if (stat(draft->path, &about) == 0 && !S_ISREG(about.st_mode)) {
    draft->kind = DRAFT_DIRECT;
    return open(draft->path, WRITE_FLAGS);
  }
  if (lstat(draft->path, &about) == 0 && S_ISLNK(about.st_mode))
    follow_link(draft->path);

  int length = (int)(basename(draft->path) - draft->path);
  text_format(folder, sizeof(folder), "%.*s.", length, draft->path);
  text_format(draft->hidden, sizeof(draft->hidden), "%scgperf-%d-%" PRIx64,
              folder, getpid(), clock_now());

  int fd = open(folder, WRITE_FLAGS | O_TMPFILE, 0666);
  if (fd >= 0 && access(file_link(fd).text, F_OK) == 0)
    return fd;
  if (fd >= 0)
    close(fd);
  draft->kind = DRAFT_HIDDEN;
  return open(draft->hidden, WRITE_FLAGS | O_CREAT | O_EXCL, 0666);
}

static int cannot_write(const char *path, int status, struct error *error) {
  return fail(error, -status, "cannot write %s: %s", path, strerror(-status));
}

int draft_open(struct file_draft *draft, const char *path,
               struct error *error) {
  *draft = (struct file_draft){.kind = DRAFT_NAMELESS};
  if (!text_format(draft->path, sizeof(draft->path) - 1, "%s", path) ||
      strlen(basename(path)) > NAME_MAX)
    return cannot_write(path, -ENAMETOOLONG, error);

  int fd = create(draft);
  if (fd < 0)
    return cannot_write(path, -errno, error);
  draft->out = fdopen(fd, "w");
  if (draft->out)
    return 0;
  close(fd);
  if (draft->kind == DRAFT_HIDDEN)
    unlink(draft->hidden);
  return cannot_write(path, -ENOMEM, error);
}

static int link_as(int fd, const char *path) {
  return linkat(AT_FDCWD, file_link(fd).text, AT_FDCWD, path,
                AT_SYMLINK_FOLLOW);
}

static int put_in_place(struct file_draft *draft) {
  int fd = fileno(draft->out);

  if (fflush(draft->out) != 0 || ferror(draft->out))
    return errno ? -errno : -EIO;
  if (draft->kind == DRAFT_DIRECT)
    return 0;
  if (!draft->skips_sync && fdatasync(fd) < 0)
    return -errno;
  if (draft->kind == DRAFT_NAMELESS) {
    if (link_as(fd, draft->path) == 0)
      return 0;
    if (errno != EEXIST || link_as(fd, draft->hidden) < 0)
      return -errno;
    draft->kind = DRAFT_HIDDEN;
  }
  return rename(draft->hidden, draft->path) < 0 ? -errno : 0;
}

int draft_close(struct file_draft *draft, int status, struct error *error) {
  if (status == 0)
    status = put_in_place(draft);
  fclose(draft->out);
  if (status == 0)
    return 0;
  if (draft->kind == DRAFT_HIDDEN)
    unlink(draft->hidden);
  return cannot_write(draft->path, status, error);
}

int draft_save(const char *path, const void *data, size_t size,
               struct error *error) {
  struct file_draft draft;

  int status = draft_open(&draft, path, error);
  if (status < 0)
    return status;
  fwrite(data, 1, size, draft.out);
  return draft_close(&draft, 0, error);
}
