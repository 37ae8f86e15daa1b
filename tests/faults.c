// SPDX-License-Identifier: MIT
/*
 * Linked into a copy of the plugin, this fails one of its allocations or system
 * calls, and at the end prints what the plugin has not freed or closed.
 *
 * A place is a hash of the call stack. CGPERF_FAULT="PLACE N" fails the Nth
 * call there. With "0 1" nothing fails, and each place is printed with its
 * calls. Makefile.am takes the names to wrap from the WRAP lines.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <locale.h>
#include <microhttpd.h>
#include <pthread.h>
#include <regex.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MAX_PLACES 8192
#define MAX_BLOCKS 65536

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct place {
  unsigned long hash, calls;
  const char *function;
} places[MAX_PLACES];
static unsigned long chosen_place, chosen_call;
static uintptr_t blocks[MAX_BLOCKS];
static size_t nr_blocks;

static unsigned long hash_of_stack(void) {
  unsigned long hash = 0;
  void *frames[64];
  Dl_info ours, theirs;

  dladdr(&lock, &ours);
  for (int i = backtrace(frames, 64); i-- > 0;)
    if (dladdr(frames[i], &theirs) && theirs.dli_fbase == ours.dli_fbase)
      hash =
          hash * 1000003 + ((uintptr_t)frames[i] - (uintptr_t)ours.dli_fbase);
  return hash | 1;
}

static bool fails(const char *function, int code) {
  if (!chosen_call)
    return false;

  int before = errno;
  unsigned long hash = hash_of_stack();
  size_t at = hash % MAX_PLACES;

  pthread_mutex_lock(&lock);
  while (places[at].hash && places[at].hash != hash)
    at = (at + 1) % MAX_PLACES;
  places[at].hash = hash;
  places[at].function = function;
  bool now = ++places[at].calls == chosen_call && hash == chosen_place;
  pthread_mutex_unlock(&lock);
  if (now)
    fprintf(stderr, "faults: failing %s\n", function);
  errno = now ? code : before;
  return now;
}

static void replace_block(uintptr_t old, uintptr_t new) {
  size_t at;

  pthread_mutex_lock(&lock);
  for (at = nr_blocks; old && at > 0 && blocks[at - 1] != old; at--)
    ;
  if (old && at > 0)
    blocks[at - 1] = blocks[--nr_blocks];
  if (new &&nr_blocks < MAX_BLOCKS)
    blocks[nr_blocks++] = new;
  pthread_mutex_unlock(&lock);
}

/*
 * On x86-64 and arm64, six integers or pointers travel in registers, also to a
 * variadic function, so one prototype serves for all.
 */
