// SPDX-License-Identifier: MIT
#include "base/file.h"

#include "base/array.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
#define CHUNK 4096

static int read_all(int fd, size_t limit, char **ret, size_t *ret_size) {
  ARRAY(char) text = {0};
  int status;

  while ((status = array_reserve(&text, CHUNK + 1)) == 0) {
    ssize_t n =
        read(fd, text.items + text.count, text.capacity - text.count - 1);
    if (n < 0 && errno == EINTR)
      continue;
    if (n <= 0) {
      status = n < 0 ? -errno : 0;
      break;
    }
    text.count += (size_t)n;
    if (text.count > limit) {
      status = -EFBIG;
      break;
    }
  }

  if (status < 0) {
    free(text.items);
    return status;
  }
  text.items[text.count] = '\0';
  *ret = text.items;
  *ret_size = text.count;
  return 0;
}

static int read_regular(int dir, const char *path, size_t limit, char **ret,
                        size_t *ret_size) {
  struct stat about;
  int status;

  int fd = openat(dir, path, READ_FLAGS);
  if (fd < 0)
    return -errno;
  if (fstat(fd, &about) < 0)
    status = -errno;
  else if (!S_ISREG(about.st_mode))
    status = S_ISDIR(about.st_mode) ? -EISDIR : -EINVAL;
  else if ((uint64_t)about.st_size > limit)
    status = -EFBIG;
  else
    status = read_all(fd, limit, ret, ret_size);
  close(fd);
  return status;
}

int file_read(int dir, const char *path, size_t limit, char **ret) {
  char *text = NULL;
  size_t size = 0;

  int status = read_regular(dir, path, limit, &text, &size);
  if (status < 0)
    return status;
  if (size > 0 && memchr(text, '\0', size)) {
    free(text);
    return -EILSEQ;
  }
  *ret = text;
  return 0;
}

static int explain(int status, size_t limit, struct error *error) {
  bool in_mib = limit % (1 << 20) == 0;

  if (status == -EILSEQ)
    return fail(error, EILSEQ, "has NUL bytes; save it as UTF-8, not UTF-16");
  if (status == -EINVAL)
    return fail(error, EINVAL, "not a regular file");
  if (status == -EFBIG)
    return fail(error, EFBIG, "too large: over %zu %s",
                limit >> (in_mib ? 20 : 10), in_mib ? "MiB" : "KiB");
  return status < 0 ? fail_errno(error, status) : 0;
}

int file_read_text(int dir, const char *path, size_t limit, char **ret,
                   struct error *error) {
  return explain(file_read(dir, path, limit, ret), limit, error);
}

int file_read_bytes(int dir, const char *path, size_t limit, char **ret,
                    size_t *ret_size, struct error *error) {
  return explain(read_regular(dir, path, limit, ret, ret_size), limit, error);
}

int file_read_short(int dir, const char *path, char *buffer, size_t size) {
  int fd = openat(dir, path, READ_FLAGS);
  if (fd < 0)
    return -errno;

  ssize_t n = TEMP_FAILURE_RETRY(read(fd, buffer, size));
  int status = n < 0 ? -errno : 0;
  close(fd);
  if (n < 0)
    return status;
  if ((size_t)n == size)
    return -EFBIG;
  buffer[n > 0 && buffer[n - 1] == '\n' ? n - 1 : n] = '\0';
  return 0;
}

int file_read_u64(int dir, const char *path, uint64_t *ret) {
  char text[32];
  int status = file_read_short(dir, path, text, sizeof(text));

  return status < 0 ? status : text_to_u64(text, ret);
}

int file_read_keyed(int dir, const char *path, const char *key, uint64_t *ret) {
  char text[CHUNK];
  int status = file_read_short(dir, path, text, sizeof(text));

  return status < 0 ? status : text_keyed(text, key, ret);
}

int file_read_cpus(int dir, const char *path, bool ret[CPUS_MAX]) {
  char text[CHUNK] = "";

  int status = file_read_short(dir, path, text, sizeof(text));
  if (status < 0)
    return status;
  memset(ret, 0, CPUS_MAX * sizeof(*ret));
  return text_mark_list(text, ret, CPUS_MAX);
}

int file_write(int dir, const char *path, const char *text) {
  int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
  if (fd < 0)
    return -errno;

  ssize_t n = TEMP_FAILURE_RETRY(write(fd, text, strlen(text)));
  int status = n < 0 ? -errno : 0;
  close(fd);
  return status;
}

struct file_link file_link(int fd) {
  struct file_link link;

  text_format(link.text, sizeof(link.text), "/proc/self/fd/%d", fd);
  return link;
}

DIR *dir_open(int dir, const char *path) {
  int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0)
    return NULL;

  DIR *listing = fdopendir(fd);
  if (!listing) {
    close(fd);
    errno = ENOMEM;
  }
  return listing;
}

struct dirent *dir_next(DIR *dir) {
  for (;;) {
    errno = 0;
    struct dirent *entry = readdir(dir);
    if (!entry)
      return NULL;
    if ((entry->d_type == DT_DIR || entry->d_type == DT_LNK ||
         entry->d_type == DT_UNKNOWN) &&
        strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
      return entry;
  }
}
