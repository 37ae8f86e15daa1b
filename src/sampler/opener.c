// SPDX-License-Identifier: MIT
#include "sampler/opener.h"

#include "base/channel.h"
#include "base/file.h"
#include "base/text.h"
#include "cgroup/paths.h"
#include "sampler/handover.h"

#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* With all its process's mappings, a small sample can become megabytes. */
#define SEND_AT_ONCE ((size_t)256 << 10)

struct opener {
  struct host host;
  struct helper_settings settings;
  struct processes processes;
  struct opener_scope scope;
  strings_t cgroups; /* sorted */
  ARRAY(struct code_range) ranges;
  struct channel in, out;
  bool has_input; /* that it has received, but not yet taken */
};

static int set_scope(struct opener *opener, const struct message *message) {
  size_t offset = sizeof(opener->scope);
  int status = 0;

  memcpy(&opener->scope, message->data, sizeof(opener->scope));
  strings_done(&opener->cgroups);
  for (const char *path;
       status == 0 && (path = message_text(message, &offset));)
    status = strings_add(&opener->cgroups, path);
  return status;
}

static int list_ranges(struct opener *opener, const struct process *process,
                       struct user_state *user) {
  opener->ranges.count = 0;
  if (array_reserve(&opener->ranges, process->mappings.count) < 0)
    return -ENOMEM;
  ARRAY_FOREACH (mapping, &process->mappings) {
    const struct image *image =
        mapping->image && !mapping->image->is_foreign ? mapping->image : NULL;

    opener->ranges.items[opener->ranges.count++] = (struct code_range){
        mapping->start, mapping->end, mapping->offset, image ? image->id : 0,
        image ? image->roles | (mapping->is_moved ? RANGE_IS_MOVED : 0) : 0};
  }
  user->nr_ranges = (uint32_t)opener->ranges.count;
  user->program = process->program;
  user->has_root = process->has_root;
  return 0;
}

/* Has the stacks helper look into a process, if that may tell us anything. */
static int survey(struct opener *opener, struct process *process) {
  struct user_state user = {.pid = process->pid, .tid = process->pid};
  struct task_state state;

  process->is_surveyed = true;
  if ((!opener->settings.wants_allocators &&
       !process_has_role(process, RANGE_MAY_BE_PYTHON)) ||
      host_task(&opener->host, process->pid, &state) < 0)
    return 0;
  user.address_space = address_space_of(state.start_code, state.start_stack);
  if (list_ranges(opener, process, &user) < 0)
    return -ENOMEM;

  const struct iovec parts[] = {
      {&user, sizeof(user)},
      {opener->ranges.items, user.nr_ranges * sizeof(struct code_range)}};
  return channel_put_parts(&opener->out, TO_STACKS_SURVEY, parts,
                           COUNT_OF(parts));
}

static int read_ahead(struct opener *opener, pid_t pid) {
  struct process *process = processes_find(&opener->processes, pid);
  pid_t thread;

  if ((process && process->is_surveyed) ||
      (opener->processes.by_pid.count >= MAX_READ_AHEAD &&
       !opener->settings.wants_allocators) ||
      proc_living_thread(&opener->host, pid, &thread) < 0)
    return 0;
  process = processes_get(&opener->processes, pid, thread);
  return process ? survey(opener, process) : 0;
}

/* False if a process is certainly in none of the cgroups. */
static bool may_be_in_scope(const struct opener *opener, pid_t pid) {
  char path[64], text[4 * PATH_MAX];
  struct task_state state;

  if (!opener->cgroups.count)
    return false;
  text_format(path, sizeof(path), "proc/%d/cgroup", pid);
  if (file_read_short(opener->host.root, path, text, sizeof(text)) < 0)
    return true;
  /* cgroup v1 shows an exiting process in the root. */
  if (opener->scope.cgroup_version == 1 &&
      (host_task(&opener->host, pid, &state) < 0 || state.exiting))
    return true;

  /* ".." leads out of our cgroup namespace. */
  const char *cgroup = proc_find_cgroup(text, opener->scope.cgroup_version);
  return !cgroup || text_after(cgroup, "/..") ||
         cgroup_paths_cover(&opener->cgroups, cgroup);
}

/*
 * Strangers' files are left alone. One that joins is read at its first sample.
 */
static bool concerns_us(const struct opener *opener,
                        const struct record *record) {
  bool is_fork =
      record->type == PERF_RECORD_FORK && record->pid != record->parent;
  bool is_exec = record->type == PERF_RECORD_COMM && record->comm.is_exec;
  pid_t pid = is_fork ? record->parent : record->pid;

  /*
   * A child inherits the probes on allocators, so their cost must be counted.
   */
  if (is_fork && !opener->cgroups.count && !opener->settings.wants_allocators)
    return false;
  return processes_find(&opener->processes, pid) ||
         ((is_fork || is_exec) && may_be_in_scope(opener, pid));
}

/*
 * A new file may bring Python or an allocator. A child needs probes of its own,
 * but shares what is known of its parent's Python.
 */
