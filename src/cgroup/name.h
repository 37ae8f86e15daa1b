// SPDX-License-Identifier: MIT
/*
 * Makes target names that are safe for every collectd writer. Texts that must
 * be changed get a hash, to keep them apart.
 */
#ifndef CGPERF_CGROUP_NAME_H
#define CGPERF_CGROUP_NAME_H

#include <stdbool.h>

#define NAME_SIZE 128 /* collectd's limit, with the NUL */
#define NAME_CHARACTERS                                                        \
  "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
#define NAME_SELF "_self"
#define NAME_HOST "_host"
#define NAME_OTHER "_other"

/* Whether it is one of those three, which no cgroup can have. */
bool name_is_reserved(const char *name);

/*
 * Makes a name from any text. If that takes a change, or the text is reserved,
 * a hash of the text is appended.
 */
void name_clean(const char *text, char ret[NAME_SIZE]);

/* As name_clean(), for text that was decoded from `original`. */
void name_clean_decoded(const char *text, const char *original,
                        char ret[NAME_SIZE]);

/* The default name of a cgroup of no known kind: "/a/b" gives "a_b". */
void name_from_path(const char *path, char ret[NAME_SIZE]);

#endif
