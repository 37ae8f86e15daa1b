// SPDX-License-Identifier: MIT
#include "base/host.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PF_EXITING 0x4

int host_open(struct host *host, const char *root, struct error *error) {
  host->root = realpath(root, host->prefix)
                   ? fd_keep(open(root, O_PATH | O_DIRECTORY | O_CLOEXEC))
                   : -errno;
  if (host->root < 0)
    return fail(error, -host->root, "cannot open the host's root \"%s\": %s",
                root, strerror(-host->root));
  if (strcmp(host->prefix, "/") == 0)
    host->prefix[0] = '\0';
  return 0;
}

void host_close(struct host *host) {
  fd_drop(&host->root);
}

static uint64_t ticks_to_ns(uint64_t ticks) {
  return ticks * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* Splits at spaces. A field that is not a number reads as 0. */
static int parse_fields(char *text, uint64_t *fields, size_t count) {
  char *rest;

  for (size_t i = 0; i < count; i++) {
    const char *field = strtok_r(i ? NULL : text, " \n", &rest);
    if (!field)
      return -EINVAL;
    if (text_to_u64(field, &fields[i]) < 0)
      fields[i] = 0;
  }
  return 0;
}

/* The first line, "cpu", is the sum of those that follow, "cpuN". */
int host_busy_time(const struct host *host, const bool *ignored,
                   struct busy_time *ret) {
  enum { LABEL, USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, FIELDS };
  uint64_t field[FIELDS], user = 0, system = 0, stolen = 0;
  char *text;

  int status = file_read(host->root, "proc/stat", (size_t)4 << 20, &text);
  if (status < 0)
    return status;
  for (char *rest = text; status == 0 && rest && text_after(rest, "cpu");) {
    char *line = strsep(&rest, "\n");
    unsigned long cpu = strtoul(line + strlen("cpu"), NULL, 10);
    bool wanted = ignored ? line != text && cpu < CPUS_MAX && !ignored[cpu]
                          : line == text;

    if (wanted && (status = parse_fields(line, field, FIELDS)) == 0) {
      user += field[USER] + field[NICE];
      system += field[SYSTEM] + field[IRQ] + field[SOFTIRQ];
      stolen += field[STEAL];
    }
  }
  free(text);
  if (status == 0)
    *ret = (struct busy_time){ticks_to_ns(user + system), ticks_to_ns(system),
                              ticks_to_ns(stolen)};
  return status;
}

uint64_t host_cache_of(const struct host *host, int cpu) {
  char path[64];
  uint64_t id;

  text_format(path, sizeof(path),
              "sys/devices/system/cpu/cpu%d/cache/index3/id", cpu);
  return file_read_u64(host->root, path, &id) < 0 ? CACHES_UNKNOWN
                                                  : cache_with_id(id);
}

int host_check_pids(const struct host *host) {
  char self[32] = "";
  uint64_t pid;

  if (readlinkat(host->root, "proc/self", self, sizeof(self) - 1) < 0)
    return -errno;
  return text_to_u64(self, &pid) == 0 && pid == (uint64_t)getpid() ? 0 : -EXDEV;
}

static int read_stat(const struct host *host, const char *path,
                     struct task_state *ret) {
  /* Counted from the field after the name, which proc(5) numbers 3. */
  enum {
    FLAGS = 6,
    MINFLT,
    MAJFLT = 9,
    UTIME = 11,
    STIME,
    STARTTIME = 19,
    RSS = 21,
    STARTCODE = 23,
    STARTSTACK = 25,
    FIELDS
  };
  uint64_t field[FIELDS];
  char text[2048];

  int status = file_read_short(host->root, path, text, sizeof(text));
  if (status < 0)
    return status;

  char *name = strchr(text, '('), *name_end = strrchr(text, ')');
  if (!name || !name_end || name_end < name ||
      parse_fields(name_end + 1, field, FIELDS) < 0)
    return -EINVAL;
  *ret = (struct task_state){
      .runnable = text_after(name_end, ") R"),
      .exiting = field[FLAGS] & PF_EXITING,
      .runtime = ticks_to_ns(field[UTIME] + field[STIME]),
      .started = field[STARTTIME],
      .start_code = field[STARTCODE],
      .start_stack = field[STARTSTACK],
      .faults = field[MINFLT] + field[MAJFLT],
      .resident = field[RSS] * (uint64_t)sysconf(_SC_PAGESIZE),
  };
  *name_end = '\0';
  text_format(ret->name, sizeof(ret->name), "%s", name + 1);
  return 0;
}

int host_task(const struct host *host, pid_t tid, struct task_state *ret) {
  char path[64];

  text_format(path, sizeof(path), "proc/%d/task/%d/stat", tid, tid);
  return read_stat(host, path, ret);
}

int host_process(const struct host *host, pid_t pid, struct task_state *ret) {
  char path[64];

  text_format(path, sizeof(path), "proc/%d/stat", pid);
  return read_stat(host, path, ret);
}
