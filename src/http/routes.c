// SPDX-License-Identifier: MIT
#include "http/routes.h"

#include "base/text.h"
#include "http/pages.h"
#include "http/reply.h"
#include "http/request.h"
#include "profile/flame.h"
#include "profile/pprof.h"

#include <string.h>
#include <unistd.h>

/* One request that is being answered. */
struct exchange {
  const struct routes *routes;
  struct MHD_Connection *connection;
  struct request request;
  struct answer answer; /* from the service */
  struct error error;
};

/* Asking the service */

static int place_order(struct exchange *exchange) {
  const union MHD_ConnectionInfo *client = MHD_get_connection_info(
      exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
  const struct order *order = &exchange->request.order;
  uint64_t seconds = order->seconds + exchange->routes->settings->timeout;
  int ends[2];

  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
    return fail_errno(&exchange->error, -errno);
  /* If this fails, so does the order. */
  packet_send(exchange->routes->orders, "", 1, ends[1]);
  close(ends[1]);
  return order_place(ends[0], order, clock_now() + seconds * NS_PER_SECOND,
                     client ? client->connect_fd : -1, &exchange->answer,
                     &exchange->error);
}

static bool comes_from_alloy(struct MHD_Connection *connection) {
  const char *agent = header_of(connection, "User-Agent");

  return agent &&
         (text_after(agent, "Alloy/") || text_after(agent, "GrafanaAgent/"));
}

/* Making the body */

static int write_profile(struct exchange *exchange, FILE *out) {
  const struct request *request = &exchange->request;
  const struct answer *answer = &exchange->answer;
  struct profile *profile = NULL;
  char title[NAME_SIZE + 32];
  struct flame flame = {.title = title};
  int status =
      request->order.kind == ORDER_HISTORY
          ? excerpt_merge(&answer->excerpt, &profile, &flame.recorded_ms,
                          &exchange->error)
          : pprof_parse(answer->body, answer->size, &profile, &exchange->error);

  if (status < 0)
    return status;
  text_format(title, sizeof(title), "%s of %s",
              type_titles[request->order.type], request->order.target);
  flame.type = profile->default_type;
  status = request->route == ROUTE_PPROF ? pprof_write(profile, out)
           : request->route == ROUTE_SVG
               ? flame_write(profile, &flame, out)
               : flame_write_data(profile, &flame, out);
  profile_free(profile);
  return status < 0 ? fail_errno(&exchange->error, status) : 0;
}

static int write_body(struct exchange *exchange, FILE *out) {
  const struct request *request = &exchange->request;
  const struct answer *answer = &exchange->answer;

  if (request->route == ROUTE_INDEX)
    page_write_index(&answer->targets, &answer->loads, out);
  else if (request->route == ROUTE_PAGE)
    page_write_target(request->order.target, out);
  else if (request->route == ROUTE_JSON ||
           (request->route == ROUTE_PPROF &&
            request->order.kind != ORDER_HISTORY))
    fwrite(answer->body, 1, answer->size, out);
  else
    return write_profile(exchange, out);
  return 0;
}

/* Answering */

static enum MHD_Result send_body(const struct exchange *exchange,
                                 const char *body, size_t size) {
  const struct order *order = &exchange->request.order;
  enum route route = exchange->request.route;
  char disposition[64];

  text_format(disposition, sizeof(disposition), "%s; filename=\"%s\"",
              route == ROUTE_SVG ? "inline" : "attachment",
              route == ROUTE_SVG        ? "flamegraph.svg"
              : order->type == TYPE_CPU ? "profile"
                                        : type_names[order->type]);

  /* A page's download link has a better name for a stored profile. */
  bool is_file = route == ROUTE_SVG || route == ROUTE_PPROF;
  if (is_file && order->kind != ORDER_RECORD)
    disposition[strcspn(disposition, ";")] = '\0';
  return reply(
      exchange->connection, MHD_HTTP_OK,
      route == ROUTE_SVG                            ? "image/svg+xml"
      : route == ROUTE_PPROF                        ? "application/octet-stream"
      : route == ROUTE_INDEX || route == ROUTE_PAGE ? CONTENT_HTML
                                                    : "application/json",
      body, size,
      (struct header){is_file ? "Content-Disposition" : NULL, disposition});
}

static enum MHD_Result send_failure(struct exchange *exchange, int status) {
  const char *target = exchange->request.order.target;
  unsigned code = MHD_HTTP_INTERNAL_SERVER_ERROR;

  if (status == -ESRCH || status == -ENXIO || status == -ENOENT ||
      status == -ENODATA)
    code = MHD_HTTP_NOT_FOUND;
  if (status == -EBUSY || status == -ECANCELED || status == -EPIPE)
    code = MHD_HTTP_SERVICE_UNAVAILABLE;
  if (status == -ETIMEDOUT)
    code = MHD_HTTP_GATEWAY_TIMEOUT;
  /* In a browser the name came from a link, so another's name would mislead. */
  if (status == -ENXIO && wants_page(exchange->connection))
    fail(&exchange->error, ENXIO,
         "the target \"%s\" is not running: it has stopped, or has never run "
         "here",
         target);
  return refuse(exchange->connection, code, exchange->error.text,
                status == -ENXIO || exchange->request.route == ROUTE_INDEX
                    ? NULL
                    : target);
}

static enum MHD_Result serve(struct exchange *exchange) {
  char *body = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&body, &size);
  int status =
      out ? place_order(exchange) : fail_errno(&exchange->error, -ENOMEM);

  if (status == 0)
    status = write_body(exchange, out);
  if (status == 0 && (fflush(out) != 0 || ferror(out)))
    status = fail_errno(&exchange->error, -ENOMEM);
  answer_done(&exchange->answer);

  enum MHD_Result result = status < 0 ? send_failure(exchange, status)
                                      : send_body(exchange, body, size);
  if (out)
    fclose(out);
  free(body);
  return result;
}

