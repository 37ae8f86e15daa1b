// SPDX-License-Identifier: MIT
/* Which Debian package has the debug symbols of a file. */
#ifndef CGPERF_SAMPLER_PACKAGES_H
#define CGPERF_SAMPLER_PACKAGES_H

#include <stdbool.h>

#define PACKAGE_NAME_SIZE 128

/*
 * Looks for the package that has a file of this path on this host, and gives
 * the name of the one with its symbols. Returns false if there is none.
 */
bool find_debug_package(const char *path, char ret[PACKAGE_NAME_SIZE]);

#endif
