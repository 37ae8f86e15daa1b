// SPDX-License-Identifier: MIT
/*
 * A site is one instruction, of a binary or of a runtime's bytecode: how to
 * unwind from it, and the slot under which the sampler knows its place.
 */
#ifndef CGPERF_STACKS_SITE_H
#define CGPERF_STACKS_SITE_H

#include "base/channel.h"
#include "stacks/source.h"
#include "stacks/unwind.h"

/* How to unwind from a site: see the steps in unwind.h. */
enum way {
  BY_FRAME_POINTER,
  BY_RULE,
  BY_SIZE,
  BY_SHAPE,
  BY_SIGNAL,
  TO_GOROUTINE,
  OUTERMOST,
  DEAD_END
};

/* What a frame means for those around it. */
enum site_role {
  ROLE_PLAIN,
  ROLE_MAIN,        /* C's main(), which only start-up code calls */
  ROLE_INTERPRETER, /* Python's frames take its place */
  ROLE_CALL_GLUE,   /* it only passes a call from one Python function on */
  ROLE_GREENLET,    /* it switches between the stacks of gevent or eventlet */
  ROLE_HIDDEN,
};

/* Set this in an owner that is a hash, so that it is no serial of a file. */
#define SITE_OF_RUNTIME (UINT64_C(1) << 63)

struct site {
  uint64_t owner; /* stands for its file, method or code object; or 0 */
  uint64_t key;   /* stands for the instruction in that */
  uint64_t used;  /* the number of the last stack that had it */

  enum way way;
  enum site_role role;
  uint32_t frame_size;
  uint32_t line_bytes; /* of the texts of its inlined functions */
  struct frame_shape shape;
  Dwarf_Frame *rule;
};

/*
 * A cache of sites, in which a new one evicts whichever has its slot. Zeroed,
 * it is empty.
 */
struct sites {
  struct site slots[NR_PLACES];
  uint64_t stack_number; /* add 1 before each stack */
  size_t line_bytes;     /* of all slots */
};

/*
 * Finds a site, which keeps its slot until the next stack. If it sets
 * *ret_is_new, the caller must fill the site in and call site_describe().
 */
struct site *sites_get(struct sites *sites, uint64_t owner, uint64_t key,
                       bool *ret_is_new);

/* What the sampler is told about a site. Texts may be NULL. */
struct code_place {
  struct place_facts facts; /* site_describe() sets the slot and the lines */
  const char *file, *build_id;
  const char *symbol; /* of the function that has the frame, still mangled */
  const char *name;   /* of that function, if the last line's will not do */
  const struct source_lines *lines; /* NULL or empty if there is only a name */
};

/* Adds a FROM_STACKS_PLACE message. */
int site_describe(struct sites *sites, struct site *site,
                  struct code_place *place, struct channel *out);

/* Moves the unwinder, which is at this site, to the caller. */
enum step site_unwind(const struct site *site, struct unwinder *unwinder);

#endif
