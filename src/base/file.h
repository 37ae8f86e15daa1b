// SPDX-License-Identifier: MIT
/* Whole files and directory listings. Paths are relative to `dir`. */
#ifndef CGPERF_BASE_FILE_H
#define CGPERF_BASE_FILE_H

#include "base/log.h"

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Reads a regular file of at most `limit` bytes (else -EFBIG) into a string
 * that the caller frees. Never waits for a FIFO or a device (-EINVAL), and
 * refuses a file with a NUL byte (-EILSEQ).
 */
int file_read(int dir, const char *path, size_t limit, char **ret);

/* The same for a file that a user wrote. It describes a failure in `error`. */
int file_read_text(int dir, const char *path, size_t limit, char **ret,
                   struct error *error);

/* The same for any bytes. A NUL follows them. */
int file_read_bytes(int dir, const char *path, size_t limit, char **ret,
                    size_t *ret_size, struct error *error);

/* Reads a short kernel file with one call, and drops its last newline. */
int file_read_short(int dir, const char *path, char *buffer, size_t size);

int file_read_u64(int dir, const char *path, uint64_t *ret);

/* The number after `key` in a short file of "key number" lines. */
int file_read_keyed(int dir, const char *path, const char *key, uint64_t *ret);

#define CPUS_MAX 8192

/* Marks the CPUs of a list such as "0-3,8". */
int file_read_cpus(int dir, const char *path, bool ret[CPUS_MAX]);

/* Writes to a file that exists, with one call. */
int file_write(int dir, const char *path, const char *text);

/* The link in /proc through which an open file can be named. */
struct file_link {
  char text[32];
};

struct file_link file_link(int fd);

/* Like opendir(). */
DIR *dir_open(int dir, const char *path);

/*
 * The next subdirectory, or link, other than "." and "..". At the end it gives
 * NULL and errno is 0.
 */
struct dirent *dir_next(DIR *dir);

#endif
