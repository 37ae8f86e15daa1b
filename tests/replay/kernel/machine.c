// SPDX-License-Identifier: MIT
/* CPUs, cgroups and tasks, and the files that describe them. */
#include "replay/kernel/internal.h"

#include "base/text.h"

#include <inttypes.h>
#include <unistd.h>

#define MAX_CGROUPS 2048
#define FIRST_TID 5000000 /* above any real one */

#define CPU_FOLDER "sys/devices/system/cpu"
#define PMU_FOLDER "sys/bus/event_source/devices"

struct machine machine;

static struct kernel_cgroup cgroups[MAX_CGROUPS];
static size_t nr_cgroups;
static struct task idle[NR_CPUS];

struct path {
  char text[256];
};

static struct path path_of(const char *format, ...) PRINTF_LIKE(1);
static struct path path_of(const char *format, ...) {
  struct path path;
  va_list args;

  va_start(args, format);
  vsnprintf(path.text, sizeof(path.text), format, args);
  va_end(args);
  return path;
}

static void changed(void) {
  if (machine.after_change)
    machine.after_change();
}

/* Cgroups */

struct kernel_cgroup *cgroup_with_id(uint64_t id) {
  for (size_t i = 0; i < nr_cgroups; i++)
    if (cgroups[i].id == id)
      return &cgroups[i];
  return NULL;
}

static struct kernel_cgroup *cgroup_at(const char *path) {
  for (size_t i = 0; i < nr_cgroups; i++)
    if (!cgroups[i].removed && strcmp(cgroups[i].path, path) == 0)
      return &cgroups[i];
  return NULL;
}

bool cgroup_is_within(const struct kernel_cgroup *cgroup,
                      const struct kernel_cgroup *top) {
  while (cgroup && cgroup != top)
    cgroup = cgroup->parent;
  return cgroup != NULL;
}

void cgroup_file(const char *path, const char *name, const char *format, ...) {
  char text[1024];
  va_list args;

  va_start(args, format);
  vsnprintf(text, sizeof(text), format, args);
  va_end(args);
  fixture_file(path_of(CGROUP_MOUNT "%s/%s", path, name).text, "%s", text);
}

static void write_usage(const struct kernel_cgroup *cgroup) {
  cgroup_file(cgroup->path, "cpu.stat",
              "usage_usec %" PRIu64 "\nuser_usec %" PRIu64
              "\nsystem_usec %" PRIu64 "\n",
              cgroup->usage_ns / NS_PER_US,
              (cgroup->usage_ns - cgroup->system_ns) / NS_PER_US,
              cgroup->system_ns / NS_PER_US);
}

static void write_members(const struct kernel_cgroup *cgroup) {
  bool v1 = machine.has.cgroup_v1, populated = false;
  char tids[16 * MAX_TASKS] = "";

  for (size_t i = 0; i < machine.nr_tasks; i++) {
    populated |= cgroup_is_within(machine.tasks[i].cgroup, cgroup);
    if (machine.tasks[i].cgroup == cgroup)
      text_append(tids, sizeof(tids), "%d\n", machine.tasks[i].tid);
  }
  cgroup_file(cgroup->path, "cgroup.procs", "%s", tids);
  cgroup_file(cgroup->path, v1 ? "tasks" : "cgroup.threads", "%s", tids);
  if (!v1)
    cgroup_file(cgroup->path, "cgroup.events", "populated %d\n", populated);
}

static struct kernel_cgroup *add_cgroup(struct kernel_cgroup *parent,
                                        const char *path) {
  struct kernel_cgroup *cgroup = &cgroups[nr_cgroups++];
  struct path folder = path_of(CGROUP_MOUNT "%s", path);

  assert_true(nr_cgroups < MAX_CGROUPS);
  fixture_folder(folder.text);
  *cgroup = (struct kernel_cgroup){.id = parent ? inode_of(folder.text) : 1,
                                   .parent = parent};
  assert_true(text_format(cgroup->path, sizeof(cgroup->path), "%s", path));
  write_members(cgroup);
  write_usage(cgroup);
  return cgroup;
}

struct kernel_cgroup *make_cgroup(const char *path) {
  struct kernel_cgroup *cgroup = cgroup_at(path);
  if (cgroup)
    return cgroup;

  struct path above = path_of("%.*s", (int)(strrchr(path, '/') - path), path);
  cgroup = add_cgroup(make_cgroup(above.text), path);
  bpf_run_mkdir(cgroup);
  rings_note_cgroup(cgroup);
  changed();
  return cgroup;
}

void remove_cgroup(const char *path) {
  const struct kernel_cgroup *top = cgroup_at(path);

  assert_non_null(top);
  for (struct kernel_cgroup *at = cgroups + nr_cgroups; at-- > cgroups;) {
    if (at->removed || !cgroup_is_within(at, top))
      continue;
    at->removed = true;
    fixture_remove(path_of(CGROUP_MOUNT "%s", at->path).text);
    bpf_run_rmdir(at);
  }
  changed();
}

