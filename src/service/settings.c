// SPDX-License-Identifier: MIT
#include "service/settings.h"

#include "base/text.h"

#include <errno.h>
#include <string.h>

int profile_settings_check(const struct profile_settings *settings,
                           const struct option_names *names,
                           struct error *error) {
  bool listens = settings->address.size, has_token = *settings->token.text;

  if (settings->continuous && !*settings->directory)
    return fail(error, EINVAL, "%s needs a %s", names->continuous,
                names->directory);
  if (settings->on_notification && !*settings->directory)
    return fail(error, EINVAL, "OnNotification needs a %s", names->directory);
  if (!*settings->cert_file != !*settings->key_file)
    return fail(error, EINVAL, "%s and %s go together", names->cert_file,
                names->key_file);
  if (listens && has_token == settings->allow_anonymous)
    return fail(error, EINVAL, "%s needs either %s or %s", names->listen,
                names->token_file, names->allow_anonymous);
  if (listens && !has_token && !address_is_loopback(&settings->address))
    return fail(error, EINVAL, "%s is only for a loopback address; use %s",
                names->allow_anonymous, names->token_file);
  return 0;
}

int debuginfod_check_urls(const char *urls, struct error *error) {
  const char *at = urls + strspn(urls, " ");

  if (strlen(urls) >= DEBUGINFOD_URLS_SIZE)
    return fail(error, EINVAL, "the URLs may have %d characters at most",
                DEBUGINFOD_URLS_SIZE - 1);
  do {
    if (!text_after(at, "http://") && !text_after(at, "https://"))
      return fail(error, EINVAL,
                  "a debuginfod server is a URL that begins with http:// or "
                  "https://, and not \"%.*s\"",
                  (int)strcspn(at, " "), at);
    at += strcspn(at, " ");
  } while (*(at += strspn(at, " ")));
  return 0;
}
