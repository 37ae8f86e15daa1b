// SPDX-License-Identifier: MIT
/* Sends an HTTP answer, with the headers that every one has. */
#ifndef CGPERF_HTTP_REPLY_H
#define CGPERF_HTTP_REPLY_H

#include <microhttpd.h>
#include <stdbool.h>

#define CONTENT_TEXT "text/plain; charset=utf-8"
#define CONTENT_HTML "text/html; charset=utf-8"

struct header {
  const char *name, *value;
};

/* Copies the body. `extra` is a further header, or has no name. */
enum MHD_Result reply(struct MHD_Connection *connection, unsigned code,
                      const char *content_type, const char *body, size_t size,
                      struct header extra);

/* Whether a browser is asking for a page, and not for a page's data. */
bool wants_page(struct MHD_Connection *connection);

/*
 * Sends an error: to a browser as a page that leads back, and to other clients
 * as one line of text. `target` is one whose page is worth a link, or NULL.
 */
enum MHD_Result refuse(struct MHD_Connection *connection, unsigned code,
                       const char *text, const char *target);

/* NULL if the request has none of that name. */
const char *header_of(struct MHD_Connection *connection, const char *name);

#endif
