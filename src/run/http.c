// SPDX-License-Identifier: MIT
#include "run/http.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdarg.h>
#include <string.h>

#define CONNECT_TIMEOUT_MS 10000L
#define POLL_MS 1000

static size_t receive(char *data, size_t one, size_t size, void *context) {
  struct http_request *request = context;

  (void)one;
  request->too_large = size > request->limit - request->body.count;
  if (request->too_large)
    return 0;
  if (array_reserve(&request->body, size + 1) < 0) {
    request->out_of_memory = true;
    return 0;
  }
  memcpy(request->body.items + request->body.count, data, size);
  request->body.count += size;
  request->body.items[request->body.count] = '\0';
  return size;
}

static bool is_to_this_host(const char *url) {
  CURLU *parts = curl_url();
  char *host = NULL;

  bool local =
      parts && !curl_url_set(parts, CURLUPART_URL, url, 0) &&
      !curl_url_get(parts, CURLUPART_HOST, &host, 0) &&
      (text_has_word("localhost [::1]", " ", host) ||
       (text_after(host, "127.") && text_is_made_of(host, TEXT_DIGITS ".")));
  curl_free(host);
  curl_url_cleanup(parts);
  return local;
}

int http_init(struct http_request *request, const char *url,
              const char *ca_file, size_t limit, struct error *error) {
  CURL *curl = curl_easy_init();

  *request = (struct http_request){.curl = curl, .limit = limit};
  if (!curl || array_reserve(&request->body, 1) < 0 ||
      curl_easy_setopt(curl, CURLOPT_URL, url) ||
      curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") ||
      curl_easy_setopt(curl, CURLOPT_USERAGENT, "cgperf/" CGPERF_VERSION) ||
      (ca_file && curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file)) ||
      (is_to_this_host(url) && curl_easy_setopt(curl, CURLOPT_PROXY, "")))
    return fail_errno(error, -ENOMEM);
  *request->body.items = '\0';
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
  return 0;
}

void http_done(struct http_request *request) {
  curl_easy_cleanup(request->curl);
  curl_slist_free_all(request->headers);
  free(request->body.items);
}

void http_header(struct http_request *request, const char *format, ...) {
  struct curl_slist *headers = NULL;
  va_list args;
  char *line;

  va_start(args, format);
  if (vasprintf(&line, format, args) >= 0) {
    headers = curl_slist_append(request->headers, line);
    free(line);
  }
  va_end(args);
  if (headers)
    request->headers = headers;
  else
    request->out_of_memory = true;
}

static CURLcode transfer(CURLM *multi, int cancel) {
  struct curl_waitfd wait = {.fd = cancel, .events = CURL_WAIT_POLLIN};
  int running;

  while (curl_multi_perform(multi, &running) == CURLM_OK) {
    if (!running) {
      const CURLMsg *message = curl_multi_info_read(multi, &running);
      return message ? message->data.result : CURLE_FAILED_INIT;
    }
    if (curl_multi_poll(multi, &wait, cancel >= 0, POLL_MS, NULL) != CURLM_OK)
      break;
    if (wait.revents)
      return CURLE_ABORTED_BY_CALLBACK;
  }
  return CURLE_OUT_OF_MEMORY;
}

static int explain(const struct http_request *request, CURLcode result,
                   uint64_t timeout, struct error *error) {
  long sent = 0;

  curl_easy_getinfo(request->curl, CURLINFO_REQUEST_SIZE, &sent);
  if (request->too_large)
    return fail(error, EFBIG, "the answer is too large: over %zu MiB",
                request->limit >> 20);
  if (request->out_of_memory)
    return fail_errno(error, -ENOMEM);
  if (result == CURLE_OPERATION_TIMEDOUT && sent)
    return fail(error, ETIMEDOUT, "no whole answer within %g s",
                clock_seconds(timeout));

  switch (result) {
  case CURLE_ABORTED_BY_CALLBACK:
    return fail_errno(error, -ECANCELED);
  case CURLE_COULDNT_RESOLVE_HOST:
  case CURLE_COULDNT_CONNECT:
  case CURLE_OPERATION_TIMEDOUT:
  /* A forwarded port accepts, and hangs up if nothing is behind it. */
  case CURLE_GOT_NOTHING:
  case CURLE_SEND_ERROR:
  case CURLE_RECV_ERROR:
    return fail(error, ECONNREFUSED, "%s", curl_easy_strerror(result));
  default:
    return fail(error, EIO, "%s", curl_easy_strerror(result));
  }
}

int http_perform(struct http_request *request, uint64_t timeout, int cancel,
                 struct error *error) {
  CURLcode result = CURLE_OUT_OF_MEMORY;
  CURLM *multi = curl_multi_init();
  CURL *curl = request->curl;

  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, request->headers);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(timeout / NS_PER_MS));
  if (multi && !request->out_of_memory && !curl_multi_add_handle(multi, curl)) {
    result = transfer(multi, cancel);
    curl_multi_remove_handle(multi, curl);
  }
  curl_multi_cleanup(multi);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &request->code);
  return result == CURLE_OK ? 0 : explain(request, result, timeout, error);
}
