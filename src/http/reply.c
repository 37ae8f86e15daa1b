// SPDX-License-Identifier: MIT
#include "http/reply.h"

#include "base/text.h"
#include "http/pages.h"

#include <string.h>

/* A page has its own script and styles, and asks only this server for data. */
#define POLICY                                                                 \
  "default-src 'none'; script-src 'unsafe-inline'; style-src "                 \
  "'unsafe-inline'; "                                                          \
  "connect-src 'self'; img-src data:"

const char *header_of(struct MHD_Connection *connection, const char *name) {
  return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

bool wants_page(struct MHD_Connection *connection) {
  const char *accepted = header_of(connection, "Accept");

  return accepted && text_after(accepted, "text/html,application/xhtml+xml");
}

enum MHD_Result reply(struct MHD_Connection *connection, unsigned code,
                      const char *content_type, const char *body, size_t size,
                      struct header extra) {
  const struct header headers[] = {
      {"Content-Type", content_type},
      {"X-Content-Type-Options", "nosniff"},
      {"Content-Security-Policy", POLICY},
      {"Cache-Control", "no-store"},
      {"Connection", "close"}, /* an idle one would count against the limit */
      /* Only with this does `go tool pprof` show the text of an error. */
      {code >= MHD_HTTP_BAD_REQUEST ? "X-Go-Pprof" : NULL, "1"},
      extra};
  struct MHD_Response *response = MHD_create_response_from_buffer(
      size, (void *)body, MHD_RESPMEM_MUST_COPY);
  bool whole = response;

  for (size_t i = 0; whole && i < COUNT_OF(headers); i++)
    if (headers[i].name)
      whole =
          MHD_add_response_header(response, headers[i].name, headers[i].value);

  enum MHD_Result result =
      whole ? MHD_queue_response(connection, code, response) : MHD_NO;
  if (response)
    MHD_destroy_response(response);
  return result;
}

enum MHD_Result refuse(struct MHD_Connection *connection, unsigned code,
                       const char *text, const char *target) {
  char body[8192] = "";
  struct header extra = {0};
  FILE *page =
      wants_page(connection) ? fmemopen(body, sizeof(body) - 1, "w") : NULL;

  if (code == MHD_HTTP_UNAUTHORIZED)
    extra = (struct header){"WWW-Authenticate", "Basic realm=\"cgperf\""};
  if (code == MHD_HTTP_METHOD_NOT_ALLOWED)
    extra = (struct header){"Allow", "GET"};
  if (page) {
    page_write_error(text, target, page);
    fclose(page);
    return reply(connection, code, CONTENT_HTML, body, strlen(body), extra);
  }
  text_format(body, sizeof(body) - 1, "%s", text);
  text_make_printable(body);
  text_append(body, sizeof(body), "\n");
  return reply(connection, code, CONTENT_TEXT, body, strlen(body), extra);
}