static enum MHD_Result redirect(struct MHD_Connection *connection,
                                const struct request *request) {
  char location[NAME_SIZE + 32] = INDEX_PATH;

  if (request->route == ROUTE_TO_PAGE)
    text_format(location, sizeof(location), "/target/%s/",
                request->order.target);
  return reply(connection, MHD_HTTP_FOUND, CONTENT_TEXT, "", 0,
               (struct header){"Location", location});
}

static enum MHD_Result add_parameter(void *query, enum MHD_ValueKind kind,
                                     const char *name, const char *value) {
  (void)kind;
  query_add(query, name, value);
  return MHD_YES;
}

static enum MHD_Result answer(const struct routes *routes,
                              struct MHD_Connection *connection,
                              const char *path, const char *method) {
  static const char no_symbols[] = "num_symbols: 0\n";
  struct exchange exchange = {.routes = routes, .connection = connection};
  struct request *request = &exchange.request;
  struct query query = {0};

  MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_parameter,
                            &query);

  int status = request_parse(path, &query, routes->settings->max_seconds,
                             date_ms(), request, &exchange.error);
  if (status < 0)
    return refuse(connection,
                  status == -ENOENT ? MHD_HTTP_NOT_FOUND : MHD_HTTP_BAD_REQUEST,
                  exchange.error.text, NULL);
  /* Profiles come with their names, and an address alone has no process. */
  if (request->route == ROUTE_SYMBOL)
    return reply(connection, MHD_HTTP_OK, CONTENT_TEXT, no_symbols,
                 strlen(no_symbols), (struct header){0});
  if (strcmp(method, MHD_HTTP_METHOD_GET) != 0)
    return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET", NULL);
  if (request->route == ROUTE_TO_INDEX || request->route == ROUTE_TO_PAGE)
    return redirect(connection, request);
  request->order.is_alloys_default =
      !request->names_target && comes_from_alloy(connection);
  return serve(&exchange);
}

/* Letting in */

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

/*
 * Sets the state only for one who is let in: once the library is stopping, it
 * drops a refusal and calls again.
 */
static enum MHD_Result admit(struct routes *routes,
                             struct MHD_Connection *connection, void **state) {
  const struct profile_settings *settings = routes->settings;

  if (!settings->allow_anonymous && !has_token(connection, &settings->token))
    return refuse(
        connection, MHD_HTTP_UNAUTHORIZED,
        "this needs the token in TokenFile: in a browser, type it as the "
        "password, with any user name; from a program, send it as a Bearer "
        "token",
        NULL);
  if (settings->allow_anonymous &&
      !host_header_is_loopback(header_of(connection, "Host")))
    return refuse(
        connection, MHD_HTTP_FORBIDDEN,
        "without a token the Host must be localhost, or a loopback address",
        NULL);
  if (routes->connections > settings->max_connections)
    return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                  "too many connections (see MaxConnections); try again", NULL);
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
