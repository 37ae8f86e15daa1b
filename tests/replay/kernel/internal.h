// SPDX-License-Identifier: MIT
/*
 * What the parts of the scripted kernel tell each other. They allocate nothing,
 * so every block that a replay leaves behind is the library's.
 */
#ifndef CGPERF_REPLAY_KERNEL_INTERNAL_H
#define CGPERF_REPLAY_KERNEL_INTERNAL_H

#include "replay/kernel/machine.h"

#include <linux/perf_event.h>

/* machine.c */

#define PMU_TYPE_ATOM 10
#define PMU_TYPE_IMC 11
#define IMC_READS 0x304
#define IMC_WRITES 0xc04

static inline int socket_of(int cpu) {
  return cpu / (NR_CPUS / NR_SOCKETS);
}

/* The cgroup whose folder has this inode, or NULL. */
struct kernel_cgroup *cgroup_with_id(uint64_t id);
bool cgroup_is_within(const struct kernel_cgroup *cgroup,
                      const struct kernel_cgroup *top);

/* system_calls.c */

/* What a descriptor stands for. Each kind has this as its first member. */
struct object {
  enum { OBJECT_EVENT = 1, OBJECT_BPF } kind;
  int users; /* descriptors, and maps that hold it; 0: it has been freed */
  void (*release)(void); /* called when the last descriptor closes, or NULL */
};

/* Makes the real descriptor `fd` one of the object's, and returns it. */
int object_attach(struct object *object, int fd);
struct object *object_of(int fd);

/* The inode number of a path in the fixture. */
uint64_t inode_of(const char *path);

void system_calls_boot(void);
void timer_check(void);

/* perf.c */

struct event {
  struct object object;
  struct perf_event_attr attr;
  struct kernel_cgroup *cgroup; /* NULL: it counts whatever runs */
  struct event *leader;         /* itself, if it has none */
  int cpu;                      /* -1: it follows the calling thread */
  bool enabled;
  bool uses_pmu; /* some event of its group does */
  bool dead;     /* its CPU has been offline */
  uint64_t count, time_enabled, time_running;
  uint64_t started;     /* when an ioctl enabled it */
  struct event *output; /* whose ring it writes to */
  struct perf_event_mmap_page *ring;
  uint64_t lost; /* records for which the ring had no room */
};

#define FOR_EACH_EVENT(each)                                                   \
  for (struct event *each = NULL; (each = perf_next(each));)
struct event *perf_next(struct event *event);

/* NULL if the descriptor is something else. */
struct event *event_of(int fd);

/* Whether it is counting on this CPU, for a task of this cgroup. */
bool event_sees(const struct event *event, int cpu,
                const struct kernel_cgroup *cgroup);

void perf_boot(void);
void perf_pass(uint64_t ns);
void perf_switch(int cpu, const struct task *next);
void perf_kill_events(int cpu);

/*
 * A thread that counts its own events spins on the clock meanwhile. This gives
 * it 1 ms at each call, which no other task sees pass, and returns the total.
 */
uint64_t perf_caller_spins(void);

/* These return a negative errno on failure. */
int perf_event_open(const struct perf_event_attr *attr, int cgroup, int cpu,
                    int leader, unsigned long flags);
ssize_t perf_read(const struct event *event, uint64_t *ret, size_t size);
int perf_ioctl(struct event *event, unsigned long request, int argument);

/* bpf_programs.c runs cgperf's BPF programs, compiled as ordinary C. */

void bpf_run_switch(int cpu, const struct task *next);
void bpf_run_migrate(int cpu, const struct task *task);
int bpf_run_flush(int cpu, uint64_t request);
void bpf_run_task_iterator(void);
void bpf_run_move(int cpu, const struct task *task);
void bpf_run_mkdir(const struct kernel_cgroup *cgroup);
void bpf_run_rmdir(const struct kernel_cgroup *cgroup);
void bpf_set_constants(const void *values);

/* libbpf.c holds their maps, by the names that the programs give them. */

void libbpf_boot(void);
bool bpf_is_attached(const char *program);
void *bpf_lookup(const char *name, const void *key);
int bpf_hash_put(const char *name, const void *key, const void *value,
                 size_t size);
void bpf_hash_remove(uint64_t key);
struct event *bpf_event_at(uint32_t key);
int bpf_ring_add(const void *record, size_t size);

/* resctrl.c */

void resctrl_boot(void);
void resctrl_pass(uint64_t ns);
void resctrl_list_tasks(void);
void resctrl_before_close(int fd);

/* These return false if the call is not about resctrl. */
bool resctrl_mkdir(const char *path, int *ret_status);
bool resctrl_rmdir(const char *path);
bool resctrl_write(int fd, const char *text);

/* rings.c */

void ring_init(struct event *event, void *memory, size_t size);
void rings_note_cgroup(const struct kernel_cgroup *cgroup);

#endif
