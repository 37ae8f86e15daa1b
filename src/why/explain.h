// SPDX-License-Identifier: MIT
/* Puts a diagnosis into plain sentences. */
#ifndef CGPERF_WHY_EXPLAIN_H
#define CGPERF_WHY_EXPLAIN_H

#include "profile/words.h"
#include "why/rules.h"

#define SENTENCE_SIZE 1024
#define MAX_SENTENCES (MAX_UNSEEN + 8)

/* They have no control characters. */
struct sentences {
  size_t count;
  char texts[MAX_SENTENCES][SENTENCE_SIZE];
};

struct cause_text {
  char summary[SENTENCE_SIZE];
  struct sentences evidence;
  char confirm[SENTENCE_SIZE]; /* a command for a shell */
  char relieve[SENTENCE_SIZE];
};

/* It begins with the answer in short, and says how the time was spent. */
void explain_overview(const struct evidence *evidence,
                      const struct diagnosis *diagnosis, struct sentences *ret);

/*
 * What may slow it down, but is none of the kinds of cause. explain_overview()
 * includes these.
 */
void explain_remarks(const struct evidence *evidence,
                     const struct diagnosis *diagnosis,
                     struct sentences *sentences);

void explain_cause(const struct evidence *evidence,
                   const struct diagnosis *diagnosis, const struct cause *cause,
                   struct cause_text *ret);

/* What is different from the history; nothing if there is no history. */
void explain_changes(const struct evidence *evidence,
                     const struct diagnosis *diagnosis, struct sentences *ret);

/* What could not be seen. */
void explain_unseen(const struct evidence *evidence,
                    const struct diagnosis *diagnosis, struct sentences *ret);

/* "One thread was", or "On average 2.5 threads were". */
struct amount format_threads(double time);

/* Adds a sentence, if there is room. */
void sentences_add(struct sentences *sentences, const char *format, ...)
    PRINTF_LIKE(2);

#endif
