// SPDX-License-Identifier: MIT
#include "endpoint/routes.h"

#include "base/text.h"
#include "endpoint/index.h"
#include "endpoint/request.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"

/* A flame graph has a script and styles of its own, and needs nothing else. */
#define POLICY                                                                 \
  "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'"

struct header {
  const char *name, *value;
};

/* Takes the response, which may be NULL. The headers end with a NULL name. */
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned code,
                             struct MHD_Response *response,
                             const struct header *headers) {
  static const struct header always[] = {
      {"X-Content-Type-Options", "nosniff"},
      {"Content-Security-Policy", POLICY},
      {"Cache-Control", "no-store"},
      {"Connection", "close"}, /* an idle one would count against the limit */
  };
  bool whole = response;

  for (size_t i = 0; whole && i < COUNT_OF(always); i++)
    whole = MHD_add_response_header(response, always[i].name, always[i].value);
  for (; whole && headers->name; headers++)
    whole = MHD_add_response_header(response, headers->name, headers->value);

  enum MHD_Result result =
      whole ? MHD_queue_response(connection, code, response) : MHD_NO;
  if (response)
    MHD_destroy_response(response);
  return result;
}

static struct MHD_Response *text_response(const char *text) {
  return MHD_create_response_from_buffer(strlen(text), (void *)text,
                                         MHD_RESPMEM_MUST_COPY);
}

/* As Go does it: only then does `go tool pprof` show the text. */
static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned code,
                              const char *text) {
  struct header headers[] = {
      {"Content-Type", PLAIN_TEXT}, {"X-Go-Pprof", "1"}, {0}, {0}};
  char line[sizeof(struct error) + 1];

  if (code == MHD_HTTP_UNAUTHORIZED)
    headers[2] = (struct header){"WWW-Authenticate", "Basic realm=\"cgperf\""};
  if (code == MHD_HTTP_METHOD_NOT_ALLOWED)
    headers[2] = (struct header){"Allow", "GET"};
  text_format(line, sizeof(line) - 1, "%s", text);
  text_make_printable(line);
  text_append(line, sizeof(line), "\n");
  return reply(connection, code, text_response(line), headers);
}

static const char *header_of(struct MHD_Connection *connection,
                             const char *name) {
  return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static bool has_token(struct MHD_Connection *connection,
                      const struct token *token) {
  static const char bearer[] = "Bearer ";
  const char *header = header_of(connection, "Authorization");
  char *password = NULL;

  if (header && strncasecmp(header, bearer, strlen(bearer)) == 0) {
    header += strlen(bearer);
    return token_matches(token, header + strspn(header, " "));
  }
  char *user = MHD_basic_auth_get_username_password(connection, &password);
  bool matches = token_matches(token, password);
  MHD_free(user);
  MHD_free(password);
  return matches;
}

static enum MHD_Result send_index(const struct recorder *recorder,
                                  struct MHD_Connection *connection) {
  static const struct header headers[] = {
      {"Content-Type", "text/html; charset=utf-8"}, {0}};
  struct roster roster = {0};

  char *page = recorder->get_roster(recorder->data, &roster) == 0
                   ? index_page(&roster)
                   : NULL;
  roster_done(&roster);
  enum MHD_Result result =
      page
          ? reply(connection, MHD_HTTP_OK, text_response(page), headers)
          : refuse(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, "out of memory");
  free(page);
  return result;
}

static int open_response(const char *path, struct MHD_Response **ret,
                         struct error *error) {
  struct stat file;

  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return fail(error, EIO, "cannot open %s: %s", path, strerror(errno));
  *ret = fstat(fd, &file) == 0
             ? MHD_create_response_from_fd64((uint64_t)file.st_size, fd)
             : NULL;
  if (*ret)
    return 0;
  close(fd);
  return fail_errno(error, -ENOMEM);
}

static int record(const struct routes *routes,
                  struct MHD_Connection *connection, const struct order *order,
                  struct MHD_Response **ret, struct error *error) {
  const union MHD_ConnectionInfo *info =
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
  struct recording recording = {.parent = routes->scratch,
                                .max_file_size = RECORDING_MAX_FILE_SIZE,
                                .client = info ? info->connect_fd : -1};

  int status = recording_make(&recording, routes->recorder, order, error);
  if (status == 0)
    status = open_response(
        recording.files[order->formats[FORMAT_SVG] ? FORMAT_SVG : FORMAT_PPROF],
        ret, error);
  recording_done(&recording);
  return status;
}

static enum MHD_Result send_profile(struct MHD_Connection *connection,
                                    const struct order *order,
                                    struct MHD_Response *response) {
  char disposition[64];
  bool graph = order->formats[FORMAT_SVG];

  text_format(disposition, sizeof(disposition), "%s; filename=\"%s\"",
              graph ? "inline" : "attachment",
              graph                             ? "flamegraph.svg"
              : strcmp(order->type, "cpu") == 0 ? "profile"
                                                : order->type);
  const struct header headers[] = {
      {"Content-Type", graph ? "image/svg+xml" : "application/octet-stream"},
      {"Content-Disposition", disposition},
      {0}};
  return reply(connection, MHD_HTTP_OK, response, headers);
}

static enum MHD_Result send_recording(struct routes *routes,
                                      struct MHD_Connection *connection,
                                      const struct order *order) {
  size_t most = routes->recorder->settings->max_recordings;
  struct MHD_Response *response = NULL;
  struct error error;

  size_t running = routes->recordings;
  do {
    if (running >= most) {
      fail(&error, EBUSY,
           "too many recordings at once (MaxRecordings is %zu); try again",
           most);
      return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE, error.text);
    }
  } while (!atomic_compare_exchange_weak(&routes->recordings, &running,
                                         running + 1));
  int status = record(routes, connection, order, &response, &error);
  routes->recordings--;

  if (status == 0)
    return send_profile(connection, order, response);
  if (status == -ECANCELED)
    return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                  "the recording was cancelled");
  if (status == -ESRCH)
    return refuse(connection, MHD_HTTP_NOT_FOUND, error.text);
  return refuse(connection,
                status == -ETIMEDOUT ? MHD_HTTP_GATEWAY_TIMEOUT
                                     : MHD_HTTP_INTERNAL_SERVER_ERROR,
                error.text);
}

