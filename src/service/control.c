// SPDX-License-Identifier: MIT
#include "service/control.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define FOLDER "run/cgperf"
#define SOCKET FOLDER "/profiles"

/* Through our descriptor, since an address has room for only 108 bytes. */
static struct sockaddr_un address_of(const struct host *host) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};

  text_format(address.sun_path, sizeof(address.sun_path), "%s/" SOCKET,
              file_link(host->root).text);
  return address;
}

static int close_with_errno(int fd) {
  int status = -errno;

  if (fd >= 0)
    close(fd);
  return status;
}

static int connect_to_service(const struct host *host) {
  struct sockaddr_un address = address_of(host);
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

  return fd >= 0 &&
                 connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0
             ? fd
             : close_with_errno(fd);
}

int service_socket_open(const struct host *host) {
  struct sockaddr_un address = address_of(host);
  int fd = connect_to_service(host);

  if (fd >= 0) {
    close(fd);
    return -EADDRINUSE;
  }
  mkdirat(host->root, FOLDER, 0755);
  unlinkat(host->root, SOCKET, 0); /* of one that was killed */
  fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  /* The file gets the socket's mode. */
  return fd >= 0 && fchmod(fd, 0600) == 0 &&
                 bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
                 listen(fd, SOMAXCONN) == 0
             ? fd
             : close_with_errno(fd);
}

void service_socket_close(const struct host *host, int listener) {
  if (listener < 0)
    return;
  unlinkat(host->root, SOCKET, 0);
  unlinkat(host->root, FOLDER, AT_REMOVEDIR);
  close(listener);
}

int service_ask_directory(const struct host *host, struct span span,
                          uint64_t patience, struct answer *ret,
                          struct error *error) {
  struct order order = {.kind = ORDER_FLUSH, .span = span, .target = NAME_SELF};
  int connection = connect_to_service(host);

  if (connection == -EACCES)
    return fail(error, EACCES,
                "not allowed to ask the profile service; run as root");
  if (connection < 0)
    return fail(
        error, ENOENT,
        "no profile service with \"Continuous true\" is running; to read a "
        "history all the same, name its Directory with --dir");
  return order_place(connection, &order, clock_now() + patience, -1, ret,
                     error);
}