static bool calls_for_survey(const struct opener *opener,
                             const struct process *process,
                             const struct record *record) {
  bool wants_allocators = opener->settings.wants_allocators;
  const struct mapping *mapping =
      record->type == PERF_RECORD_MMAP2
          ? process_mapping(process, record->area.start)
          : NULL;
  bool needs_survey =
      mapping && mapping->image
          ? mapping->image->roles &
                    (wants_allocators ? ~0U : RANGE_MAY_BE_PYTHON) ||
                (mapping->image->roles & RANGE_MAY_ALLOCATE &&
                 process_has_role(process, RANGE_MAY_BE_PYTHON)) ||
                (wants_allocators && mapping == process->mappings.items)
          : wants_allocators && record->type == PERF_RECORD_FORK;

  return needs_survey &&
         (!opener->cgroups.count || may_be_in_scope(opener, process->pid));
}

static int apply_change(struct opener *opener, const struct message *message) {
  const char *text = message->data + sizeof(struct record);
  struct record record;

  memcpy(&record, message->data, sizeof(record));
  if (record.type == PERF_RECORD_MMAP2)
    record.area.path = text;
  else if (record.type == PERF_RECORD_COMM)
    record.comm.name = text;
  if (record.type == PERF_RECORD_LOST)
    processes_doubt(&opener->processes);
  if (record.type == PERF_RECORD_LOST || !concerns_us(opener, &record))
    return 0;
  processes_apply(&opener->processes, &record);

  struct process *process = processes_find(&opener->processes, record.pid);
  return process && calls_for_survey(opener, process, &record)
             ? survey(opener, process)
             : 0;
}

static void find_names(const struct opener *opener,
                       const struct process *process, struct user_state *user) {
  struct task_names *names = &user->names;
  char path[64];

  text_format(names->process, COMM_SIZE, "%s",
              process ? process->comm : "[unknown]");
  if (*names->thread)
    return;
  text_format(path, sizeof(path), "proc/%d/task/%d/comm", user->pid, user->tid);
  if (user->tid == user->pid ||
      file_read_short(opener->host.root, path, names->thread, COMM_SIZE) < 0)
    memcpy(names->thread, names->process, COMM_SIZE);
}

static int pass_sample_on(struct opener *opener,
                          const struct message *message) {
  struct user_state user;

  memcpy(&user, message->data, sizeof(user));

  struct process *process =
      processes_get(&opener->processes, user.pid, user.tid);
  if (process) {
    /* No record tells of mremap(), or of what was done outside the cgroup. */
    if (user.mode != USER_NONE && !user.in_kernel &&
        !process_mapping(process, user.registers[REGISTER_PC]))
      process_rescan(&opener->processes, process, user.tid);
    if (list_ranges(opener, process, &user) < 0)
      return -ENOMEM;
  }
  find_names(opener, process, &user);

  const struct iovec parts[] = {
      {&user, sizeof(user)},
      {opener->ranges.items, user.nr_ranges * sizeof(struct code_range)},
      {(char *)message->data + sizeof(user),
       user.extra_size + user.stack_size}};
  return channel_put_parts(&opener->out, TO_STACKS_SAMPLE, parts,
                           COUNT_OF(parts));
}

static int take(struct opener *opener, const struct message *message) {
  switch (message->type) {
  case TO_OPENER_SCOPE:
    return set_scope(opener, message);
  case TO_OPENER_PROCESS:
    return read_ahead(opener, *(const pid_t *)message->data);
  case TO_OPENER_CHANGE:
    return apply_change(opener, message);
  case TO_OPENER_END_SURVEYS:
    return channel_put(&opener->out, TO_STACKS_END_SURVEYS, NULL, 0);
  case TO_OPENER_SAMPLE:
    return pass_sample_on(opener, message);
  default:
    processes_sweep(&opener->processes);
    return channel_put(&opener->out, TO_STACKS_SWEEP, NULL, 0);
  }
}

static int take_input(struct opener *opener) {
  struct message message;
  int status = opener->has_input ? 0 : channel_receive(&opener->in);

  opener->has_input = false;
  while (status == 0 && !opener->has_input &&
         (status = channel_next(&opener->in, &message)) > 0) {
    status = take(opener, &message);
    opener->has_input = channel_unsent(&opener->out) > SEND_AT_ONCE;
  }
  return status;
}

/*
 * It reads on only when all has been passed on, so the backlog is
 * the sampler's.
 */
static int take_turn(struct opener *opener) {
  bool is_blocked = channel_unsent(&opener->out);
  struct pollfd fds[] = {{.fd = FD_FILES, .events = POLLIN},
                         {.fd = is_blocked ? FD_OUTPUT : FD_INPUT,
                          .events = is_blocked ? POLLOUT : POLLIN}};
  int status = 0;

  poll(fds, COUNT_OF(fds), opener->has_input && !is_blocked ? 0 : -1);
  if (fds[0].revents)
    status = hand_over_file(&opener->processes, &opener->settings.debuginfod,
                            FD_FILES);
  if (status == 0 && !is_blocked && (fds[1].revents || opener->has_input))
    status = take_input(opener);
  return status < 0 ? status : channel_send(&opener->out);
}

void opener_main(void) {
  struct opener opener = {
      .host.root = FD_HOST,
      .in = {.fd = FD_INPUT, .max_size = MAX_HELPER_MESSAGE},
      .out.fd = FD_OUTPUT};
  const struct helper_page *page = hazards_attach(FD_PAGE, HELPER_OPENER);
  int status = page ? 0 : -ENOMEM;

  /* The stacks helper can write to the page, but has had no input yet. */
  if (page)
    opener.settings = page->settings;
  prctl(PR_SET_NAME, OPENER_NAME);
  processes_init(&opener.processes, &opener.host);
  while (status == 0)
    status = take_turn(&opener);
  _exit(status == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE);
}
