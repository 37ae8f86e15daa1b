// SPDX-License-Identifier: MIT
/* Where the server listens, and whom it lets in. */
#ifndef CGPERF_SERVICE_ACCESS_H
#define CGPERF_SERVICE_ACCESS_H

#include "base/log.h"

#include <netinet/in.h>

#define TOKEN_MIN_LENGTH 16
#define TOKEN_MAX_LENGTH 256

struct address {
  socklen_t size; /* 0 if there is none */
  union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
  } socket;
  char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* `host` is numeric or "localhost", so that we never wait for DNS. */
int address_parse(const char *host, const char *port, struct address *ret,
                  struct error *error);
bool address_is_loopback(const struct address *address);

/*
 * Whether a Host header names this machine's loopback. A web page that points
 * its own name at 127.0.0.1 cannot send such a one.
 */
bool host_header_is_loopback(const char *header);

/* Padded with zeros; empty if there is none. */
struct token {
  char text[TOKEN_MAX_LENGTH + 1];
};

/* Takes a file's text. A byte order mark and surrounding space are dropped. */
int token_parse(const char *text, struct token *ret, struct error *error);

/* The same for a file. It logs a warning if every user can read that. */
int token_load(const char *path, struct token *ret, struct error *error);

/* Compares in constant time. An empty token matches nothing. */
bool token_matches(const struct token *token, const char *offered);

#endif
