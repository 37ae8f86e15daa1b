// SPDX-License-Identifier: MIT
/* Prints a report, and writes its files. */
#ifndef CGPERF_CLI_PUBLISH_H
#define CGPERF_CLI_PUBLISH_H

#include "cli/runs.h"
#include "report/page.h"

/* A report in all its forms. */
struct publication {
  /* It goes into this run's folder, or beside the runs. */
  const struct digest *home;
  const char *name;
  const void *subject;
  void (*put_page)(const void *subject, struct page *page);
  void (*put_json)(const void *subject, yajl_gen json);
};

enum printing { PRINT_NOTHING, PRINT_MARKDOWN, PRINT_JSON };

/* Prints it even if its files cannot be written. */
enum exit_status publish(const struct publication *publication,
                         enum printing printing);

/* analyze.c */
enum exit_status analyze(char *const *arguments, size_t count,
                         enum printing printing);

static inline enum printing printing_for(const struct options *options) {
  return options->json ? PRINT_JSON : PRINT_MARKDOWN;
}

#endif
