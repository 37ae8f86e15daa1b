// SPDX-License-Identifier: MIT
/* collectd's calls that can be made to fail. */
#include "faults/faults.h"

#include <errno.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
WRAP(plugin_thread_create, EAGAIN, EAGAIN, NOTHING)
/* NOLINTEND(bugprone-reserved-identifier) */
