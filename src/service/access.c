// SPDX-License-Identifier: MIT
#include "service/access.h"

#include "base/file.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_TOKEN_FILE_SIZE 4096

static bool parse_host(const char *host, uint16_t port, struct address *ret) {
  struct in_addr v4;
  struct in6_addr v6;

  *ret = (struct address){0};
  if (strcasecmp(host, "localhost") == 0)
    host = "127.0.0.1";
  if (inet_pton(AF_INET, host, &v4) == 1) {
    ret->socket.v4 = (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = v4};
    ret->size = sizeof(ret->socket.v4);
    text_format(ret->text, sizeof(ret->text), "%s:%u", host, port);
  } else if (inet_pton(AF_INET6, host, &v6) == 1) {
    ret->socket.v6 = (struct sockaddr_in6){
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = v6};
    ret->size = sizeof(ret->socket.v6);
    text_format(ret->text, sizeof(ret->text), "[%s]:%u", host, port);
  }
  return ret->size;
}

int address_parse(const char *host, const char *port, struct address *ret,
                  struct error *error) {
  uint64_t number;

  if (text_to_u64(port, &number) < 0 || number < 1 || number > UINT16_MAX)
    return fail(error, EINVAL, "the port must be from 1 to 65535");
  if (!parse_host(host, (uint16_t)number, ret))
    return fail(error, EINVAL,
                "takes a numeric address, such as \"127.0.0.1\" or \"::1\"");
  return 0;
}

bool address_is_loopback(const struct address *address) {
  if (address->socket.any.sa_family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK(&address->socket.v6.sin6_addr);
  return ntohl(address->socket.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
         IN_LOOPBACKNET;
}

bool host_header_is_loopback(const char *header) {
  char host[INET6_ADDRSTRLEN];
  struct address address;

  if (!header)
    return false;
  bool bracket = *header == '[';
  size_t length = strcspn(header + bracket, bracket ? "]" : ":");
  const char *rest = header + bracket + length;

  if (length >= sizeof(host) || (bracket && *rest++ != ']') ||
      (*rest && (*rest != ':' || !text_is_made_of(rest + 1, TEXT_DIGITS))))
    return false;
  text_format(host, sizeof(host), "%.*s", (int)length, header + bracket);
  return parse_host(host, 0, &address) && address_is_loopback(&address);
}

int token_parse(const char *text, struct token *ret, struct error *error) {
  const char *start;
  size_t length = text_only_word(text, &start);

  if (length < TOKEN_MIN_LENGTH || length > TOKEN_MAX_LENGTH)
    return fail(error, EINVAL,
                "must hold one word of %d to %d ASCII characters, such as "
                "\"openssl rand -hex 16\" prints",
                TOKEN_MIN_LENGTH, TOKEN_MAX_LENGTH);
  *ret = (struct token){0};
  memcpy(ret->text, start, length);
  return 0;
}

int token_load(const char *path, struct token *ret, struct error *error) {
  struct stat file;
  char *text;
  int status =
      file_read_text(AT_FDCWD, path, MAX_TOKEN_FILE_SIZE, &text, error);

  if (status < 0)
    return status;
  status = token_parse(text, ret, error);
  free(text);
  if (status == 0 && stat(path, &file) == 0 && (file.st_mode & S_IROTH))
    log_message(LOG_WARNING, "every user can read the token in %s", path);
  return status;
}

bool token_matches(const struct token *token, const char *offered) {
  struct token padded = {0};
  volatile char difference = 0;

  if (!offered || !*offered ||
      !text_format(padded.text, sizeof(padded.text), "%s", offered))
    return false;
  for (size_t i = 0; i < sizeof(padded.text); i++)
    difference = (char)(difference | (padded.text[i] ^ token->text[i]));
  return difference == 0;
}
