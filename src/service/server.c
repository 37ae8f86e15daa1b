// SPDX-License-Identifier: MIT
#include "service/server.h"

#include "base/channel.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define MAX_PEM_SIZE MIB
#define START_PATIENCE_MS 20000
#define END_PATIENCE_MS 2000

static int read_pem(const char *path, char **ret, struct error *error) {
  int status =
      *path ? file_read_text(AT_FDCWD, path, MAX_PEM_SIZE, ret, error) : 0;

  if (status == -EILSEQ) /* more likely DER than UTF-16 */
    fail(error, EILSEQ, "not in PEM format");
  return status < 0 ? fail_in(error, status, "cannot read %s", path) : 0;
}

int server_open(struct server *server, const struct profile_settings *settings,
                struct error *error) {
  const struct address *address = &settings->address;
  int on = 1;

  *server = (struct server){.settings = settings, .listener = -1, .orders = -1};

  int status = read_pem(settings->cert_file, &server->cert, error);
  if (status == 0)
    status = read_pem(settings->key_file, &server->key, error);
  if (status < 0)
    return status;

  int fd = server->listener =
      socket(address->socket.any.sa_family,
             SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  return fd >= 0 &&
                 setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ==
                     0 &&
                 bind(fd, &address->socket.any, address->size) == 0 &&
                 listen(fd, SOMAXCONN) == 0
             ? 0
             : fail_errno(error, -errno);
}

static void close_if_open(int *fd) {
  if (*fd >= 0)
    close(*fd);
  *fd = -1;
}

void server_stop_helper(struct server *server) {
  child_end(&server->helper, END_PATIENCE_MS);
  close_if_open(&server->orders);
}

void server_close(struct server *server) {
  server_stop_helper(server);
  close_if_open(&server->listener);
  free(server->cert);
  free(server->key);
  server->cert = server->key = NULL;
}

static int set_up_helper(const struct server *server, struct channel *setup,
                         struct error *error) {
  const char *zone = getenv("TZ");
  const struct iovec parts[] = {
      {(void *)server->settings, sizeof(*server->settings)},
      text_part(zone ? zone : ":/etc/localtime"),
      text_part(server->cert ? server->cert : ""),
      text_part(server->key ? server->key : "")};
  const char *failure = NULL;
  struct message answer;

  if (channel_put_parts(setup, 0, parts, COUNT_OF(parts)) == 0 &&
      channel_flush(setup) == 0 &&
      channel_await(setup, START_PATIENCE_MS, &answer) > 0)
    failure = message_text(&answer, &(size_t){0});
  if (!failure)
    failure = "the HTTP helper did not start";
  return *failure ? fail(error, EIO, "%s", failure) : 0;
}

int server_start_helper(struct server *server, struct error *error) {
  int setup[2] = {-1, -1}, orders[2] = {-1, -1}, status;

  server_stop_helper(server);
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, setup) < 0 ||
      socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, orders) < 0)
    status = -errno;
  else
    status = child_start_helper(HTTP_HELPER_NAME,
                                (int[]){server->listener, setup[1], orders[1]},
                                3, &server->helper);
  close_if_open(&setup[1]);
  close_if_open(&orders[1]);
  server->orders = orders[0];

  struct channel channel = {.fd = setup[0], .max_size = sizeof(struct error)};
  status = status < 0 ? fail(error, -status, "cannot start the HTTP helper: %s",
                             strerror(-status))
                      : set_up_helper(server, &channel, error);
  channel_close(&channel);
  if (status < 0)
    server_stop_helper(server);
  return status;
}
