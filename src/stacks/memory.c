// SPDX-License-Identifier: MIT
#include "stacks/memory.h"

#include "base/hash.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static const char *block_at(const struct process_memory *memory,
                            uint64_t address) {
  struct memory_cache *cache = memory->cache;
  uint64_t hash = (address + memory->owner) * HASH_MULTIPLIER;
  struct memory_block *block = &cache->blocks[(hash >> 40) % MEMORY_BLOCKS];

  if (block->owner != memory->owner || block->address != address ||
      block->batch != cache->batch) {
    block->owner = memory->owner;
    block->address = address;
    block->batch = cache->batch;
    block->is_readable = address <= INT64_MAX &&
                         pread(memory->fd, block->bytes, MEMORY_BLOCK_SIZE,
                               (off_t)address) == MEMORY_BLOCK_SIZE;
  }
  return block->is_readable ? block->bytes : NULL;
}

size_t memory_copy(const struct process_memory *memory, uint64_t address,
                   void *buffer, size_t size) {
  size_t done = 0;

  memory->cache->reads++;
  while (done < size && !memory_is_spent(memory)) {
    size_t skipped = (address + done) % MEMORY_BLOCK_SIZE;
    size_t count = MIN(size - done, MEMORY_BLOCK_SIZE - skipped);
    const char *block = block_at(memory, address + done - skipped);

    if (!block)
      break;
    memcpy((char *)buffer + done, block + skipped, count);
    done += count;
  }
  return done;
}

uint64_t memory_number(const struct process_memory *memory, uint64_t address,
                       size_t size) {
  uint64_t number = 0;

  return memory_copy(memory, address, &number, size) == size ? number : 0;
}

char *memory_text(const struct process_memory *memory, uint64_t address,
                  char *buffer, size_t size) {
  buffer[memory_copy(memory, address, buffer, size - 1)] = '\0';
  return buffer;
}
