// SPDX-License-Identifier: MIT
/* Uploads to S3 and its likes. No message or link has a credential in it. */
#ifndef CGPERF_REPORT_S3_H
#define CGPERF_REPORT_S3_H

#include "base/log.h"

#include <stddef.h>

#define S3_MAX_KEY 1024
#define S3_LINK_SIZE ((size_t)4 * S3_MAX_KEY)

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

/* `name` follows the prefix. */
int s3_link(const struct s3 *s3, const char *name, char ret[S3_LINK_SIZE],
            struct error *error);

int s3_put(const struct s3 *s3, const char *link, const char *content_type,
           const char *data, size_t size, struct error *error);

#endif
