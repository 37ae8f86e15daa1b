// SPDX-License-Identifier: MIT
/*
 * libcurl 7.88 signs a request as it is written, and does not hash its body. So
 * an upload has no query, and its path is encoded and its body hashed here.
 */
#include "report/s3.h"

#include "base/clock.h"
#include "base/text.h"
#include "run/http.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>

#define DEFAULT_REGION "us-east-1"
#define MAX_ANSWER ((size_t)1 << 20)
#define TIMEOUT (300 * NS_PER_SECOND)
#define TRIES 5
#define FIRST_PAUSE (250 * NS_PER_MS) /* it doubles with each try */
#define MAX_RETRY_AFTER 60            /* seconds */
#define HTTP_TOO_MANY_REQUESTS 429
#define UNRESERVED TEXT_ALPHANUMERIC "._~-"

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
  const char *domain = text_after(s3->region, "cn-")     ? "amazonaws.com.cn"
                       : text_after(s3->region, "eusc-") ? "amazonaws.eu"
                                                         : "amazonaws.com";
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

/* Appends the text, with %XX for each byte that is not one of `kept`. */
static bool append_encoded(char *buffer, size_t size, const char *text,
                           const char *kept) {
  bool fits = true;

  for (; fits && *text; text++)
    fits = text_append(buffer, size, strchr(kept, *text) ? "%c" : "%%%02X",
                       (unsigned char)*text);
  return fits;
}

int s3_link(const struct s3 *s3, const char *name, char ret[S3_LINK_SIZE],
            struct error *error) {
  char key[S3_MAX_KEY];

  if (!text_format(key, sizeof(key), "%s%s", s3->prefix, name))
    return fail(error, EINVAL, "the prefix is too long");
  text_format(ret, S3_LINK_SIZE, "%s/", s3->root);
  append_encoded(ret, S3_LINK_SIZE, key, UNRESERVED "/");
  return 0;
}

struct sha256 {
  unsigned char bytes[SHA256_DIGEST_LENGTH];
};

struct hex {
  char text[2 * SHA256_DIGEST_LENGTH + 1];
};

static struct hex hex_of(const struct sha256 *hash) {
  struct hex hex = {""};

  for (size_t i = 0; i < sizeof(hash->bytes); i++)
    text_append(hex.text, sizeof(hex.text), "%02x", hash->bytes[i]);
  return hex;
}

static bool sign(const void *key, size_t size, const char *text,
                 struct sha256 *ret) {
  struct sha256 result;

  if (!EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, key, size,
                 (const unsigned char *)text, strlen(text), result.bytes,
                 sizeof(result.bytes), NULL))
    return false;
  *ret = result;
  return true;
}

/* AWS Signature Version 4, of a request in its canonical form. */
static bool sign_request(const struct s3 *s3, const char *request,
                         const char *time, const char *scope,
                         struct sha256 *ret) {
  char text[S3_MAX_KEY], parts[128];
  struct sha256 hash;

  text_format(parts, sizeof(parts), "%s", scope);

  char *rest = parts;
  bool done =
      text_format(text, sizeof(text), "AWS4%s", s3->secret) &&
      sign(text, strlen(text), strsep(&rest, "/"), ret) &&
      SHA256((const unsigned char *)request, strlen(request), hash.bytes);
  while (done && rest)
    done = sign(ret, sizeof(*ret), strsep(&rest, "/"), ret);
  return done &&
         text_format(text, sizeof(text), "AWS4-HMAC-SHA256\n%s\n%s\n%s", time,
                     scope, hex_of(&hash).text) &&
         sign(ret, sizeof(*ret), text, ret);
}

/* As a client sends it: without the port, if that is the scheme's own. */
static int host_length(const char *link, const char *host) {
  const char *port = text_after(link, "https:") ? ":443/" : ":80/";
  const char *end = strchr(host, '/'), *colon = end + 1 - strlen(port);

  return (int)((colon > host && text_after(colon, port) ? colon : end) - host);
}

