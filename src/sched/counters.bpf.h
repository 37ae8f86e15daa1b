// SPDX-License-Identifier: MIT
/* Charges a CPU's shared perf counters to the cgroup that has had the CPU. */
#ifndef CGPERF_SCHED_COUNTERS_BPF_H
#define CGPERF_SCHED_COUNTERS_BPF_H

#include "sched/rows.bpf.h"

#define MAX_ERRNO 4095

/* User space fills this with nr_events for each CPU. */
struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(int));
} events SEC(".maps");

/*
 * From a cgroup's id to the sets that nobody counts for it, as in `leaders`. A
 * read can take microseconds, so a set is read only at a switch to or from a
 * cgroup that wants it. A cgroup that is not here wants them all.
 */
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(key_size, sizeof(__u64));
  __uint(value_size, sizeof(__u64));
} unwanted_sets SEC(".maps");

static __always_inline void charge_word(struct cpu_state *cpu,
                                        struct cgroup_row *row, __u32 word,
                                        __u64 now) {
  if (word >= SCHED_MAX_WORDS || word >= config.nr_words)
    return;
  if (row)
    row->words[word] += now - cpu->last_words[word];
  cpu->last_words[word] = now;
}

/* Two clocks that are read one after the other differ by less than this. */
#define CLOCK_SLACK_NS 20000

/* Charges a set's time enabled and its time running, which its clock has
 * counted. */
static __always_inline void charge_times(struct cpu_state *cpu,
                                         struct cgroup_row *row, __u32 word,
                                         __u64 clock) {
  if (word >= SCHED_MAX_WORDS - 1)
    return;

  __u64 now = bpf_ktime_get_ns();
  __u64 enabled = now - cpu->last_words[word];
  __u64 running = clock - cpu->last_words[word + 1];

  /* It ran all the time. NTP can also make the two differ, by 0.05%. */
  if (running && enabled < running + running / 1024 + CLOCK_SLACK_NS)
    cpu->last_words[word] = now - running;
  charge_word(cpu, row, word, now);
  charge_word(cpu, row, word + 1, clock);
}

/*
 * Adds what the counters have gained since the last call to a cgroup's row.
 * `next` is the cgroup that has the CPU from now on.
 */
__noinline int charge_counters(__u64 cgroup, __u64 next, __u64 time) {
  struct cpu_state *cpu = this_cpu();
  if (!cpu || !cpu->measured)
    return 0;

  struct cgroup_row *row = cgroup_row_of(cpu, cgroup);
  const __u64 *unwanted = bpf_map_lookup_elem(&unwanted_sets, &next);
  __u64 before = cpu->unread;

  cpu->unread = unwanted ? *unwanted : 0;
  if (row)
    row->unread |= before;

  __u64 skipped = before & cpu->unread;
  __u32 first = cpu->id * config.nr_events, word = 0;
  bool failed = false, skips = false;

  for (__u32 i = 0; i < SCHED_MAX_EVENTS && i < config.nr_events; i++) {
    struct bpf_perf_event_value now;
    bool leads = config.leaders >> i & 1;

    if (leads)
      skips = skipped >> i & 1;
    if (skips) {
      word += leads ? 3 - config.has_clocks : 1;
      continue;
    }

    /* The times are the same for a whole set, and cost extra to read. */
    if (leads && !config.has_clocks) {
      failed = bpf_perf_event_read_value(&events, first + i, &now, sizeof(now));
      charge_word(cpu, row, word++, now.enabled);
      charge_word(cpu, row, word++, now.running);
    } else {
      now.counter = bpf_perf_event_read(&events, first + i);
      failed = now.counter >= (__u64)-MAX_ERRNO;
    }
    if (failed)
      break;
    if (leads && config.has_clocks) {
      charge_times(cpu, row, word, now.counter);
      word += 2;
    } else {
      charge_word(cpu, row, word++, now.counter);
    }
  }

  /* After a failure, the next differences are wrong as well. */
  open_side(cpu)->lost[TABLE_CGROUPS] += failed | cpu->counters_failed;
  cpu->counters_failed = failed;
  cpu->counted_until = time;
  return 0;
}

/*
 * The CPU went from its owner to `successor` at the time `changed`, and we did
 * not see that. The counts cannot be split, so the longer turn gets them. User
 * space withholds a cgroup's counts if the other turn could matter to them.
 */
__noinline int charge_counters_of_two(__u64 successor, __u64 changed,
                                      __u64 now) {
  struct cpu_state *cpu = this_cpu();
  if (!cpu || changed < cpu->counted_until)
    return 0;

  __u64 first = changed - cpu->counted_until, second = now - changed;
  /* A set that was not read for the owner has no start for the successor. */
  bool to_successor = first < second && !cpu->unread;
  __u64 misplaced = to_successor ? first : second;
  struct cgroup_row *row = cgroup_row_of(cpu, cpu->owner);

  if (row)
    row->doubtful += misplaced;
  row = cgroup_row_of(cpu, successor);
  if (row)
    row->doubtful += misplaced;
  return charge_counters(to_successor ? successor : cpu->owner, successor, now);
}

#endif
