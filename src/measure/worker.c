// SPDX-License-Identifier: MIT
#include "measure/worker.h"

#include "base/file.h"
#include "base/text.h"
#include "rdt/resctrl.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MARK "cgperf-check-"

struct worker_path {
  char text[NAME_MAX + 64];
};

static struct worker_path below(const char *top, const char *rest) {
  struct worker_path path;

  text_format(path.text, sizeof(path.text), "%s/%s", top, rest);
  return path;
}

static int remove_cgroups(const struct tree *tree, const char *top) {
  unlinkat(tree->mount, below(top, WORKER_CGROUP).text, AT_REMOVEDIR);
  unlinkat(tree->mount, below(top, PARTNER_CGROUP).text, AT_REMOVEDIR);
  return unlinkat(tree->mount, top, AT_REMOVEDIR) < 0 ? -errno : 0;
}

int workers_remove_orphans(const struct tree *tree) {
  int removed = 0;

  DIR *listing = dir_open(tree->mount, ".");
  for (const struct dirent *entry; listing && (entry = dir_next(listing));) {
    const char *digits = text_after(entry->d_name, MARK);
    uint64_t pid;

    if (digits && text_to_u64(digits, &pid) == 0 && pid > 0 &&
        pid <= INT32_MAX && kill((pid_t)pid, 0) < 0 && errno == ESRCH)
      removed += remove_cgroups(tree, entry->d_name) == 0;
  }
  if (listing)
    closedir(listing);
  return removed;
}

static int make_cgroups(const struct worker *worker, struct error *error) {
  int mount = worker->tree->mount;

  if (mkdirat(mount, worker->top, 0755) < 0 ||
      mkdirat(mount, below(worker->top, WORKER_CGROUP).text, 0755) < 0 ||
      mkdirat(mount, below(worker->top, PARTNER_CGROUP).text, 0755) < 0)
    return fail(
        error, errno,
        "cannot make the cgroup %s/%s (%s); run this as root, where the "
        "cgroups are writable",
        worker->tree->mount_path, worker->top, strerror(errno));
  /* Where the root does not offer a controller, its group is not checked. */
  file_write(mount, below(worker->top, "cgroup.subtree_control").text,
             "+memory");
  file_write(mount, below(worker->top, "cgroup.subtree_control").text, "+io");
  return 0;
}

/* It may have inherited the RMID of a target that the plugin monitors. */
static void leave_monitoring_group(const struct host *host) {
  struct resctrl fs = {.root = -1};
  struct error ignored;

  if (resctrl_open(&fs, host, &ignored) == 0)
    resctrl_leave_group(&fs, host, getpid());
  resctrl_close(&fs);
}

static int stay_on_this_cpu(void) {
  cpu_set_t only[CPUS_MAX / CPU_SETSIZE] = {0};

  CPU_SET_S((size_t)sched_getcpu(), sizeof(only), only);
  return sched_setaffinity(0, sizeof(only), only) < 0 ? -errno : 0;
}

static void serve(const struct worker *worker, const struct host *host,
                  int socket) {
  int mount = worker->tree->mount;
  int other =
      openat(mount, below(worker->top, PARTNER_CGROUP "/cgroup.procs").text,
             O_WRONLY | O_CLOEXEC);
  struct work work = {0};
  enum workload workload;
  struct workload_memory memory;

  /* If memory runs out, this process should go before any workload. */
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  file_write(AT_FDCWD, "/proc/self/oom_score_adj", "1000");

  int status = file_write(
      mount, below(worker->top, WORKER_CGROUP "/cgroup.procs").text, "0");
  if (status == 0)
    status = stay_on_this_cpu();
  if (status < 0) {
    text_format(work.why_not, sizeof(work.why_not), "%s", strerror(-status));
  } else {
    leave_monitoring_group(host);
    workload_memory_init(&memory, other);
  }
  while (send(socket, &work, sizeof(work), MSG_NOSIGNAL) > 0 && status == 0 &&
         recv(socket, &workload, sizeof(workload), 0) > 0)
    workload_run(workload, &memory, &work);
}

int worker_start(struct worker *worker, const struct host *host,
                 const struct tree *tree, struct error *error) {
  int ends[2];

  *worker = (struct worker){.tree = tree, .socket = -1};
  text_format(worker->top, sizeof(worker->top), MARK "%d", getpid());
  workers_remove_orphans(tree);
  int status = make_cgroups(worker, error);
  if (status < 0)
    return status;
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
    return fail_errno(error, -errno);

  worker->socket = ends[0];
  worker->pid = fork();
  if (worker->pid == 0) {
    close(ends[0]);
    serve(worker, host, ends[1]);
    _exit(0);
  }
  status = worker->pid < 0 ? fail_errno(error, -errno) : 0;
  close(ends[1]);
  return status;
}

/* It finishes its workload first, so that its partner is gone too. */
void worker_stop(struct worker *worker) {
  if (worker->socket >= 0)
    close(worker->socket);
  if (worker->pid > 0)
    waitpid(worker->pid, NULL, 0);
  remove_cgroups(worker->tree, worker->top);
}

static int fail_gone(struct error *error) {
  return fail(error, ECHILD, "the process that runs the workloads was killed");
}

int worker_ask(const struct worker *worker, enum workload workload,
               struct error *error) {
  return send(worker->socket, &workload, sizeof(workload), MSG_NOSIGNAL) < 0
             ? fail_gone(error)
             : 0;
}

int worker_read_answer(const struct worker *worker, struct work *ret,
                       struct error *error) {
  return recv(worker->socket, ret, sizeof(*ret), 0) != sizeof(*ret)
             ? fail_gone(error)
             : 0;
}
