// SPDX-License-Identifier: MIT
#include "report/enclosure.h"

#include "base/file.h"
#include "base/text.h"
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

/* False if the other side has gone without a word. */
static bool wait_for_word(int line) {
  return TEMP_FAILURE_RETRY(read(line, &(char){0}, 1)) == 1;
}

static void say_word(int *line) {
  send(*line, "", 1, MSG_NOSIGNAL);
  close(*line);
  *line = -1;
}

int enclosure_init(struct enclosure *enclosure, char *const *argv,
                   struct error *error) {
  *enclosure = (struct enclosure){.gate = -1, .lifeline = -1};
  signal(SIGCHLD, SIG_DFL);

  pid_t pid = fork_with_line(&enclosure->gate);
  if (pid < 0)
    return fail(error, -pid, "cannot start %s: %s", *argv, strerror(-pid));
  if (pid > 0) {
    enclosure->command = pid;
    return 0;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (!wait_for_word(enclosure->gate))
    _exit(STATUS_CANNOT_RUN);
  execvp(*argv, argv);

  int code = errno;
  log_message(LOG_ERR, "cannot run %s: %s", *argv, strerror(code));
  _exit(code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

/*
 * Removes a cgroup and those in it. Their processes move to the cgroup `refuge`
 * or, if that is -1, are killed.
 */
static int dissolve(const struct tree *tree, const struct cgroup *cgroup,
                    int refuge) {
  const struct cgroup *child;
  tids_t pids = {0};

  LIST_FOREACH (child, &cgroup->children, sibling)
    dissolve(tree, child, refuge);
  cgroup_list_processes(tree, cgroup, &pids);
  ARRAY_FOREACH (pid, &pids) {
    char number[16];

    text_format(number, sizeof(number), "%d", *pid);
    if (refuge >= 0)
      file_write(refuge, "cgroup.procs", number);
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

static int try_to_dissolve(struct tree *tree, const char *path, int refuge) {
  struct cgroup *cgroup;

  int status = tree_scan_under(tree, path, &cgroup);
  if (status == 0)
    status = dissolve(tree, cgroup, refuge);
  return status == -ENOENT ? 0 : status;
}

/* Outlives a SIGKILL of the process or of its group, to clean up after it. */
_Noreturn static void be_janitor(const struct enclosure *enclosure,
                                 struct tree *tree) {
  char parent[sizeof(enclosure->folder) + 3];
  int refuge = -1, status;
  sigset_t all;

  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  setsid();
  close(enclosure->gate);
  text_format(parent, sizeof(parent), "%s/..", enclosure->folder);
  if (wait_for_word(enclosure->lifeline)) {
    refuge = open(parent, O_PATH | O_CLOEXEC);
    if (refuge < 0)
      _exit(0);
  }
  for (int tries = 1;
       (status = try_to_dissolve(tree, enclosure->cgroup, refuge)) < 0 &&
       tries < EMPTYING_TRIES;
       tries++)
    usleep(EMPTYING_PAUSE_US);
  if (status < 0)
    log_message(LOG_WARNING, "cannot remove the cgroup %s: %s",
                enclosure->cgroup, strerror(-status));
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

static int move_in(struct enclosure *enclosure, struct tree *tree) {
  char procs[sizeof(enclosure->folder) + 16], pid[16];

  if (mkdir(enclosure->folder, 0755) < 0)
    return -errno;

  pid_t janitor = fork_with_line(&enclosure->lifeline);
  if (janitor == 0)
    be_janitor(enclosure, tree);
  if (janitor < 0) {
    rmdir(enclosure->folder);
    return janitor;
  }
  enclosure->janitor = janitor;
  text_format(procs, sizeof(procs), "%s/cgroup.procs", enclosure->folder);
  text_format(pid, sizeof(pid), "%d", enclosure->command);
  return file_write(AT_FDCWD, procs, pid);
}

int enclosure_make_cgroup(struct enclosure *enclosure, const struct host *host,
                          struct error *error) {
  struct tree *tree;

  int status = tree_new(host, (struct tree_observer){0}, &tree, error);
  if (status < 0)
    return status;
  status = name_cgroup(tree->version, enclosure->cgroup);
  text_format(enclosure->folder, sizeof(enclosure->folder), "%s%s",
              tree->mount_path, enclosure->cgroup);
  if (status == 0)
    status = move_in(enclosure, tree);
  tree_free(tree);
  if (status < 0)
    return fail(error, -status,
                "cannot make the cgroup %s for the command: %s%s",
                enclosure->folder, strerror(-status),
                geteuid() == 0 ? "" : "; that needs root");
  return 0;
}

void enclosure_release(struct enclosure *enclosure) {
  say_word(&enclosure->gate);
}

bool enclosure_has_ended(struct enclosure *enclosure) {
  int status;

  if (enclosure->command && waitpid(enclosure->command, &status, WNOHANG) > 0) {
    enclosure->command = 0;
    enclosure->status = WIFEXITED(status) ? WEXITSTATUS(status)
                                          : STATUS_SIGNALLED + WTERMSIG(status);
  }
  return !enclosure->command;
}

void enclosure_done(struct enclosure *enclosure) {
  if (enclosure->gate >= 0)
    close(enclosure->gate);
  if (enclosure->command)
    TEMP_FAILURE_RETRY(waitpid(enclosure->command, NULL, 0));
  if (enclosure->janitor) {
    say_word(&enclosure->lifeline);
    TEMP_FAILURE_RETRY(waitpid(enclosure->janitor, NULL, 0));
  }
}
