// SPDX-License-Identifier: MIT
/*
 * The sampler's BPF programs. Each sampler loads only those of its type.
 *
 * The one here takes each sample in perf's place. perf reserves the same room
 * for every stack, 64 KiB at most, in a ring for each CPU. This copies only the
 * pages that the stack uses, into one ring buffer for all CPUs.
 */
#include "sampler/allocs.bpf.h"
#include "sampler/waits.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/*
 * In struct bpf_perf_event_data it follows the registers, of which x86-64
 * has 21. The verifier wants a constant offset, and the barrier keeps the
 * two apart.
 */
static __always_inline __u64 period_of(const __u64 *event) {
  if (constants.nr_registers != COPY_REGISTERS)
    return event[21];

  __u64 period = event[COPY_REGISTERS];
  barrier_var(period);
  return period;
}

/* It returns 0, so that perf writes no sample of its own. */
SEC("perf_event")
int copy_sample(void *event) {
  struct draft draft = {.control = control_if_on(),
                        .task = bpf_get_current_task_btf(),
                        .event = event};

  if (draft.control && is_wanted(&draft)) {
    draft.time = bpf_ktime_get_ns();
    draft.weight = period_of(event);
    copy_thread(&draft, AT_EVENT);
  }
  return 0;
}
