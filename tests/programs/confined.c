// SPDX-License-Identifier: MIT
/*
 * Usage: confined [PID]
 * Tries what a helper must not be able to do, and prints a line for each try.
 * With a PID, it first loads the seccomp filter of that running process. It
 * stays root, so only the filter can stop it.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void borrow_filter(pid_t pid) {
  static struct sock_filter code[BPF_MAXINSNS];

  if (ptrace(PTRACE_SEIZE, pid, NULL, NULL) < 0 ||
      ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) < 0 ||
      waitpid(pid, NULL, 0) < 0)
    err(1, "cannot stop %d", pid);

  long length = ptrace(PTRACE_SECCOMP_GET_FILTER, pid, NULL, code);
  ptrace(PTRACE_DETACH, pid, NULL, NULL);
  if (length < 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
            &(struct sock_fprog){(unsigned short)length, code}) < 0)
    err(1, "cannot borrow the filter of %d", pid);
}

/* Standard output is a socket, as the filter may refuse write(). */
static void report(const char *what, long result) {
  char line[128];
  int length = snprintf(line, sizeof(line), "%s: %s\n", what,
                        result < 0 ? strerror(errno) : "done");

  send(STDOUT_FILENO, line, (size_t)length, 0);
}

static pid_t start_process(void) {
  pid_t child = fork();

  if (child == 0)
    _exit(0);
  return child;
}

int main(int argc, char **argv) {
  struct open_how how = {.flags = O_RDONLY};
  char *const command[] = {(char[]){"/bin/true"}, NULL};

  if (argc > 1)
    borrow_filter((pid_t)strtol(argv[1], NULL, 10));
  report("open", open(*command, O_RDONLY));
  report("openat2",
         syscall(SYS_openat2, AT_FDCWD, *command, &how, sizeof(how)));
  report("socket", socket(AF_UNIX, SOCK_DGRAM, 0));
  report("fastopen", send(STDOUT_FILENO, "", 0, MSG_FASTOPEN));
  report("kill", kill(getpid(), 0));
  report("fork", start_process());
  report("execveat", syscall(SYS_execveat, AT_FDCWD, "/", command, NULL, 0));
  report("execve", execv(*command, command));
  _exit(0);
}
