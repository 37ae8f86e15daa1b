// SPDX-License-Identifier: MIT
/* What the kernel writes into a perf ring. */
#ifndef CGPERF_SAMPLER_RECORDS_H
#define CGPERF_SAMPLER_RECORDS_H

#include "sampler/maps.h"
#include "stacks/arch.h"

#include <linux/perf_event.h>

/* What record_parse() expects of the events. */
#define RECORD_ID_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME)
#define RECORD_SAMPLE_FIELDS                                                   \
  (RECORD_ID_FIELDS | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |          \
   PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CGROUP)

struct sample {
  uint64_t period;    /* 0 if it is fixed */
  uint64_t cgroup;    /* its id */
  const char *thread; /* its name, or NULL */
  bool in_kernel, in_guest;
  const uint64_t *kernel; /* the leaf first, among PERF_CONTEXT marks */
  size_t nr_kernel;
  uint64_t abi; /* of the user half; a kernel thread has none */
  uint64_t registers[NR_REGISTERS];
  const char *stack; /* from the stack pointer up */
  size_t stack_size;

  /* Only the BPF programs give these: see `struct copy`. */
  uint64_t id, address_space;
  bool has_all_stack, is_after_call;
  unsigned wait_facts;
  const void *extra;
  size_t extra_size;
};

/*
 * A type of record of our own. In its sample, `id` names the sample to amend,
 * and `period` is the change.
 */
#define RECORD_AMENDMENT (PERF_RECORD_MAX + 1)

/* It points into the bytes that it was parsed from. */
struct record {
  uint32_t type; /* PERF_RECORD_... */
  uint64_t time; /* on clock_now() */
  pid_t pid, tid;
  union {
    struct sample sample;
    struct area area; /* MMAP2 */
    struct {
      const char *name;
      bool is_exec;
    } comm;
    struct {
      uint64_t id;
      const char *path;
    } cgroup;
    pid_t parent; /* FORK and EXIT */
    uint64_t lost;
  };
};

/*
 * The bytes are aligned to 8. `fields` may add PERF_SAMPLE_PERIOD to those
 * above. Returns 0 or -EBADMSG.
 */
int record_parse(const void *bytes, size_t size, uint64_t fields,
                 struct record *ret);

/* Returns 0, or a negative errno that ends the read. */
typedef int record_visitor(void *data, const struct record *record);

/* Where a record keeps its time. */
static inline size_t
record_time_offset(const struct perf_event_header *header) {
  return header->type == PERF_RECORD_SAMPLE ? 16 : header->size - 8U;
}

#endif
