// SPDX-License-Identifier: MIT
/* Confines a process that is about to parse bytes which nobody trusts. */
#ifndef CGPERF_BASE_SANDBOX_H
#define CGPERF_BASE_SANDBOX_H

#include "base/log.h"

#define SANDBOX_USER 65534 /* "nobody", and the group "nogroup" */

enum sandbox_kind {
  SANDBOX_FILES,  /* it may also read the files that it is handed */
  SANDBOX_SERVER, /* it may also accept connections and start threads */
};

/*
 * Becomes the user "nobody" where that is allowed, gives up all capabilities,
 * and loads a seccomp filter. From then on the process can compute, and use the
 * sockets that it has. Any other system call, such as one that opens a file or
 * starts a program, fails with EPERM. Call it while there is only one thread.
 */
int sandbox_enter(enum sandbox_kind kind, struct error *error);

/* The same without the filter, for a process that needs the network. */
int sandbox_drop_privileges(struct error *error);

#endif
