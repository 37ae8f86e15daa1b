// SPDX-License-Identifier: MIT
/* One HTTP request with libcurl, limited in time and size. */
#ifndef CGPERF_RUN_HTTP_H
#define CGPERF_RUN_HTTP_H

#include "base/array.h"
#include "base/log.h"

#include <curl/curl.h>
#include <stdint.h>

struct http_request {
  CURL *curl; /* for further options */
  struct curl_slist *headers;
  size_t limit; /* of the body */
  bool out_of_memory, too_large;

  /* The answer. The body is also a string. */
  long code;
  ARRAY(char) body;
};

/*
 * Follows no redirect, and takes no proxy to this host. `ca_file` may be NULL.
 * Call http_done() even if it fails.
 */
int http_init(struct http_request *request, const char *url,
              const char *ca_file, size_t limit, struct error *error);
void http_done(struct http_request *request);

void http_header(struct http_request *request, const char *format, ...)
    PRINTF_LIKE(2);

/*
 * Returns 0 for an answer of any code, -ECANCELED once `cancel` (which may
 * be -1) is readable, or -ECONNREFUSED if nobody is there. No error repeats
 * the URL.
 */
int http_perform(struct http_request *request, uint64_t timeout, int cancel,
                 struct error *error);

#endif