/* Tasks */

static void write_task(pid_t tid) {
  fixture_file(
      path_of("proc/%d/task/%d/stat", tid, tid).text,
      "%d (task) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 77 0 0 0 0 0 0\n",
      tid);
}

static void place_task(struct task *task, struct kernel_cgroup *to) {
  const struct kernel_cgroup *from = task->cgroup;

  task->cgroup = to;
  for (; from; from = from->parent)
    write_members(from);
  for (; to; to = to->parent)
    write_members(to);
  resctrl_list_tasks();
}

static struct task *add_task(const char *cgroup, double cpi,
                             struct resctrl_group *group) {
  struct kernel_cgroup *home = make_cgroup(cgroup);

  assert_true(machine.nr_tasks < MAX_TASKS);
  struct task *task = &machine.tasks[machine.nr_tasks++];
  *task = (struct task){.tid = FIRST_TID + (pid_t)machine.nr_tasks,
                        .cpi = cpi,
                        .cpu = -1,
                        .start_time = machine.now,
                        .resctrl_group = group};
  write_task(task->tid);
  place_task(task, home);
  if (!machine.skips_bpf)
    bpf_run_move(0, task); /* it cannot have got there in any other way */
  changed();
  return task;
}

struct task *spawn(const char *cgroup, double cpi) {
  return add_task(cgroup, cpi, NULL);
}

struct task *launch(const struct task *parent, const char *cgroup) {
  return add_task(cgroup, parent->cpi, parent->resctrl_group);
}

void end_task(struct task *task) {
  fixture_remove(path_of("proc/%d", task->tid).text);
  bpf_run_move(0, task); /* in place of the run that ending takes */
  place_task(task, NULL);
  changed();
}

void move_task(struct task *task, const char *cgroup,
               const struct task *mover) {
  int cpu = NR_CPUS - 1;

  while (cpu > 0 && machine.running[cpu] != mover)
    cpu--;
  place_task(task, make_cgroup(cgroup));
  bpf_run_move(cpu, task);
  changed();
}

/* CPUs and time */

static void add_runtime(struct task *task, uint64_t ns) {
  uint64_t system_ns = ns * task->system_percent / 100;

  task->runtime += ns;
  task->system_ns += system_ns;
  for (struct kernel_cgroup *at = task->cgroup; at; at = at->parent) {
    at->usage_ns += ns;
    at->system_ns += system_ns;
    write_usage(at);
  }
}

static void dequeue(struct task *task) {
  task->run_delay += task->last_queued ? machine.now - task->last_queued : 0;
  task->last_queued = 0;
}

static void enqueue(int cpu, struct task *task) {
  if (task->cpu >= 0 && task->cpu != cpu) {
    dequeue(task);
    bpf_run_migrate(cpu, task);
    task->migrations++;
    task->migrated = true;
  }
  task->cpu = cpu;
  if (!task->last_queued)
    task->last_queued = machine.now;
}

void queue_on(int cpu, struct task *task) {
  enqueue(cpu, task);
  changed();
}

/* In the order of the kernel's own steps. */
static void change_task(int cpu, struct task *task, bool preempts) {
  struct task *prev = machine.running[cpu], *next = task ? task : &idle[cpu];

  assert_false(machine.offline[cpu]);
  if (prev == next)
    return;
  if (task)
    enqueue(cpu, task);
  prev->switches++;
  if (!machine.skips_bpf)
    bpf_run_switch(cpu, next);
  perf_switch(cpu, next);
  prev->last_queued = preempts && prev->tid ? machine.now : 0;
  dequeue(next);
  next->last_arrival = task ? machine.now : 0;
  next->migrated = false;
  machine.running[cpu] = next;
  if (!prev->tid)
    add_runtime(next, machine.wake_ns);
  changed();
}

void switch_to(int cpu, struct task *task) {
  change_task(cpu, task, false);
}

void preempt_with(int cpu, struct task *task) {
  change_task(cpu, task, true);
}

void throttle(const char *cgroup) {
  cgroup_at(cgroup)->throttled_since = machine.now;
}

void unthrottle(const char *cgroup) {
  struct kernel_cgroup *limited = cgroup_at(cgroup);

  limited->throttled_ns += machine.now - limited->throttled_since;
  limited->throttled_since = 0;
  limited->refilled = machine.now;
}

/* /proc/stat counts in ticks. One is added, as 0 would mean "unknown". */
static void write_busy_time(void) {
  uint64_t tick = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);

  fixture_file("proc/stat", "cpu  %" PRIu64 " 1 %" PRIu64 " 0 0 0 0 0\n",
               (cgroups[0].usage_ns - cgroups[0].system_ns) / tick,
               cgroups[0].system_ns / tick);
}

void machine_pass(uint64_t ns) {
  perf_pass(ns);
  resctrl_pass(ns);
  for (int cpu = 0; cpu < NR_CPUS; cpu++) {
    struct task *task = machine.running[cpu];

    if (task->tid) {
      task->worked_ns += ns;
      add_runtime(task, ns);
    }
  }
  write_busy_time();
  machine.now += ns;
  timer_check();
}

