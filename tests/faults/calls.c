// SPDX-License-Identifier: MIT
/* The calls that can be made to fail, and what the program holds. */
#include "faults/faults.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <regex.h>
#include <stdint.h>
#include <stdlib.h>

#if __has_include(<bpf/libbpf.h>)
#include <bpf/libbpf.h>
#endif

#define MAX_BLOCKS 65536

_Thread_local int fault_depth;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t blocks[MAX_BLOCKS];
static size_t nr_blocks;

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

#define NEW_BLOCK replace_block(0, (uintptr_t)result)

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
WRAP(ring_buffer__new, 0, ENOMEM, NOTHING)
WRAP(pthread_create, EAGAIN, EAGAIN, NOTHING)

WRAP(bpf_map_update_elem, -EIO, EIO, NOTHING)
WRAP(bpf_object__open_skeleton, -ENOMEM, ENOMEM, NOTHING)
WRAP(bpf_object__load_skeleton, -EIO, EIO, NOTHING)
WRAP(bpf_link_create, -EIO, EIO, NOTHING)
WRAP(bpf_iter_create, -EIO, EIO, NOTHING)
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
WRAP(socketpair, -1, EIO, NOTHING)
WRAP(stat, -1, EIO, NOTHING)
WRAP(syscall, -1, EIO, NOTHING)
WRAP(timerfd_create, -1, EIO, NOTHING)
WRAP(timerfd_settime, -1, EIO, NOTHING)
WRAP(unlinkat, -1, EIO, NOTHING)
WRAP(write, -1, EIO, NOTHING)

void __real_free(void *block);
void __wrap_free(void *block);
void __wrap_free(void *block) {
  replace_block((uintptr_t)block, 0);
  __real_free(block);
}

#if __has_include(<bpf/libbpf.h>)
/* A skeleton's code is compiled into ours, and libbpf frees what it allocates.
 */
void __real_bpf_object__destroy_skeleton(struct bpf_object_skeleton *skeleton);
void __wrap_bpf_object__destroy_skeleton(struct bpf_object_skeleton *skeleton);
void __wrap_bpf_object__destroy_skeleton(struct bpf_object_skeleton *skeleton) {
  if (skeleton) {
    replace_block((uintptr_t)skeleton->maps, 0);
    replace_block((uintptr_t)skeleton->progs, 0);
    replace_block((uintptr_t)skeleton, 0);
  }
  __real_bpf_object__destroy_skeleton(skeleton);
}
#endif
/* NOLINTEND(bugprone-reserved-identifier) */

size_t fault_blocks_held(void) {
  return nr_blocks;
}

int fault_descriptors_open(void) {
  struct dirent **entries;
  int count = scandir("/proc/self/fd", &entries, NULL, NULL);

  for (int i = 0; i < count; i++)
    free(entries[i]);
  free(entries);
  return count - 3; /* ".", ".." and the listing's own */
}
