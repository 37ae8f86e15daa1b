// SPDX-License-Identifier: MIT
/*
 * resctrl, with one cache domain for each socket. A group's occupancy on a
 * socket is the memory traffic that it has had there, up to 1 MiB.
 */
#include "replay/kernel/internal.h"

#include "base/text.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

#define MOUNT "sys/fs/resctrl/"
#define MONITORING "/mon_groups/"
#define MAX_GROUPS 64
#define CACHE_SIZE (UINT64_C(1) << 20)

/* A class, or a monitoring group in one. */
struct resctrl_group {
  char path[128]; /* empty once it is removed */
  struct resctrl_group *class;
  uint64_t tasks_inode, bytes[NR_SOCKETS];
  bool tracked[NR_SOCKETS];
};

static struct resctrl_group groups[MAX_GROUPS];
static size_t nr_groups;

static struct preemption {
  struct task *task; /* NULL if none is due */
  uint64_t ms;
} preemption;

#define FOR_EACH_GROUP(group)                                                  \
  for (struct resctrl_group *group = groups; group < groups + nr_groups;       \
       group++)                                                                \
    if (*group->path)

static const char *file_of(const struct resctrl_group *group,
                           const char *name) {
  static char path[256];

  text_format(path, sizeof(path), MOUNT "%s%s", group->path, name);
  return path;
}

static struct resctrl_group *group_of(const struct task *task) {
  return task->resctrl_group ? task->resctrl_group : groups;
}

static struct resctrl_group *group_at(const char *path, size_t length) {
  FOR_EACH_GROUP (group)
    if (strlen(group->path) == length && memcmp(group->path, path, length) == 0)
      return group;
  return NULL;
}

static void write_place(const struct task *task) {
  const char *name = strstr(group_of(task)->path, MONITORING);
  char path[64];

  text_format(path, sizeof(path), "proc/%d/cpu_resctrl_groups", task->tid);
  fixture_file(path, "res:%s\nmon:%s\n", group_of(task)->class->path,
               name ? name + strlen(MONITORING) : "");
}

/* A class lists the tasks of its monitoring groups too. */
void resctrl_list_tasks(void) {
  FOR_EACH_GROUP (group) {
    char tids[16 * MAX_TASKS] = "1\n";

    if (group != groups)
      *tids = '\0';
    for (size_t i = 0; i < machine.nr_tasks; i++) {
      const struct task *task = &machine.tasks[i];

      if (task->cgroup &&
          (group_of(task) == group || group_of(task)->class == group))
        text_append(tids, sizeof(tids), "%d\n", task->tid);
    }
    fixture_file(file_of(group, "/tasks"), "%s", tids);
  }
  for (size_t i = 0; nr_groups && i < machine.nr_tasks; i++)
    if (machine.tasks[i].cgroup)
      write_place(&machine.tasks[i]);
}

static void write_counter(const struct resctrl_group *group, int socket,
                          const char *event, uint64_t bytes) {
  char name[64];

  text_format(name, sizeof(name), "/mon_data/mon_L3_%02d/%s", socket, event);
  if (machine.amd_counters && !group->tracked[socket] &&
      text_after(event, "mbm"))
    fixture_file(file_of(group, name), "Unavailable\n");
  else
    fixture_file(file_of(group, name), "%" PRIu64 "\n", bytes);
}

static void write_counters(const struct resctrl_group *group, int socket) {
  uint64_t bytes = group->bytes[socket];

  write_counter(group, socket, "mbm_total_bytes", bytes);
  write_counter(group, socket, "mbm_local_bytes", bytes / 4 * 3);
  write_counter(group, socket, "llc_occupancy", MIN(bytes, CACHE_SIZE));
}

void resctrl_pass(uint64_t ns) {
  for (int cpu = 0; nr_groups && cpu < NR_CPUS; cpu++) {
    struct resctrl_group *group = group_of(machine.running[cpu]);

    if (machine.running[cpu]->tid) {
      group->bytes[socket_of(cpu)] += BYTES_PER_NS * ns;
      group->tracked[socket_of(cpu)] = true;
      write_counters(group, socket_of(cpu));
    }
  }
}

