// SPDX-License-Identifier: MIT
/*
 * libcurl 7.88 signs a request as it is written. So there is no query, the path
 * is encoded here, and the payload is declared unsigned: TLS guards that.
 */
#include "report/s3.h"

#include "base/clock.h"
#include "base/text.h"
#include "run/http.h"

#include <string.h>
#include <unistd.h>

#define DEFAULT_REGION "us-east-1"
#define MAX_ANSWER ((size_t)1 << 20)
#define TIMEOUT (300 * NS_PER_SECOND)
#define TRIES 3
#define FIRST_PAUSE_US 250000U

int s3_parse(struct s3 *s3, const char *place, struct error *error) {
  const char *rest = text_after(place, "s3://");
  size_t length = rest ? strcspn(rest, "/") : 0;

  *s3 = (struct s3){0};
  if (length == 0 || length >= sizeof(s3->bucket) || *rest == '.' ||
      strspn(rest, TEXT_ALPHANUMERIC "._-") != length)
    return fail(error, EINVAL, "the destination is s3://BUCKET/PREFIX");
  memcpy(s3->bucket, rest, length);
  for (rest += length; *(rest += strspn(rest, "/")); rest += length) {
    length = strcspn(rest, "/");
    if (length <= 2 && strspn(rest, ".") == length)
      return fail(error, EINVAL, "a prefix cannot have \".\" or \"..\" in it");
    if (!text_append(s3->prefix, sizeof(s3->prefix), "%.*s/", (int)length,
                     rest))
      return fail(error, EINVAL, "the prefix is too long");
  }
  return 0;
}

/* The first of two variables that is set and not empty, or NULL. */
static const char *variable(const char *name, const char *other) {
  const char *value = getenv(name);

  return value && *value ? value : other ? variable(other, NULL) : NULL;
}

static int find_root(struct s3 *s3, struct error *error) {
  const char *endpoint = variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
  const char *domain =
      text_after(s3->region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
  bool fits;

  if (endpoint) {
    const char *host = text_after(endpoint, "http://");
    size_t length = strlen(endpoint);

    host = host ? host : text_after(endpoint, "https://");
    /* Without a host, libcurl would take the bucket for one. */
    if (!host || !*host || *host == '/' || strpbrk(endpoint, "@?# \r\n"))
      return fail(error, EINVAL,
                  "AWS_ENDPOINT_URL is http://HOST or https://HOST, with no "
                  "user and no query");
    while (endpoint[length - 1] == '/')
      length--;
    fits = text_format(s3->root, sizeof(s3->root), "%.*s/%s", (int)length,
                       endpoint, s3->bucket);
  } else if (text_is_made_of(s3->bucket, TEXT_LOWER TEXT_DIGITS "-")) {
    fits = text_format(s3->root, sizeof(s3->root), "https://%s.s3.%s.%s",
                       s3->bucket, s3->region, domain);
  } else { /* no certificate covers such a name as a host */
    fits = text_format(s3->root, sizeof(s3->root), "https://s3.%s.%s/%s",
                       s3->region, domain, s3->bucket);
  }
  return fits ? 0 : fail(error, EINVAL, "the endpoint's URL is too long");
}

int s3_configure(struct s3 *s3, struct error *error) {
  const char *region = variable("AWS_REGION", "AWS_DEFAULT_REGION");

  s3->region = region ? region : DEFAULT_REGION;
  s3->key_id = variable("AWS_ACCESS_KEY_ID", NULL);
  s3->secret = variable("AWS_SECRET_ACCESS_KEY", NULL);
  s3->token = variable("AWS_SESSION_TOKEN", NULL);
  s3->ca_file = variable("AWS_CA_BUNDLE", NULL);
  if (!s3->key_id || !s3->secret)
    return fail(error, EINVAL,
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  if (strpbrk(s3->key_id, "\r\n") || strpbrk(s3->secret, "\r\n") ||
      (s3->token && strpbrk(s3->token, "\r\n")))
    return fail(error, EINVAL, "one of the AWS credentials has a line break");
  if (!text_is_made_of(s3->region, TEXT_ALPHANUMERIC "_-") ||
      strlen(s3->region) > 63)
    return fail(error, EINVAL, "AWS_REGION is not the name of a region");
  return find_root(s3, error);
}

int s3_link(const struct s3 *s3, const char *name, char ret[S3_LINK_SIZE],
            struct error *error) {
  char key[S3_MAX_KEY];

  if (!text_format(key, sizeof(key), "%s%s", s3->prefix, name))
    return fail(error, EINVAL, "the prefix is too long");
  text_format(ret, S3_LINK_SIZE, "%s/", s3->root);
  for (const char *at = key; *at; at++)
    text_append(ret, S3_LINK_SIZE,
                strchr(TEXT_ALPHANUMERIC "._~/-", *at) ? "%c" : "%%%02X",
                (unsigned char)*at);
  return 0;
}

/*
 * Only the error's code is told: the rest can quote the key's id and the token.
 */
static int refusal(const struct http_request *request, struct error *error) {
  const char *tag = strstr(request->body.items, "<Code>");
  const char *code = tag ? tag + strlen("<Code>") : "";
  int length = (int)strspn(code, TEXT_UPPER TEXT_LOWER);

  if (code[length] != '<')
    length = 0;
  return fail(error, request->code >= 500 ? EAGAIN : EACCES, "HTTP %ld%s%.*s%s",
              request->code, length ? " " : "", length, code,
              request->code / 100 == 3 ? "; is AWS_REGION the bucket's?" : "");
}

static int put_once(const struct s3 *s3, const char *link,
                    const char *content_type, const char *data, size_t size,
                    struct error *error) {
  struct http_request request;
  char scope[128];

  text_format(scope, sizeof(scope), "aws:amz:%s:s3", s3->region);

  int status = http_init(&request, link, s3->ca_file, MAX_ANSWER, error);
  if (status == 0) {
    CURL *curl = request.curl;

    request.out_of_memory =
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "PUT") ||
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, data) ||
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size) ||
        curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, scope) ||
        curl_easy_setopt(curl, CURLOPT_USERNAME, s3->key_id) ||
        curl_easy_setopt(curl, CURLOPT_PASSWORD, s3->secret);
    http_header(&request, "Content-Type: %s", content_type);
    http_header(&request, "x-amz-content-sha256: UNSIGNED-PAYLOAD");
    if (s3->token)
      http_header(&request, "x-amz-security-token: %s", s3->token);
    status = http_perform(&request, TIMEOUT, -1, error);
  }
  if (status == 0 && request.code / 100 != 2)
    status = refusal(&request, error);
  http_done(&request);
  return status;
}

int s3_put(const struct s3 *s3, const char *link, const char *content_type,
           const char *data, size_t size, struct error *error) {
  for (unsigned tries = 1;; tries++) {
    int status = put_once(s3, link, content_type, data, size, error);

    if (status == 0)
      return 0;
    if (tries == TRIES || (status != -EAGAIN && status != -ECONNREFUSED))
      return fail_in(error, status, "cannot upload %s", link);
    usleep(FIRST_PAUSE_US * tries * tries);
  }
}
