// SPDX-License-Identifier: MIT
/* A process as /proc shows it. */
#ifndef CGPERF_SAMPLER_MAPS_H
#define CGPERF_SAMPLER_MAPS_H

#include "base/host.h"
#include "stacks/messages.h"

#include <stdio.h>

/* A range of a process's addresses. */
struct area {
  uint64_t start, end, offset;
  uint64_t device, inode;
  bool executable;
  const char *path; /* or "", or a word such as "[vdso]" */
};

/* Parses a line of maps, or a heading of smaps. The result points into it. */
bool area_parse(char *line, struct area *ret);

/* The length of a path without the kernel's " (deleted)". */
size_t area_path_length(const char *path);

/* Opens /proc/TID/NAME. NULL with errno set if it fails. */
FILE *proc_open(const struct host *host, pid_t tid, const char *name);

/*
 * Reads a process's name. If it has gone, gives "[unknown]" and returns false.
 */
bool proc_comm(const struct host *host, pid_t pid, char ret[COMM_SIZE]);

/* The last number on a line of its status, such as "NSpid:". */
int proc_status(const struct host *host, pid_t tid, const char *key,
                uint64_t *ret);

/*
 * The path, in the text of /proc/PID/cgroup, for the hierarchy of this version
 * that has perf_event; or NULL. The result points into the text.
 */
const char *proc_find_cgroup(char *text, int version);

/* A thread that has not exited: /proc shows no memory for a leader that has. */
int proc_living_thread(const struct host *host, pid_t pid, pid_t *ret);

#endif
