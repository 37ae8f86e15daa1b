// SPDX-License-Identifier: MIT
/*
 * The kernel's structures, for BPF programs. Only the fields that we read are
 * listed, and libbpf finds their offsets in the running kernel.
 */
#ifndef CGPERF_BPF_KERNEL_H
#define CGPERF_BPF_KERNEL_H

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)),           \
                             apply_to = record)
struct list_head {
  struct list_head *next;
};

struct kernfs_node {
  const char *name;
  __u64 id;
};
struct cgroup_root {
  int hierarchy_id;
};
struct cgroup_subsys_state {
  struct cgroup *cgroup;
  struct cgroup_subsys_state *parent;
};
struct cgroup {
  struct cgroup_subsys_state self;
  struct kernfs_node *kn;
  struct cgroup_root *root;
};
struct css_set {
  struct cgroup_subsys_state *subsys[1];
  struct cgroup *dfl_cgrp;
};

struct hrtimer {
  __s64 _softexpires;
};
struct cfs_bandwidth {
  __s64 period;
  struct hrtimer period_timer, slack_timer;
  __u64 throttled_time;
};
struct task_group {
  struct task_group *parent;
  struct cfs_bandwidth cfs_bandwidth;
};

struct rq {
  __u64 clock;
  int cpu;
  struct list_head cfs_tasks;
};
struct cfs_rq {
  struct rq *rq;
  int throttle_count;
};
struct sched_entity {
  struct list_head group_node;
  unsigned char sched_delayed;
  __u64 sum_exec_runtime, nr_migrations;
  struct cfs_rq *cfs_rq;
};
struct sched_info {
  __u64 run_delay, last_arrival, last_queued;
};
struct signal_struct {
  int nr_threads;
};
struct mm_struct {
  __u64 start_code, start_stack;
};

struct sock_common {
  unsigned short skc_family;
  volatile unsigned char skc_state;
};
struct sock {
  struct sock_common __sk_common; // NOLINT(bugprone-reserved-identifier)
  __u32 sk_max_ack_backlog;
};
struct socket {
  struct sock *sk;
};
struct unix_sock {
  void *addr;
};
struct inode {
  unsigned short i_mode;
};
struct file {
  struct inode *f_inode;
  void *private_data;
};
struct fdtable {
  unsigned max_fds;
  struct file **fd;
};
struct files_struct {
  struct fdtable *fdt;
};

/* x86-64 has the first, and arm64 the second. */
struct thread_struct {
  __u64 fsbase;
  struct {
    __u64 tp_value;
  } uw;
};

struct task_struct {
  unsigned __state; // NOLINT(bugprone-reserved-identifier)
  unsigned flags;
  unsigned in_iowait : 1;
  char comm[16];
  struct files_struct *files;
  unsigned char on_cpu;
  struct sched_entity se;
  struct task_group *sched_task_group;
  struct sched_info sched_info;
  int pid, tgid;
  struct task_struct *real_parent;
  __u64 utime, stime, nvcsw, nivcsw, start_time, min_flt, maj_flt;
  struct signal_struct *signal;
  struct css_set *cgroups;
  struct mm_struct *mm;
  struct thread_struct thread;
};
#pragma clang attribute pop

enum cgroup_subsys_id { perf_event_cgrp_id };

#define TASK_RUNNING 0
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define PF_IO_WORKER 0x00000010
#define PF_KTHREAD 0x00200000
#define ROOT_CGROUP_ID 1

/*
 * A program may follow a pointer that the kernel gave it, which is fast. Any
 * other address, such as one from a list, must be read by a helper. Functions
 * that serve both take this as a constant.
 */
enum pointer_kind { FROM_KERNEL, ANY_ADDRESS };

#define READ(kind, pointer, field)                                             \
  ((kind) == FROM_KERNEL ? (pointer)->field : BPF_CORE_READ(pointer, field))

/* Maps and global functions can take an address only as a number. */
static __always_inline const void *at_address(__u64 address) {
  return (const void *)address; // NOLINT(performance-no-int-to-ptr)
}

/* The id of the task's cgroup in the v2 hierarchy. */
static __always_inline __u64 cgroup_id_of(const struct task_struct *task,
                                          enum pointer_kind kind) {
  return kind == FROM_KERNEL ? task->cgroups->dfl_cgrp->kn->id
                             : BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
}

#endif