int s3_presign(const struct s3 *s3, const char *link, time_t now,
               uint64_t seconds, char ret[S3_SIGNED_LINK_SIZE],
               struct error *error) {
  const char *host = strstr(link, "://") + strlen("://");
  char time[32], scope[128], query[S3_SIGNED_LINK_SIZE / 2] = "";
  struct sha256 signature;

  strftime(time, sizeof(time), "%Y%m%dT%H%M%SZ",
           gmtime_r(&now, &(struct tm){0}));
  text_format(scope, sizeof(scope), "%.8s/%s/s3/aws4_request", time,
              s3->region);
  text_format(ret, S3_SIGNED_LINK_SIZE, "%s/%s", s3->key_id, scope);

  /* The parameters must be in the order of their names. */
  text_append(query, sizeof(query),
              "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=");
  append_encoded(query, sizeof(query), ret, UNRESERVED);
  text_append(query, sizeof(query),
              "&X-Amz-Date=%s&X-Amz-Expires=%" PRIu64 "%s", time, seconds,
              s3->token ? "&X-Amz-Security-Token=" : "");
  append_encoded(query, sizeof(query), s3->token ? s3->token : "", UNRESERVED);
  if (!text_append(query, sizeof(query), "&X-Amz-SignedHeaders=host"))
    return fail(error, EINVAL, "the AWS credentials are too long for a link");

  text_format(ret, S3_SIGNED_LINK_SIZE,
              "GET\n%s\n%s\nhost:%.*s\n\nhost\nUNSIGNED-PAYLOAD",
              strchr(host, '/'), query, host_length(link, host), host);
  if (!sign_request(s3, ret, time, scope, &signature))
    return fail(error, EIO, "OpenSSL cannot sign the link");
  text_format(ret, S3_SIGNED_LINK_SIZE, "%s?%s&X-Amz-Signature=%s", link, query,
              hex_of(&signature).text);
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
  return fail(
      error,
      request->code >= 500 || request->code == HTTP_TOO_MANY_REQUESTS ? EAGAIN
                                                                      : EACCES,
      "HTTP %ld%s%.*s%s", request->code, length ? " " : "", length, code,
      request->code / 100 == 3 ? "; is AWS_REGION the bucket's?" : "");
}

struct upload {
  const char *link, *content_type, *data;
  size_t size;
  /* In base64. A bucket with Object Lock refuses a body without it. */
  char md5[32];
  struct sha256 sha256;
  curl_off_t
      retry_after; /* the seconds that the last answer asked us to wait */
};

static int put_once(const struct s3 *s3, struct upload *upload,
                    struct error *error) {
  struct http_request request;
  char scope[128];

  text_format(scope, sizeof(scope), "aws:amz:%s:s3", s3->region);

  int status =
      http_init(&request, upload->link, s3->ca_file, MAX_ANSWER, error);
  if (status == 0) {
    CURL *curl = request.curl;

    request.out_of_memory =
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "PUT") ||
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, upload->data) ||
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                         (curl_off_t)upload->size) ||
        curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, scope) ||
        curl_easy_setopt(curl, CURLOPT_USERNAME, s3->key_id) ||
        curl_easy_setopt(curl, CURLOPT_PASSWORD, s3->secret);
    http_header(&request, "Content-Type: %s", upload->content_type);
    http_header(&request, "Content-MD5: %s", upload->md5);
    http_header(&request, "x-amz-content-sha256: %s",
                hex_of(&upload->sha256).text);
    if (s3->token)
      http_header(&request, "x-amz-security-token: %s", s3->token);
    status = http_perform(&request, TIMEOUT, -1, error);
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &upload->retry_after);
  }
  if (status == 0 && request.code / 100 != 2)
    status = refusal(&request, error);
  http_done(&request);
  return status;
}

int s3_put(const struct s3 *s3, const char *link, const char *content_type,
           const char *data, size_t size, struct error *error) {
  struct upload upload = {link, content_type, data, size, .md5 = ""};
  unsigned char md5[EVP_MAX_MD_SIZE];
  size_t length;

  /* MD5 is only a checksum here, so it is asked for even in FIPS mode. */
  if (!EVP_Q_digest(NULL, "MD5", "-fips", data, size, md5, &length) ||
      !SHA256((const unsigned char *)data, size, upload.sha256.bytes))
    return fail(error, EIO, "OpenSSL cannot compute the checksums of %s", link);
  EVP_EncodeBlock((unsigned char *)upload.md5, md5, (int)length);

  for (unsigned tries = 1;; tries++) {
    int status = put_once(s3, &upload, error);

    if (status == 0)
      return 0;
    if (tries == TRIES || (status != -EAGAIN && status != -ECONNREFUSED))
      return fail_in(error, status, "cannot upload %s", link);

    uint64_t asked = (uint64_t)MIN(MAX(upload.retry_after, 0), MAX_RETRY_AFTER);
    struct timespec pause =
        clock_timespec(MAX(FIRST_PAUSE << (tries - 1), asked * NS_PER_SECOND));
    nanosleep(&pause, NULL);
  }
}