static struct resctrl_group *add_group(const char *path) {
  const char *inside = strstr(path, MONITORING);
  struct resctrl_group *group = &groups[nr_groups++];

  assert_true(nr_groups < MAX_GROUPS);
  *group = (struct resctrl_group){
      .class = inside ? group_at(path, (size_t)(inside - path)) : group};
  text_format(group->path, sizeof(group->path), "%s", path);
  for (int socket = 0; socket < NR_SOCKETS; socket++)
    write_counters(group, socket);
  if (!inside)
    fixture_folder(file_of(group, "/mon_groups"));
  resctrl_list_tasks();
  group->tasks_inode = inode_of(file_of(group, "/tasks"));
  return group;
}

/* Its tasks go back to its class. */
static void remove_group(struct resctrl_group *group) {
  for (size_t i = 0; i < machine.nr_tasks; i++)
    if (machine.tasks[i].resctrl_group == group)
      machine.tasks[i].resctrl_group = group->class;
  fixture_remove(file_of(group, ""));
  *group->path = '\0';
  resctrl_list_tasks();
}

void resctrl_boot(void) {
  nr_groups = 0;
  preemption.task = NULL;
  if (!machine.has.rmids)
    return;
  fixture_file(MOUNT "info/L3_MON/num_rmids", "%u\n", machine.has.rmids);
  fixture_file(MOUNT "info/L3_MON/mon_features",
               "llc_occupancy\nmbm_total_bytes\nmbm_local_bytes\n");
  add_group(".");
}

/* For the tests */

void resctrl_put(const char *path, struct task *task) {
  struct resctrl_group *group = group_at(path, strlen(path));

  task->resctrl_group = group ? group : add_group(path);
  resctrl_list_tasks();
}

void resctrl_remove_group_of(const struct task *task) {
  remove_group(group_of(task));
}

void resctrl_evict(const struct task *task, int socket) {
  group_of(task)->tracked[socket] = false;
  write_counters(group_of(task), socket);
}

void resctrl_preempt_reader(struct task *task, uint64_t ms) {
  preemption = (struct preemption){task, ms};
}

const char *resctrl_place_of(const struct task *task) {
  return group_of(task)->path;
}

size_t resctrl_rmids_used(void) {
  size_t count = 0;

  FOR_EACH_GROUP (group)
    count++;
  return count;
}

/* The system calls. cgperf gives paths from the top of resctrl. */

bool resctrl_mkdir(const char *path, int *ret_status) {
  if (!strstr(path, MONITORING))
    return false;
  *ret_status = resctrl_rmids_used() < machine.has.rmids ? 0 : -ENOSPC;
  if (*ret_status == 0)
    add_group(path);
  return true;
}

bool resctrl_rmdir(const char *path) {
  struct resctrl_group *group = group_at(path, strlen(path));

  if (group)
    remove_group(group);
  return group != NULL;
}

static void take_task(struct resctrl_group *group, long tid) {
  /* cgperf may write only to its own groups, and never changes a class. */
  assert_contains(group->path, MONITORING "cgperf-");
  for (size_t i = 0; i < machine.nr_tasks; i++) {
    if (machine.tasks[i].tid == tid) {
      assert_ptr_equal(group_of(&machine.tasks[i])->class, group->class);
      machine.tasks[i].resctrl_group = group;
    }
  }
  resctrl_list_tasks();
}

void resctrl_before_close(int fd) {
  struct task *task = preemption.task;
  struct stat about;

  if (task && fstat(fd, &about) == 0 &&
      about.st_ino ==
          inode_of(
              file_of(group_of(task), "/mon_data/mon_L3_00/mbm_total_bytes"))) {
    preemption.task = NULL;
    run_ms(task, 0, preemption.ms);
  }
}

bool resctrl_write(int fd, const char *text) {
  struct stat about;

  if (fstat(fd, &about) < 0)
    return false;
  FOR_EACH_GROUP (group) {
    if (group->tasks_inode == about.st_ino) {
      take_task(group, strtol(text, NULL, 10));
      return true;
    }
  }
  return false;
}
