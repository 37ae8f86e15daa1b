// SPDX-License-Identifier: MIT
/*
 * Reads the memory of a running process, which is not stopped for it. Nothing
 * that it holds is trusted, and it may have changed since the sample.
 */
#ifndef CGPERF_STACKS_MEMORY_H
#define CGPERF_STACKS_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MEMORY_BLOCK_SIZE 1024
#define MEMORY_BLOCKS 1024
#define MEMORY_READS_FOR_SAMPLE 262144 /* which take some milliseconds */

/* The blocks that were read lately, of all processes. Zeroed, it is empty. */
struct memory_cache {
  uint64_t batch; /* add 1 to have everything read again */
  size_t reads;   /* zero it for each sample; past the limit, all reads fail */
  struct memory_block {
    uint64_t owner, address, batch;
    bool is_readable;
    char bytes[MEMORY_BLOCK_SIZE];
  } blocks[MEMORY_BLOCKS];
};

struct process_memory {
  struct memory_cache *cache;
  uint64_t owner; /* stands for the process; never 0 */
  int fd;         /* its /proc/PID/mem, or -1 */
};

/* Whether a read for this sample may have failed only because of the limit. */
static inline bool memory_is_spent(const struct process_memory *memory) {
  return memory->cache->reads > MEMORY_READS_FOR_SAMPLE;
}

/* Returns how many bytes it could read. */
size_t memory_copy(const struct process_memory *memory, uint64_t address,
                   void *buffer, size_t size);

/* An unsigned number of up to 8 bytes, or 0 if it cannot be read. */
uint64_t memory_number(const struct process_memory *memory, uint64_t address,
                       size_t size);

static inline uint64_t memory_pointer(const struct process_memory *memory,
                                      uint64_t address) {
  return memory_number(memory, address, sizeof(uint64_t));
}

/* Reads as much of a C string as fits, and returns `buffer`. */
char *memory_text(const struct process_memory *memory, uint64_t address,
                  char *buffer, size_t size);

/* Bytes that are read one by one. Past the end, they are 0. */
struct byte_stream {
  const struct process_memory *memory;
  uint64_t at, end;
};

static inline uint8_t stream_byte(struct byte_stream *stream) {
  uint8_t byte = 0;

  if (stream->at < stream->end &&
      !memory_copy(stream->memory, stream->at++, &byte, 1))
    stream->at = stream->end;
  return byte;
}

#endif
