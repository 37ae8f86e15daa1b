// SPDX-License-Identifier: MIT
#include "stacks/site.h"

#include "base/hash.h"

#include <string.h>

#define MAX_LINE_BYTES ((size_t)24 << 20)

struct site *sites_get(struct sites *sites, uint64_t owner, uint64_t key,
                       bool *ret_is_new) {
  uint64_t slot =
      (owner * HASH_MULTIPLIER + key) * HASH_MULTIPLIER >> (64 - PLACE_BITS);
  struct site *site = &sites->slots[slot];

  /* One stack has far fewer sites than there are slots, so this ends. */
  while ((*ret_is_new = site->owner != owner || site->key != key) &&
         site->used == sites->stack_number)
    site = &sites->slots[++slot % NR_PLACES];
  if (*ret_is_new) {
    free(site->rule);
    sites->line_bytes -= site->line_bytes;
    *site = (struct site){.owner = owner, .key = key};
  }
  site->used = sites->stack_number;
  return site;
}

static struct iovec part_of(const char *text) {
  return text_part(text ? text : "");
}

int site_describe(struct sites *sites, struct site *site,
                  struct code_place *place, struct channel *out) {
  struct iovec parts[1 + PLACE_TEXTS + 2 * PLACE_MAX_LINES] = {
      {&place->facts, sizeof(place->facts)},
      [1 + PLACE_FILE] = part_of(place->file),
      [1 + PLACE_BUILD_ID] = part_of(place->build_id),
      [1 + PLACE_SYMBOL] = part_of(place->symbol)};
  struct iovec *next = parts + 1 + PLACE_TEXTS;
  size_t count = place->lines ? place->lines->count : 0;

  /*
   * The sampler keeps these texts. Past its room, inlined functions are
   * left out.
   */
  size_t first = count && sites->line_bytes > MAX_LINE_BYTES ? count - 1 : 0;
  for (size_t i = first; i < count; i++) {
    const struct source_line *line = &place->lines->items[i];

    if (i + 1 < count)
      site->line_bytes +=
          (uint32_t)(strlen(line->function) + strlen(line->file));
    place->facts.lines[i - first] = line->number;
    *next++ =
        part_of(place->name && i + 1 == count ? place->name : line->function);
    *next++ = part_of(line->file);
  }
  if (!count) {
    *next++ = part_of(place->name);
    *next++ = part_of(NULL);
  }
  place->facts.nr_lines = (uint16_t)(count ? count - first : 1);
  sites->line_bytes += site->line_bytes;
  place->facts.slot = (uint32_t)(site - sites->slots);
  return channel_put_parts(out, FROM_STACKS_PLACE, parts,
                           (size_t)(next - parts));
}

enum step site_unwind(const struct site *site, struct unwinder *unwinder) {
  switch (site->way) {
  case BY_FRAME_POINTER:
    return unwind_by_frame_pointer(unwinder);
  case BY_RULE:
    return unwind_by_rule(unwinder, site->rule);
  case BY_SIZE:
    return unwind_by_size(unwinder, site->frame_size);
  case BY_SHAPE:
    return unwind_by_shape(unwinder, site->shape);
  case BY_SIGNAL:
    return unwind_signal(unwinder);
  case TO_GOROUTINE:
    return unwind_to_goroutine(unwinder, site->frame_size);
  default:
    return site->way == OUTERMOST ? STEP_OUTERMOST : STEP_LOST;
  }
}
