// SPDX-License-Identifier: MIT
#include "profile/gunzip.h"

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW (MAX_WBITS + 16)
#define INFLATE_STEP ((size_t)64 << 10)

int gunzip(const void *data, size_t size, size_t limit, bytes_t *ret,
           struct error *error) {
  z_stream gzip = {.next_in = data, .avail_in = (uInt)size};
  int result = inflateInit2(&gzip, GZIP_WINDOW);

  while (result == Z_OK && ret->count <= limit) {
    if (array_reserve(ret, INFLATE_STEP) < 0) {
      result = Z_MEM_ERROR;
      break;
    }
    gzip.next_out = ret->items + ret->count;
    gzip.avail_out = INFLATE_STEP;
    result = inflate(&gzip, Z_NO_FLUSH);
    ret->count += INFLATE_STEP - gzip.avail_out;
    if (result == Z_STREAM_END && gzip.avail_in > 0)
      result = inflateReset(&gzip); /* another member follows */
  }
  inflateEnd(&gzip);
  if (ret->count > limit)
    return fail(error, EFBIG,
                "the profile is too large: over %zu MiB once unpacked",
                limit >> 20);
  if (result == Z_MEM_ERROR)
    return fail_errno(error, -ENOMEM);
  if (result != Z_STREAM_END)
    return fail(error, EINVAL, "corrupt profile: the gzip data is %s",
                result == Z_BUF_ERROR ? "cut short" : "damaged");
  return 0;
}
