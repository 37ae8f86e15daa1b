// SPDX-License-Identifier: MIT
/* Unpacks a gzipped profile, up to a limit. */
#ifndef CGPERF_PROFILE_GUNZIP_H
#define CGPERF_PROFILE_GUNZIP_H

#include "base/array.h"
#include "base/log.h"

#include <stdint.h>
#include <string.h>

typedef ARRAY(uint8_t) bytes_t;

static inline bool is_gzip(const void *data, size_t size) {
  return size >= 2 && memcmp(data, "\x1f\x8b", 2) == 0;
}

/* Free the items of `ret` even if it fails. Past the limit it gives -EFBIG. */
int gunzip(const void *data, size_t size, size_t limit, bytes_t *ret,
           struct error *error);

#endif
