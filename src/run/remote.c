// SPDX-License-Identifier: MIT
#include "run/remote.h"

#include "base/text.h"

#include <curl/curl.h>
#include <string.h>

/* A URL that was copied from a browser ends in one of these. */
#define PPROF_PAGES "profile heap allocs flamegraph"
#define PROMETHEUS_PAGES "graph query alerts rules targets"

#define OUR_PARAMETERS "seconds gc debug type"

void label_from(const char *text, char ret[RUN_NAME_SIZE]) {
  size_t length = 0;
  bool gap = false;

  for (; *text && length + 2 < RUN_NAME_SIZE; text++) {
    if (!strchr(TEXT_ALPHANUMERIC, *text) && !(length && strchr(".-", *text))) {
      gap = length > 0;
      continue;
    }
    if (gap)
      ret[length++] = '_';
    ret[length++] = *text;
    gap = false;
  }
  while (length > 0 && strchr("._-", ret[length - 1]))
    length--;
  ret[length] = '\0';
  if (length == 0)
    text_format(ret, RUN_NAME_SIZE, "all");
}

/* A part that the URL lacks is "", and gives false. */
static bool get_part(CURLU *url, CURLUPart part, char ret[REMOTE_SIZE]) {
  char *text = NULL;

  bool found = curl_url_get(url, part, &text, 0) == CURLUE_OK;
  text_format(ret, REMOTE_SIZE, "%s", text ? text : "");
  curl_free(text);
  return found;
}

static void find_base(char path[REMOTE_SIZE], enum remote_kind kind) {
  for (size_t end = strlen(path); end > 0 && path[end - 1] == '/';)
    path[--end] = '\0';

  char *last = strrchr(path, '/');
  if (last &&
      text_has_word(kind == REMOTE_PPROF ? PPROF_PAGES : PROMETHEUS_PAGES, " ",
                    last + 1))
    *last = '\0';
  else if (kind == REMOTE_PPROF && !text_ends_with(path, "/pprof"))
    text_append(path, REMOTE_SIZE, "/debug/pprof");
}

/* Returns the value of `target`, which is in `query`, or NULL. */
static const char *split_query(char *query, char ret[REMOTE_SIZE]) {
  const char *target = NULL;

  while (query) {
    char *value = strsep(&query, "&"), *key = strsep(&value, "=");

    if (!*key || text_has_word(OUR_PARAMETERS, " ", key))
      continue;
    text_append(ret, REMOTE_SIZE, "&%s%s%s", key, value ? "=" : "",
                value ? value : "");
    if (strcmp(key, "target") == 0)
      target = value;
  }
  return target;
}

static bool take_apart(CURLU *url, enum remote_kind kind, struct remote *ret) {
  char part[REMOTE_SIZE], query[REMOTE_SIZE], name[3 * REMOTE_SIZE];

  get_part(url, CURLUPART_SCHEME, part);
  if (!text_has_word("http https", " ", part))
    return false;
  get_part(url, CURLUPART_QUERY, query);
  const char *target = split_query(query, ret->query);

  get_part(url, CURLUPART_HOST, name);
  get_part(url, CURLUPART_PORT, part);
  text_append(name, sizeof(name), " %s %s", part, target ? target : "");
  label_from(name, ret->label);

  ret->has_user = get_part(url, CURLUPART_USER, part);
  get_part(url, CURLUPART_PATH, part);
  find_base(part, kind);
  if (curl_url_set(url, CURLUPART_PATH, part, 0))
    return false;
  curl_url_set(url, CURLUPART_QUERY, NULL, 0);
  curl_url_set(url, CURLUPART_FRAGMENT, NULL, 0);
  get_part(url, CURLUPART_URL, ret->base);
  if (text_ends_with(ret->base, "/")) /* libcurl adds it to an empty path */
    *strrchr(ret->base, '/') = '\0';
  curl_url_set(url, CURLUPART_USER, NULL, 0);
  curl_url_set(url, CURLUPART_PASSWORD, NULL, 0);
  get_part(url, CURLUPART_URL, ret->shown);
  if (target)
    text_append(ret->shown, sizeof(ret->shown), "?target=%s", target);
  return *ret->base;
}

static const char *after_scheme(const char *text) {
  const char *slashes = strstr(text, "://");

  return slashes ? slashes + strlen("://") : text;
}

int remote_parse(const char *text, enum remote_kind kind, struct remote *ret,
                 struct error *error) {
  const char *host = after_scheme(text);

  *ret = (struct remote){0};
  if (strlen(text) > REMOTE_SIZE / 2)
    return fail(error, EINVAL, "a URL has at most %d bytes", REMOTE_SIZE / 2);
  /* libcurl would take the start of the path for the host. */
  if (*host == '/')
    return fail(error, EINVAL, "the URL has no host");
  /* Part of such a password would be taken for the host, and be recorded. */
  if (strchr(host + strcspn(host, "/?#"), '@'))
    return fail(error, EINVAL,
                "write \"/\", \"?\" and \"#\" in a password as %%2F, %%3F and "
                "%%23, and \"@\" after the host as %%40");

  CURLU *url = curl_url();
  if (!url)
    return fail_errno(error, -ENOMEM);

  CURLUcode result = curl_url_set(url, CURLUPART_URL, text, 0);
  if (result == CURLUE_OK && !take_apart(url, kind, ret))
    result = CURLUE_UNSUPPORTED_SCHEME;
  curl_url_cleanup(url);
  if (result != CURLUE_OK)
    return fail(error, EINVAL, "not an http:// or https:// URL: %s",
                curl_url_strerror(result));
  return 0;
}
