// SPDX-License-Identifier: MIT
/* Uploads to S3 and compatible stores. No message contains a credential. */
#ifndef CGPERF_REPORT_S3_H
#define CGPERF_REPORT_S3_H

#include "base/log.h"

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define S3_MAX_KEY 1024
#define S3_LINK_SIZE ((size_t)4 * S3_MAX_KEY)
#define S3_SIGNED_LINK_SIZE (8 * S3_LINK_SIZE)
#define S3_MAX_LINK_SECONDS 604800 /* a week, by the rules of S3 */

struct s3 {
  char bucket[256];
  char prefix[S3_MAX_KEY]; /* empty, or ending in '/' */

  /* From the environment. */
  char root[S3_MAX_KEY]; /* the bucket's URL */
  const char *region, *key_id, *secret;
  const char *token, *ca_file; /* or NULL */
};

/* "s3://BUCKET/PREFIX". */
int s3_parse(struct s3 *s3, const char *place, struct error *error);

/* Reads the AWS_* variables. It asks no server for credentials. */
int s3_configure(struct s3 *s3, struct error *error);

/* Gives the URL of the object whose key is the prefix followed by `name`. */
int s3_link(const struct s3 *s3, const char *name, char ret[S3_LINK_SIZE],
            struct error *error);

/*
 * Makes a link that anyone can open for so many seconds. It holds the key's id
 * and the session's token, but not the secret.
 */
int s3_presign(const struct s3 *s3, const char *link, time_t now,
               uint64_t seconds, char ret[S3_SIGNED_LINK_SIZE],
               struct error *error);

/* Tries again while the store is busy or cannot be reached. */
int s3_put(const struct s3 *s3, const char *link, const char *content_type,
           const char *data, size_t size, struct error *error);

#endif