static enum MHD_Result add_parameter(void *query, enum MHD_ValueKind kind,
                                     const char *name, const char *value) {
  (void)kind;
  query_add(query, name, value);
  return MHD_YES;
}

static enum MHD_Result answer(struct routes *routes,
                              struct MHD_Connection *connection,
                              const char *path, const char *method) {
  struct query query = {0};
  struct request request;
  struct error error;

  MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_parameter,
                            &query);
  int status = request_parse(
      path, &query, routes->recorder->settings->max_seconds, &request, &error);
  if (status < 0)
    return refuse(connection,
                  status == -ENOENT ? MHD_HTTP_NOT_FOUND : MHD_HTTP_BAD_REQUEST,
                  error.text);

  /* Profiles come with their names, and an address alone has no process. */
  if (request.route == ROUTE_SYMBOL)
    return reply(connection, MHD_HTTP_OK, text_response("num_symbols: 0\n"),
                 (struct header[]){{"Content-Type", PLAIN_TEXT}, {0}});
  if (strcmp(method, MHD_HTTP_METHOD_GET) != 0)
    return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET");
  if (request.route == ROUTE_TO_INDEX)
    return reply(connection, MHD_HTTP_FOUND, text_response(""),
                 (struct header[]){{"Location", INDEX_PATH}, {0}});
  if (request.route == ROUTE_INDEX)
    return send_index(routes->recorder, connection);
  return send_recording(routes, connection, &request.order);
}

/*
 * Sets the state only for one who is let in: once the library is stopping, it
 * drops a refusal and calls again.
 */
static enum MHD_Result admit(struct routes *routes,
                             struct MHD_Connection *connection, void **state) {
  const struct profile_settings *settings = routes->recorder->settings;

  if (!settings->allow_anonymous && !has_token(connection, &settings->token))
    return refuse(connection, MHD_HTTP_UNAUTHORIZED,
                  "send the token of TokenFile, as a Bearer token or as a "
                  "Basic password");
  if (settings->allow_anonymous &&
      !host_header_is_loopback(header_of(connection, "Host")))
    return refuse(connection, MHD_HTTP_FORBIDDEN,
                  "without a token the Host must be localhost, or a loopback "
                  "address");
  if (routes->connections > settings->max_connections)
    return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                  "too many connections (see MaxConnections); try again");
  *state = routes;
  return MHD_YES;
}

/* Is called for the head, for each part of a body, and then once more. */
enum MHD_Result routes_handle(void *data, struct MHD_Connection *connection,
                              const char *path, const char *method,
                              const char *version, const char *body,
                              size_t *body_size, void **state) {
  (void)version;
  (void)body;
  if (!*state)
    return admit(data, connection, state);
  if (*body_size) {
    *body_size = 0;
    return MHD_YES;
  }
  return answer(data, connection, path, method);
}
