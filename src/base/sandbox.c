// SPDX-License-Identifier: MIT
#include "base/sandbox.h"

#include "base/array.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* A system call, which is allowed if its argument has these bits. */
struct allowance {
  int call;
  unsigned argument;
  uint64_t mask, bits;
};

#define ALWAYS(name)                                                           \
  { .call = SCMP_SYS(name) }
#define ONLY_IF(name, argument, mask, bits)                                    \
  { SCMP_SYS(name), argument, mask, bits }
#define ONLY_WITH(name, argument, value)                                       \
  ONLY_IF(name, argument, UINT32_MAX, value)

static const struct allowance for_all[] = {
    ALWAYS(brk),
    ALWAYS(clock_gettime),
    ALWAYS(close),
    ALWAYS(exit),
    ALWAYS(exit_group),
    ALWAYS(futex),
    ALWAYS(getpid),
    ALWAYS(getrandom),
    ALWAYS(gettid),
    ALWAYS(gettimeofday),
    ALWAYS(madvise),
    ALWAYS(mmap),
    ALWAYS(mprotect),
    ALWAYS(mremap),
    ALWAYS(munmap),
    ALWAYS(poll),
    ALWAYS(ppoll),
    ALWAYS(read),
    ALWAYS(recvfrom),
    ALWAYS(recvmsg),
    ALWAYS(restart_syscall),
    ALWAYS(rt_sigaction),
    ALWAYS(rt_sigprocmask),
    ALWAYS(rt_sigreturn),
    ALWAYS(sched_yield),
    ALWAYS(sigaltstack),
    ALWAYS(clock_nanosleep),
    /* That flag would connect a TCP socket. */
    ONLY_IF(sendmsg, 2, MSG_FASTOPEN, 0),
    ONLY_IF(sendto, 3, MSG_FASTOPEN, 0),
};

static const struct allowance for_files[] = {
    ALWAYS(fstat),
    ALWAYS(lseek),
    ALWAYS(pread64),
    ONLY_WITH(fcntl, 1, F_GETFL),
    ONLY_WITH(newfstatat, 3, AT_EMPTY_PATH), /* glibc's fstat() */
};

static const struct allowance for_servers[] = {
    ALWAYS(accept4),
    ALWAYS(eventfd2),
    ALWAYS(getsockname),
    ALWAYS(getsockopt),
    ALWAYS(rseq),
    ALWAYS(sched_getaffinity),
    ALWAYS(set_robust_list),
    ALWAYS(setsockopt),
    ALWAYS(shutdown),
    ALWAYS(write),
    ALWAYS(writev),
    ONLY_IF(clone, 0, CLONE_THREAD, CLONE_THREAD),
    ONLY_WITH(fcntl, 1, F_GETFL),
    ONLY_WITH(fcntl, 1, F_SETFL),
    ONLY_WITH(prctl, 0, PR_SET_NAME),
    /* A datagram socket could send to any other on the host. */
    ONLY_WITH(socketpair, 1, SOCK_STREAM | SOCK_CLOEXEC),
};

static int allow(scmp_filter_ctx filter, const struct allowance *list,
                 size_t count) {
  int status = 0;

  for (; status == 0 && count--; list++)
    status = seccomp_rule_add_array(
        filter, SCMP_ACT_ALLOW, list->call, list->mask ? 1 : 0,
        &(struct scmp_arg_cmp){list->argument, SCMP_CMP_MASKED_EQ, list->mask,
                               list->bits});
  return status;
}

static int load_filter(enum sandbox_kind kind) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));

  if (!filter)
    return -ENOMEM;

  int status = allow(filter, for_all, COUNT_OF(for_all));
  if (status == 0)
    status = kind == SANDBOX_FILES
                 ? allow(filter, for_files, COUNT_OF(for_files))
                 : allow(filter, for_servers, COUNT_OF(for_servers));
  /* A filter cannot see the flags of clone3(). This makes glibc use clone(). */
  if (status == 0)
    status =
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
  if (status == 0)
    status = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
  if (status == 0)
    status = seccomp_load(filter);
  seccomp_release(filter);
  return status;
}

/*
 * Without CAP_SETUID, as in a pod that has only CAP_BPF and CAP_PERFMON, the
 * user cannot change. The filter and the loss of capabilities still hold.
 */
static int drop_privileges(void) {
  setgroups(0, NULL);
  if ((setresgid(SANDBOX_USER, SANDBOX_USER, SANDBOX_USER) < 0 ||
       setresuid(SANDBOX_USER, SANDBOX_USER, SANDBOX_USER) < 0) &&
      errno != EPERM && errno != EINVAL)
    return -errno;

  cap_t none = cap_init();
  int status = none && cap_set_proc(none) == 0 ? 0 : -errno;
  cap_free(none);
  return status;
}

int sandbox_drop_privileges(struct error *error) {
  pid_t parent = getppid();
  int status = drop_privileges();

  if (status < 0)
    return fail(error, -status, "cannot give up privileges: %s",
                strerror(-status));
  /* Other processes of "nobody" must not look into it. */
  prctl(PR_SET_DUMPABLE, 0);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  /* The change of user has cleared this. */
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return getppid() == parent ? 0 : fail_errno(error, -ESRCH);
}

int sandbox_enter(enum sandbox_kind kind, struct error *error) {
  int status = sandbox_drop_privileges(error);

  if (status < 0)
    return status;
  status = load_filter(kind);
  if (status < 0)
    return fail(error, -status,
                "cannot load a seccomp filter (%s); the kernel needs "
                "CONFIG_SECCOMP_FILTER",
                strerror(-status));
  return 0;
}
