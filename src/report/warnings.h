// SPDX-License-Identifier: MIT
/* The ways in which a run is not whole, and what that means for a verdict. */
#ifndef CGPERF_REPORT_WARNINGS_H
#define CGPERF_REPORT_WARNINGS_H

#include "report/digest.h"
#include "report/page.h"

enum harm {
  HARM_NONE, /* it is only worth knowing */
  /* Data is missing, though the rest may still show a regression. */
  HARM_NO_PASS,
  HARM_NO_VERDICT, /* the runs did not do the same thing */
};

struct warning {
  struct sentence sentence;
  enum harm harm;
};

/* Zeroed, it has none. Free the items of `all`. */
struct run_warnings {
  ARRAY(struct warning) all;
  bool failed; /* memory ran out */
};

/* Adds a warning, and gives its sentence for the caller to write. */
struct sentence *warnings_add(struct run_warnings *warnings, enum harm harm);

/* Adds the warnings that concern one run by itself. */
void warn_of_run(struct run_warnings *warnings, const struct digest *digest);

/* The first of the most harmful ones, or NULL if none does harm. */
const struct warning *warnings_worst(const struct run_warnings *warnings);

void warnings_put_page(const struct run_warnings *warnings, struct page *page);

/* Adds the member "warnings" to the object that is open. */
void warnings_put_json(const struct run_warnings *warnings, yajl_gen json);

#endif