#define PARAMETERS long a, long b, long c, long d, long e, long f
#define WRAP(name, failure, code, after)                                       \
  long __real_##name(PARAMETERS);                                              \
  long __wrap_##name(PARAMETERS);                                              \
  long __wrap_##name(PARAMETERS) {                                             \
    if (fails(#name, code))                                                    \
      return failure;                                                          \
    long result = __real_##name(a, b, c, d, e, f);                             \
    after;                                                                     \
    return result;                                                             \
  }
#define NEW_BLOCK replace_block(0, (uintptr_t)result)
#define NOTHING (void)0

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
WRAP(malloc, 0, ENOMEM, NEW_BLOCK)
WRAP(calloc, 0, ENOMEM, NEW_BLOCK)
WRAP(strdup, 0, ENOMEM, NEW_BLOCK)
WRAP(reallocarray, 0, ENOMEM,
     replace_block(result ? (uintptr_t)a : 0, (uintptr_t)result))
WRAP(fdopen, 0, ENOMEM, NOTHING)
WRAP(fdopendir, 0, ENOMEM, NOTHING)
WRAP(newlocale, 0, ENOMEM, NOTHING)
WRAP(open_memstream, 0, ENOMEM, NOTHING)
WRAP(tsearch, 0, ENOMEM, NOTHING)
WRAP(yajl_alloc, 0, ENOMEM, NOTHING)
WRAP(yajl_gen_alloc, 0, ENOMEM, NOTHING)
WRAP(yajl_tree_parse, 0, ENOMEM, NOTHING)
WRAP(bpf_object__open_mem, 0, ENOMEM, NOTHING)
WRAP(ring_buffer__new, 0, ENOMEM, NOTHING)
WRAP(MHD_create_response_from_buffer, 0, ENOMEM, NOTHING)
WRAP(MHD_create_response_from_fd64, 0, ENOMEM, NOTHING)
WRAP(plugin_thread_create, EAGAIN, EAGAIN, NOTHING)
WRAP(pthread_create, EAGAIN, EAGAIN, NOTHING)

WRAP(bpf_map_update_elem, -EIO, EIO, NOTHING)
WRAP(bpf_object__load, -EIO, EIO, NOTHING)
WRAP(bpf_prog_test_run_opts, -EIO, EIO, NOTHING)
WRAP(bpf_raw_tracepoint_open, -EIO, EIO, NOTHING)
WRAP(regcomp, REG_ESPACE, ENOMEM, NOTHING)
WRAP(bpf_map_delete_elem, -EIO, EIO, NOTHING)
WRAP(inotify_rm_watch, -1, EIO, NOTHING)
WRAP(rmdir, -1, EIO, NOTHING)
WRAP(waitid, -1, EINTR, NOTHING)
WRAP(mkdtemp, 0, EIO, NOTHING)
WRAP(readdir, 0, EIO, NOTHING)
WRAP(realpath, 0, EIO, NOTHING)
WRAP(access, -1, EIO, NOTHING)
WRAP(bind, -1, EIO, NOTHING)
WRAP(clone, -1, EAGAIN, NOTHING)
WRAP(epoll_create1, -1, EIO, NOTHING)
WRAP(epoll_ctl, -1, EIO, NOTHING)
WRAP(eventfd, -1, EIO, NOTHING)
WRAP(faccessat, -1, EIO, NOTHING)
WRAP(fchmod, -1, EIO, NOTHING)
WRAP(fcntl, -1, EIO, NOTHING)
WRAP(flock, -1, EIO, NOTHING)
WRAP(fstat, -1, EIO, NOTHING)
WRAP(fstatat, -1, EIO, NOTHING)
WRAP(getrlimit, -1, EIO, NOTHING)
WRAP(inotify_add_watch, -1, EIO, NOTHING)
WRAP(inotify_init1, -1, EIO, NOTHING)
WRAP(ioctl, -1, EIO, NOTHING)
WRAP(listen, -1, EIO, NOTHING)
WRAP(lstat, -1, EIO, NOTHING)
WRAP(mkdir, -1, EIO, NOTHING)
WRAP(mkdirat, -1, EIO, NOTHING)
WRAP(mmap, -1, ENOMEM, NOTHING)
WRAP(open, -1, EIO, NOTHING)
WRAP(openat, -1, EIO, NOTHING)
WRAP(pipe2, -1, EIO, NOTHING)
WRAP(poll, -1, EINTR, NOTHING)
WRAP(ppoll, -1, EINTR, NOTHING)
WRAP(read, -1, EIO, NOTHING)
WRAP(rename, -1, EIO, NOTHING)
WRAP(renameat, -1, EIO, NOTHING)
WRAP(setrlimit, -1, EIO, NOTHING)
WRAP(setsockopt, -1, EIO, NOTHING)
WRAP(socket, -1, EIO, NOTHING)
WRAP(stat, -1, EIO, NOTHING)
WRAP(syscall, -1, EIO, NOTHING)
WRAP(timerfd_create, -1, EIO, NOTHING)
WRAP(timerfd_settime, -1, EIO, NOTHING)
WRAP(unlinkat, -1, EIO, NOTHING)
WRAP(write, -1, EIO, NOTHING)

/* It has more arguments than fit in registers. */
__typeof__(MHD_start_daemon) __wrap_MHD_start_daemon;
struct MHD_Daemon *__wrap_MHD_start_daemon(unsigned flags, uint16_t port,
                                           MHD_AcceptPolicyCallback policy,
                                           void *policy_data,
                                           MHD_AccessHandlerCallback handler,
                                           void *data, ...) {
  va_list options;

  if (fails("MHD_start_daemon", ENOMEM))
    return NULL;
  va_start(options, data);
  struct MHD_Daemon *daemon = MHD_start_daemon_va(
      flags, port, policy, policy_data, handler, data, options);
  va_end(options);
  return daemon;
}

void __real_free(void *block);
void __wrap_free(void *block);
void __wrap_free(void *block) {
  replace_block((uintptr_t)block, 0);
  __real_free(block);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Less ".", "..", the listing's own and the three standard ones. */
static int count_descriptors(void) {
  struct dirent **entries;
  int count = scandir("/proc/self/fd", &entries, NULL, NULL);

  for (int i = 0; i < count; i++)
    free(entries[i]);
  free(entries);
  return count - 6;
}

__attribute__((constructor)) static void begin(void) {
  char *fault = getenv("CGPERF_FAULT");

  if (fault) {
    chosen_place = strtoul(fault, &fault, 16);
    chosen_call = strtoul(fault, NULL, 10);
  }
}

__attribute__((destructor)) static void end(void) {
  for (size_t i = 0; !chosen_place && i < MAX_PLACES; i++)
    if (places[i].hash)
      fprintf(stderr, "faults: place %lx %lu %s\n", places[i].hash,
              places[i].calls, places[i].function);
  fprintf(stderr, "faults: left %zu blocks and %d descriptors\n", nr_blocks,
          count_descriptors());
}
