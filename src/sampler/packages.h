// SPDX-License-Identifier: MIT
/* Which Debian package has the debug symbols of a file. */
#ifndef CGPERF_SAMPLER_PACKAGES_H
#define CGPERF_SAMPLER_PACKAGES_H

#include <stdbool.h>

#define PACKAGE_NAME_SIZE 128

/* It goes by the package that has a file of that path on this host, if any. */
bool find_debug_package(const char *path, char ret[PACKAGE_NAME_SIZE]);

#endif
