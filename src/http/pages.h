// SPDX-License-Identifier: MIT
/* The HTML of the pages. Each has its styles and scripts inside it. */
#ifndef CGPERF_HTTP_PAGES_H
#define CGPERF_HTTP_PAGES_H

#include "service/messages.h"

/* The loads are sorted. */
void page_write_index(const struct roster *targets, const loads_t *loads,
                      FILE *out);

/* Its script fetches the timeline and the profiles. */
void page_write_target(const char *target, FILE *out);

/* It links to the index, and to the page of `target` unless that is NULL. */
void page_write_error(const char *text, const char *target, FILE *out);

#endif
