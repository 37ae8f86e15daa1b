// SPDX-License-Identifier: MIT
/* One instruction of a binary: how to unwind from it, and what to call it. */
#ifndef CGPERF_STACKS_SITE_H
#define CGPERF_STACKS_SITE_H

#include "base/channel.h"
#include "stacks/library.h"
#include "stacks/unwind.h"

enum way { BY_FRAME_POINTER, BY_RULE, BY_SIZE, BY_SIGNAL, OUTERMOST, DEAD_END };

/* A zeroed site is empty. */
struct site {
  uint64_t serial; /* of its file */
  uint64_t offset; /* in the file */
  enum way way;
  uint32_t frame_size;
  Dwarf_Frame *rule;
};

/*
 * Fills in an empty site. `names_fd` is from library_names_fd(), or -1 if the
 * file has no binary.
 */
void site_init(struct site *site, const struct code_file *file, int names_fd,
               uint64_t offset);
void site_done(struct site *site);

/* Moves the unwinder, which is at this site, to the caller. */
enum step site_unwind(const struct site *site, struct unwinder *unwinder);

/*
 * Finds its name, and adds a FROM_STACKS_PLACE message. The caller has set the
 * `slot` and `is_program` of the facts.
 */
int site_describe(const struct site *site, const struct code_file *file,
                  int names_fd, struct place_facts facts, struct channel *out);

#endif
