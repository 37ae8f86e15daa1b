// SPDX-License-Identifier: MIT
/*
 * A scripted machine for the real library to measure. Time passes only when a
 * test says so, and a task counts the same in each nanosecond that it runs:
 *
 *   cycles            2
 *   instructions      cycles / the task's CPI
 *   cache events      20 references and 5 misses for 1,000 instructions
 *   page faults       1 for each microsecond
 *   memory traffic    4 bytes: 3 are local, and 3 are reads
 *
 * Its /proc, /sys and cgroups are files in the fixture. The other files in this
 * folder answer the system calls that no file can.
 */
#ifndef CGPERF_REPLAY_KERNEL_MACHINE_H
#define CGPERF_REPLAY_KERNEL_MACHINE_H

#include "base/clock.h"
#include "unit.h"

#define NR_CPUS 4 /* 0 and 1 are on socket 0; 2 and 3 are on socket 1 */
#define NR_SOCKETS 2
#define NR_POSSIBLE_CPUS 16
#define MAX_TASKS 16

#define CYCLES_PER_NS 2
#define BYTES_PER_NS 4

#define CGROUP_MOUNT "sys/fs/cgroup"

struct kernel_cgroup {
  uint64_t id;
  struct kernel_cgroup *parent;
  char path[128]; /* "/a/b", or "" for the root */
  bool removed;
  uint64_t usage_ns, system_ns;

  /* Its CPU limit, which has a period of 100 ms. */
  uint64_t throttled_since; /* 0 while it is not throttled */
  uint64_t throttled_ns, refilled;
};

struct task {
  pid_t tid;                    /* 0 for the idle task */
  bool kernel_thread;           /* a test may set it */
  bool asleep_in_queue;         /* likewise: see waits.bpf.h */
  bool migrated;                /* since it last ran */
  struct kernel_cgroup *cgroup; /* NULL once it has exited */
  double cpi;
  unsigned system_percent; /* of its time; a test may set it */
  int cpu;                 /* where it last ran or waited; -1 if nowhere */

  /* What the kernel counts for it. */
  uint64_t start_time, runtime, system_ns, switches, migrations;
  uint64_t worked_ns; /* the part of its runtime that perf sees */
  uint64_t run_delay, last_arrival;
  uint64_t last_queued; /* 0 unless it is waiting for a CPU */

  struct resctrl_group *resctrl_group;
};

/* What the machine has. Zeroed, it has cgroup v2 and a PMU with 4 counters. */
struct hardware {
  bool cgroup_v1;
  bool no_pmu;
  unsigned counters;
  bool hybrid;    /* socket 0 has the PMU cpu_core, and socket 1 cpu_atom */
  unsigned rmids; /* 0: there is no resctrl */
  bool no_psi, no_sched_info;
  const char *cpuinfo; /* one of those below, or NULL for no such file */
  bool slots;          /* the PMU names Intel's top-down events */
};

#define INTEL_IN_A_VM                                                          \
  "vendor_id: GenuineIntel\ncpu family: 6\nmodel: 106\nflags: fpu "            \
  "hypervisor\n"
#define AMD_ZEN(family)                                                        \
  "vendor_id: AuthenticAMD\ncpu family: " #family "\nmodel: 1\n"
#define ARM_PART(part) "CPU implementer: 0x41\nCPU part: " #part "\n"

/* What an event counts in place of its usual rate, which is 0 for a raw code.
 */
struct event_rate {
  uint32_t type;
  uint64_t config;
  double per_cycle;
};

extern struct machine {
  struct hardware has;
  uint64_t now;
  struct task *running[NR_CPUS];
  bool offline[NR_CPUS];
  struct task tasks[MAX_TASKS];
  size_t nr_tasks;

  /* A test may set these at any time. */
  unsigned pmu_percent[NR_CPUS];  /* of the time that a group is on the PMU */
  const struct event_rate *rates; /* up to a zeroed one; or NULL */
  bool guest_owns_pmu;            /* events that count in guests are refused */
  bool amd_counters; /* resctrl says Unavailable where a group has never run */
  bool bpf_reads_no_times;  /* as in Linux 6.12.122 */
  size_t bpf_counter_reads; /* so far */
  bool pmu_counts_nothing;  /* as when a hypervisor filters events */
  bool skips_bpf;           /* no BPF program runs at a switch or a spawn */
  uint64_t wake_ns; /* a task's runtime for waking a CPU, which perf misses */
  const char *verifier_log;   /* the verifier refuses the programs with this */
  bool drops_bpf_records;     /* as when the ring buffer is full */
  int perf_errno, bpf_errno;  /* opening an event or loading BPF fails */
  void (*after_change)(void); /* called after each function below */
} machine;

/* Fills the fixture, which must be empty. All CPUs are online and idle. */
void machine_boot(struct hardware hardware);

/* Paths are like "/a/b". Both include what is missing above, or is below. */
struct kernel_cgroup *make_cgroup(const char *path);
void remove_cgroup(const char *path);

/* Writes one of a cgroup's files, such as memory.current. */
void cgroup_file(const char *path, const char *name, const char *format, ...)
    PRINTF_LIKE(3);

/* A new task, which sleeps. Its cgroup is made if it is missing. */
struct task *spawn(const char *cgroup, double cpi);
void end_task(struct task *task);

/* The same for a child of `parent`, which has its RMID and is then moved. */
struct task *launch(const struct task *parent, const char *cgroup);

/* `mover` writes the task to cgroup.procs. It is running, or NULL for CPU 0. */
void move_task(struct task *task, const char *cgroup, const struct task *mover);

/*
 * The task runs on the CPU from now on, and the one before goes to sleep. With
 * NULL, the CPU is idle.
 */
void switch_to(int cpu, struct task *task);

/* The same, but the one before is still ready to run, and waits there. */
void preempt_with(int cpu, struct task *task);

/* The task waits for that CPU from now on. It may have waited for another. */
void queue_on(int cpu, struct task *task);

/* A CPU limit begins or ends throttling. The test takes the tasks off the CPU.
 */
void throttle(const char *cgroup);
void unthrottle(const char *cgroup);

/* As when the map of tasks is full. */
void evict_bpf_notes(const struct task *task);

void pass_ms(uint64_t ms);

/* The same in nanoseconds. It does not call after_change. */
void machine_pass(uint64_t ns);

/* The task runs for that long, and leaves the CPU idle. */
void run_ms(struct task *task, int cpu, uint64_t ms);

void set_online(int cpu, bool online);

/* How many perf events exist, whether a descriptor or a BPF map holds them. */
size_t perf_events_open(void);
size_t perf_events_counting_guests(void);

/* nanosleep() takes this much longer than it was asked to, as in Linux. */
#define TIMER_SLACK (50 * NS_PER_US)

/* When the event that takes samples on a CPU was enabled. */
uint64_t perf_sampling_started(int cpu);

/*
 * resctrl, as another tool uses it. A path is like "gold" for a class, and like
 * "./mon_groups/runc" or "gold/mon_groups/runc" for a monitoring group.
 */
void resctrl_put(const char *path, struct task *task);
void resctrl_remove_group_of(const struct task *task);

/* With amd_counters: its group loses its counters there, until it runs again.
 */
void resctrl_evict(const struct task *task, int socket);

/* The task runs on CPU 0, just after its group's total there is next read. */
void resctrl_preempt_reader(struct task *task, uint64_t ms);

/* The path of the task's group or class, which is "." by default. */
const char *resctrl_place_of(const struct task *task);
size_t resctrl_rmids_used(void);

#endif
