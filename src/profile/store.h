// SPDX-License-Identifier: MIT
/* The storage of a profile: an arena that is freed whole, and hash indexes. */
#ifndef CGPERF_PROFILE_STORE_H
#define CGPERF_PROFILE_STORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A zeroed arena is empty. */
struct arena {
  struct arena_block *newest;
  size_t left;
};

/* Zeroed memory for anything of 8-byte alignment, or NULL. */
void *arena_take(struct arena *arena, size_t size);
void *arena_copy(struct arena *arena, const void *data, size_t size);
void arena_done(struct arena *arena);

/*
 * Finds ids, which are not 0, by a hash of what they name. Zeroed, it is empty.
 */
struct index {
  struct index_slot *slots;
  size_t count, capacity;
};

#define INDEX_BYTES_PER_ID 32 /* at the most */

/* Gives each id with this hash in turn, then 0. Start with *cursor at 0. */
uint32_t index_next(const struct index *index, uint64_t hash, size_t *cursor);
int index_add(struct index *index, uint64_t hash, uint32_t id);
void index_done(struct index *index);

/* Continues a hash, which may start at 0. */
uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);

#endif
