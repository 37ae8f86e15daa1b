// SPDX-License-Identifier: MIT
#include "usage/page_walk.h"

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define STOP_WAIT_MS 1000

struct page_walk {
  int root, ended; /* the second is an eventfd */
  pthread_t thread;
  tids_t pids; /* sorted */
  int64_t *results;
  atomic_size_t position;
  atomic_bool abandoned;
};

int page_walk_check(const struct host *host, struct error *error) {
  if (host_check_pids(host) == -EXDEV)
    return fail(error, ENODEV,
                "it needs the host's PID namespace; give the container "
                "--pid=host or hostPID");
  if (faccessat(host->root, "proc/self/clear_refs", F_OK, 0) < 0)
    return fail(error, ENODEV, "this kernel lacks CONFIG_PROC_PAGE_MONITOR");
  return 0;
}

/* Gives -ESRCH for a thread that has no memory, or has gone. */
static int64_t read_and_clear(int root, pid_t pid, const char *thread) {
  char path[64], text[4096];

  text_format(path, sizeof(path), "proc/%d/task/%s/smaps_rollup", pid, thread);
  int status = file_read_short(root, path, text, sizeof(text));
  const char *line = status == 0 ? strstr(text, "\nReferenced:") : NULL;
  if (!line)
    return status == 0 || status == -ENOENT ? -ESRCH : status;

  text_format(path, sizeof(path), "proc/%d/task/%s/clear_refs", pid, thread);
  status = file_write(root, path, "1");
  if (status < 0 && status != -ENOENT && status != -ESRCH)
    return status;
  return 1024 * strtoll(line + strlen("\nReferenced:"), NULL, 10);
}

/* Any thread will do, but the first may have ended before the others. */
static int64_t visit(int root, pid_t pid) {
  int64_t result = -ESRCH;
  char path[32];

  text_format(path, sizeof(path), "proc/%d/task", pid);
  DIR *threads = dir_open(root, path);
  if (!threads)
    return errno == ENOENT || errno == ESRCH ? 0 : -errno;
  for (const struct dirent *entry;
       result == -ESRCH && (entry = dir_next(threads));)
    result = read_and_clear(root, pid, entry->d_name);
  closedir(threads);
  return result == -ESRCH ? 0 : result;
}

static void destroy(struct page_walk *walk) {
  fd_drop(&walk->root);
  fd_drop(&walk->ended);
  free(walk->pids.items);
  free(walk->results);
  free(walk);
}

static void *run(void *data) {
  struct page_walk *walk = data;

  for (; walk->position < walk->pids.count && !walk->abandoned;
       walk->position++)
    walk->results[walk->position] =
        visit(walk->root, walk->pids.items[walk->position]);
  eventfd_write(walk->ended, 1);
  return NULL;
}

/* A second look at a process would find its bits cleared. */
static void sort_without_repeats(tids_t *pids) {
  size_t kept = 0;

  array_sort(pids, compare_tids);
  ARRAY_FOREACH (pid, pids)
    if (!kept || pids->items[kept - 1] != *pid)
      pids->items[kept++] = *pid;
  pids->count = kept;
}

int page_walk_start(const struct host *host, tids_t *pids,
                    struct page_walk **ret) {
  struct page_walk *walk = calloc(1, sizeof(*walk));
  tids_t taken = *pids;

  *pids = (tids_t){0};
  if (!walk) {
    free(taken.items);
    return -ENOMEM;
  }
  sort_without_repeats(&taken);
  walk->pids = taken;
  walk->root = fd_keep(fcntl(host->root, F_DUPFD_CLOEXEC, 0));
  walk->ended = fd_keep(eventfd(0, EFD_CLOEXEC));
  walk->results = calloc(taken.count + 1, sizeof(*walk->results));

  int status = walk->root < 0    ? walk->root
               : walk->ended < 0 ? walk->ended
               : !walk->results
                   ? -ENOMEM
                   : -pthread_create(&walk->thread, NULL, run, walk);
  if (status < 0) {
    destroy(walk);
    return status;
  }
  pthread_setname_np(walk->thread, "cgperf walk");
  *ret = walk;
  return 0;
}

bool page_walk_wait(struct page_walk *walk, int ms) {
  struct pollfd ended = {.fd = walk->ended, .events = POLLIN};

  if (walk->position < walk->pids.count)
    poll(&ended, 1, ms);
  return walk->position == walk->pids.count;
}

pid_t page_walk_position(const struct page_walk *walk) {
  size_t position = walk->position;

  return position < walk->pids.count ? walk->pids.items[position] : 0;
}

int64_t page_walk_result(const struct page_walk *walk, pid_t pid) {
  const pid_t *found = bsearch(&pid, walk->pids.items, walk->pids.count,
                               sizeof(pid), compare_tids);

  return found ? walk->results[found - walk->pids.items] : -ESRCH;
}

void page_walk_free(struct page_walk *walk) {
  if (!walk)
    return;
  struct pollfd ended = {.fd = walk->ended, .events = POLLIN};

  walk->abandoned = true;
  if (walk->position == walk->pids.count ||
      TEMP_FAILURE_RETRY(poll(&ended, 1, STOP_WAIT_MS)) > 0) {
    pthread_join(walk->thread, NULL);
    destroy(walk);
  } else {
    pthread_detach(walk->thread);
  }
}