void pass_ms(uint64_t ms) {
  machine_pass(ms * NS_PER_MS);
  changed();
}

void run_ms(struct task *task, int cpu, uint64_t ms) {
  switch_to(cpu, task);
  pass_ms(ms);
  switch_to(cpu, NULL);
}

static void write_cpu(int cpu) {
  char online[4 * NR_CPUS] = "";

  for (int each = 0; each < NR_CPUS; each++)
    if (!machine.offline[each])
      text_append(online, sizeof(online), *online ? ",%d" : "%d", each);
  fixture_file(CPU_FOLDER "/online", "%s\n", online);
  fixture_file(path_of(CPU_FOLDER "/cpu%d/cache/index3/id", cpu).text, "%d\n",
               socket_of(cpu));
  if (machine.offline[cpu])
    fixture_remove(path_of(CPU_FOLDER "/cpu%d/topology", cpu).text);
  else
    fixture_file(
        path_of(CPU_FOLDER "/cpu%d/topology/physical_package_id", cpu).text,
        "%d\n", socket_of(cpu));
}

void set_online(int cpu, bool online) {
  if (!online) {
    switch_to(cpu, NULL);
    perf_kill_events(cpu);
  }
  machine.offline[cpu] = !online;
  write_cpu(cpu);
  changed();
}

/* Booting */

static void pmu_file(const char *pmu, const char *name, const char *text) {
  fixture_file(path_of(PMU_FOLDER "/%s/%s", pmu, name).text, "%s\n", text);
}

static void write_pmu(const char *name, int type) {
  pmu_file(name, "type", path_of("%d", type).text);
  pmu_file(name, "format/event", "config:0-7");
  pmu_file(name, "format/umask", "config:8-15");
}

static void write_pmus(void) {
  const char *imc = "uncore_imc_0", *mebibytes = "6.103515625e-5";

  if (machine.has.hybrid) {
    write_pmu("cpu_core", PERF_TYPE_RAW);
    write_pmu("cpu_atom", PMU_TYPE_ATOM);
    pmu_file("cpu_core", "cpus", "0-1");
    pmu_file("cpu_atom", "cpus", "2-3");
  } else {
    write_pmu("cpu", PERF_TYPE_RAW);
  }
  if (machine.has.slots) {
    pmu_file("cpu", "events/slots", "event=0,umask=0x4");
    pmu_file("cpu", "events/topdown-retiring", "event=0,umask=0x80");
    pmu_file("cpu", "events/topdown-bad-spec", "event=0,umask=0x81");
    pmu_file("cpu", "events/topdown-fe-bound", "event=0,umask=0x82");
    pmu_file("cpu", "events/topdown-be-bound", "event=0,umask=0x83");
  }
  write_pmu(imc, PMU_TYPE_IMC);
  pmu_file(imc, "cpumask", "0,2");
  pmu_file(imc, "events/cas_count_read", "event=0x04,umask=0x03");
  pmu_file(imc, "events/cas_count_read.scale", mebibytes);
  pmu_file(imc, "events/cas_count_write", "event=0x04,umask=0x0c");
  pmu_file(imc, "events/cas_count_write.scale", mebibytes);
}

void machine_boot(struct hardware hardware) {
  machine = (struct machine){.has = hardware, .now = 1000 * NS_PER_SECOND};
  if (!hardware.counters)
    machine.has.counters = 4;
  nr_cgroups = 0;
  perf_boot();
  libbpf_boot();

  write_task(getpid());
  fixture_link("proc/self", path_of("%d", getpid()).text);
  fixture_file("proc/self/mountinfo",
               "1 0 0:1 / /" CGROUP_MOUNT " rw - %s\n"
               "2 0 0:2 / /sys/fs/resctrl rw - resctrl none rw\n"
               "3 0 0:3 / /sys/fs/cpuacct rw - cgroup none rw,cpuacct\n",
               hardware.cgroup_v1 ? "cgroup none rw,perf_event,cpu,memory,blkio"
                                  : "cgroup2 none rw");
  fixture_folder("run");
  if (hardware.cpuinfo)
    fixture_file("proc/cpuinfo", "%s", hardware.cpuinfo);
  add_cgroup(NULL, "");
  if (!hardware.cgroup_v1) {
    cgroup_file("", "cgroup.controllers", "cpu memory io\n");
    if (!hardware.no_psi)
      fixture_file("proc/pressure/cpu", "some total=0\n");
  }
  write_busy_time();
  for (int cpu = 0; cpu < NR_CPUS; cpu++) {
    idle[cpu] = (struct task){.cgroup = cgroups, .cpi = 1, .cpu = cpu};
    machine.running[cpu] = &idle[cpu];
    machine.pmu_percent[cpu] = 100;
    write_cpu(cpu);
  }
  if (!hardware.no_pmu)
    write_pmus();
  system_calls_boot();
  resctrl_boot();
}
