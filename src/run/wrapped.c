// SPDX-License-Identifier: MIT
#include "run/wrapped.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "cgroup/tasks.h"
#include "sampler/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_LIST_BYTES ((size_t)16 << 20)
#define EMPTYING_TRIES 200
#define EMPTYING_PAUSE_US 10000
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128

/* Like fork(). Each side gets its end of a line between the two. */
static pid_t fork_with_line(int *ret) {
  int ends[2];

  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
    return -errno;

  pid_t pid = fork();
  if (pid < 0) {
    pid = -errno;
    close(ends[1]);
  }
  close(ends[pid > 0]);
  if (pid >= 0)
    *ret = ends[pid == 0];
  return pid;
}

/* Waits for one byte. Gives false if the other side has closed its end. */
static bool wait_for_byte(int line) {
  return TEMP_FAILURE_RETRY(read(line, &(char){0}, 1)) == 1;
}

static void send_byte(int line) {
  send(line, "", 1, MSG_NOSIGNAL);
}

int wrapped_init(struct wrapped *wrapped, char *const *argv,
                 struct error *error) {
  *wrapped = (struct wrapped){.gate = -1, .cleaner_socket = -1};
  signal(SIGCHLD, SIG_DFL);

  pid_t pid = fork_with_line(&wrapped->gate);
  if (pid < 0)
    return fail(error, -pid, "cannot start %s: %s", *argv, strerror(-pid));
  if (pid > 0) {
    wrapped->command = pid;
    return 0;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (!wait_for_byte(wrapped->gate))
    _exit(STATUS_CANNOT_RUN);
  fd_restore_limit();
  execvp(*argv, argv);

  int code = errno;
  log_message(LOG_ERR, "cannot run %s: %s", *argv, strerror(code));
  send_byte(wrapped->gate);
  _exit(code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

/*
 * Removes a cgroup and those in it. Their processes move to the cgroup
 * `destination` or, if that is -1, are killed.
 */
static int remove_subtree(const struct tree *tree, const struct cgroup *cgroup,
                          int destination) {
  const struct cgroup *child;
  tids_t pids = {0};

  LIST_FOREACH (child, &cgroup->children, sibling)
    remove_subtree(tree, child, destination);
  cgroup_list_processes(tree, cgroup, &pids);
  ARRAY_FOREACH (pid, &pids) {
    char number[16];

    text_format(number, sizeof(number), "%d", *pid);
    if (destination >= 0)
      file_write(destination, "cgroup.procs", number);
    else
      kill(*pid, SIGKILL);
  }
  free(pids.items);

  int parent = tree_open(tree, cgroup->parent);
  if (parent < 0)
    return parent;
  int status = unlinkat(parent, cgroup->name, AT_REMOVEDIR) < 0 ? -errno : 0;
  close(parent);
  return status;
}

static int try_to_remove(struct tree *tree, const char *path, int destination) {
  struct cgroup *cgroup;

  int status = tree_scan_under(tree, path, &cgroup);
  if (status == 0)
    status = remove_subtree(tree, cgroup, destination);
  return status == -ENOENT ? 0 : status;
}

/* Outlives a SIGKILL of the process or of its group, to clean up after it. */
_Noreturn static void run_cleaner(const struct wrapped *wrapped,
                                  struct tree *tree) {
  char parent[sizeof(wrapped->folder) + 3];
  int destination = -1, status;
  sigset_t all;

  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  setsid();
  close(wrapped->gate);
  text_format(parent, sizeof(parent), "%s/..", wrapped->folder);
  if (wait_for_byte(wrapped->cleaner_socket)) {
    destination = open(parent, O_PATH | O_CLOEXEC);
    if (destination < 0)
      _exit(0);
  }
  for (int tries = 1;
       (status = try_to_remove(tree, wrapped->cgroup, destination)) < 0 &&
       tries < EMPTYING_TRIES;
       tries++)
    usleep(EMPTYING_PAUSE_US);
  if (status < 0)
    log_message(LOG_WARNING, "cannot remove the cgroup %s: %s", wrapped->cgroup,
                strerror(-status));
  _exit(0);
}

static int name_cgroup(int version, char ret[PATH_MAX]) {
  char *list = NULL;

  int status = file_read(AT_FDCWD, "/proc/self/cgroup", MAX_LIST_BYTES, &list);
  if (status < 0)
    return status;
  const char *own = proc_find_cgroup(list, version);
  if (!own)
    status = -ENOENT;
  else if (!text_format(ret, PATH_MAX, "%s/cgperf-run-%d",
                        strcmp(own, "/") == 0 ? "" : own, getpid()))
    status = -ENAMETOOLONG;
  free(list);
  return status;
}

static int move_in(struct wrapped *wrapped, struct tree *tree) {
  char procs[sizeof(wrapped->folder) + 16], pid[16];

  if (mkdir(wrapped->folder, 0755) < 0)
    return -errno;

  pid_t cleaner = fork_with_line(&wrapped->cleaner_socket);
  if (cleaner == 0)
    run_cleaner(wrapped, tree);
  if (cleaner < 0) {
    rmdir(wrapped->folder);
    return cleaner;
  }
  wrapped->cleaner = cleaner;
  text_format(procs, sizeof(procs), "%s/cgroup.procs", wrapped->folder);
  text_format(pid, sizeof(pid), "%d", wrapped->command);
  return file_write(AT_FDCWD, procs, pid);
}

int wrapped_make_cgroup(struct wrapped *wrapped, const struct host *host,
                        struct error *error) {
  struct tree *tree;

  int status = tree_new(host, (struct tree_observer){0}, &tree, error);
  if (status < 0)
    return status;
  status = name_cgroup(tree->version, wrapped->cgroup);
  text_format(wrapped->folder, sizeof(wrapped->folder), "%s%s",
              tree->mount_path, wrapped->cgroup);
  if (status == 0)
    status = move_in(wrapped, tree);
  tree_free(tree);
  if (status < 0)
    return fail(error, -status,
                "cannot make the cgroup %s for the command: %s%s",
                wrapped->folder, strerror(-status),
                geteuid() == 0 ? "" : "; that needs root");
  return 0;
}

/*
 * The collector may be busy when the command ends, so a thread notes the time.
 */
static void *time_the_end(void *data) {
  struct wrapped *wrapped = data;

  waitid(P_PID, (id_t)wrapped->command, &(siginfo_t){0}, WEXITED | WNOWAIT);
  wrapped->ended_at = clock_now();
  return NULL;
}

void wrapped_release(struct wrapped *wrapped) {
  if (wrapped->is_released)
    return;
  wrapped->is_released = true;
  wrapped->has_timer = thread_start("cgperf command", time_the_end, wrapped,
                                    &wrapped->timer, &(struct error){0}) == 0;
  send_byte(wrapped->gate);
}

bool wrapped_has_ended(struct wrapped *wrapped) {
  int status;

  if (!wrapped->command || waitpid(wrapped->command, &status, WNOHANG) <= 0)
    return !wrapped->command;
  if (wrapped->has_timer)
    pthread_join(wrapped->timer, NULL);
  else
    wrapped->ended_at = clock_now();
  wrapped->command = 0;
  wrapped->status = WIFEXITED(status) ? WEXITSTATUS(status)
                                      : STATUS_SIGNALLED + WTERMSIG(status);
  wrapped->could_not_start =
      recv(wrapped->gate, &(char){0}, 1, MSG_DONTWAIT) == 1;
  return true;
}

void wrapped_done(struct wrapped *wrapped) {
  if (wrapped->gate >= 0)
    close(wrapped->gate);
  if (wrapped->command)
    TEMP_FAILURE_RETRY(waitpid(wrapped->command, NULL, 0));
  if (wrapped->cleaner) {
    send_byte(wrapped->cleaner_socket);
    close(wrapped->cleaner_socket);
    TEMP_FAILURE_RETRY(waitpid(wrapped->cleaner, NULL, 0));
  }
}
