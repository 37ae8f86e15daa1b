// SPDX-License-Identifier: MIT
#include "sampler/wait_kinds.h"

#include "base/text.h"
#include "sampler/copies.h"

#include <string.h>

/*
 * A function further out than this is what the program does, not how it waits.
 */
#define NEAREST_FRAMES 12

const char *const wait_kind_names[NR_WAIT_KINDS] = {
    "lock", "disk", "network", "sleep", "other", PROFILE_IDLE};
const char *const wait_kind_frames[NR_WAIT_KINDS] = {
    "[lock]", "[disk]", "[network]", "[sleep]", "[other]", "[idle]"};

enum layer {
  KERNEL,
  KERNEL_POLL,    /* the descriptors that it watches decide */
  KERNEL_RECEIVE, /* it is idle if it waits for a client's next request */
  KERNEL_FUTEX,   /* only the names of its callers tell a lock from idling */
  KERNEL_FILES,   /* it counts if the thread cannot be interrupted */
  USER,
  PYTHON, /* it counts in the innermost Python frame, as "FILE:FUNCTION" */
};

/* Patterns are those of the shell, with spaces between them. */
static const struct rule {
  enum layer layer;
  enum wait_kind kind;
  const char *patterns;
} rules[] = {
    /* In the kernel, the match that is nearest to the leaf counts. */
    {KERNEL_FUTEX, WAIT_LOCK,
     "futex_wait* __futex_wait futex_do_wait futex_lock_pi do_futex"},
    {KERNEL, WAIT_LOCK,
     "locks_lock_inode_wait *flock_lock_inode_wait fcntl_setlk *_sys_flock "
     "*do_semtimedop rwsem_down_* __mutex_lock*"},
    {KERNEL, WAIT_DISK,
     "folio_wait_* wait_on_page_* __folio_lock* __lock_page* jbd2_*wait* "
     "balance_dirty_pages* submit_bio_wait blk_* rq_qos_wait xlog_*wait* "
     "rpc_wait_* request_wait_answer *fsync* *fdatasync* do_swap_page"},
    {KERNEL, WAIT_IDLE,
     "ep_poll do_epoll_* *_sys_epoll_* inet_csk_accept *_accept *_sys_accept* "
     "do_wait kernel_wait* *sigsuspend* do_sigtimedwait *_sys_pause "
     "*_sys_rt_sigtimedwait signalfd_* eventfd_read timerfd_read* "
     "inotify_read n_tty_read read_events do_io_getevents io_cqring_wait "
     "*_sys_io_uring_enter do_msgrcv"},
    {KERNEL_RECEIVE, WAIT_NETWORK,
     "sk_wait_data __skb_wait_* unix_stream_data_wait unix_stream_read* "
     "*_recvmsg* sock_read_iter"},
    {KERNEL, WAIT_NETWORK,
     "sk_stream_wait_* tcp_* inet_*connect unix_*msg unix_stream_* sock_*msg "
     "sock_*_iter"},
    {KERNEL, WAIT_SLEEP, "*nanosleep* common_nsleep*"},
    {KERNEL_POLL, WAIT_IDLE,
     "do_sys_poll do_select core_sys_select *_sys_poll"},
    {KERNEL_FILES, WAIT_DISK,
     "ext4_* xfs_* btrfs_* nfs* fuse_* iomap_* filemap_* handle_mm_fault"},

    /*
     * In user space the outermost match counts, as one kind of wait is built on
     * another: a row lock on epoll, or a queue on a lock.
     */
    {USER, WAIT_IDLE,
     "*pthread_cond_*wait* cnd_*wait *sem_wait* *sem_timedwait* "
     "*sem_clockwait* "
     "*pthread_join* *pthread_*join_* std::thread::*park* *Condvar*wait* "
     "runtime.notesleep runtime.notetsleep* runtime.sysmon runtime.stopm "
     "*Unsafe.park java.lang.Object.wait* java.lang.Thread.join "
     "*ConditionObject.await* *Synchronizer.*cquireShared* "
     "*CountDownLatch.await *ThreadPoolExecutor.getTask *ForkJoinPool.await* "
     "*.accept sock_accept* "
     /* PostgreSQL between two queries */
     "pq_getbyte"},
    {USER, WAIT_LOCK,
     "*pthread_mutex_*lock* *pthread_rwlock_*lock* *Mutex*lock* *RwLock*:read* "
     "*RwLock*:write* runtime.lock2 take_gil PyEval_RestoreThread "
     "PyEval_AcquireThread PyThread_acquire_lock* _PyMutex_Lock* "
     "ObjectMonitor::?nter* *Lock.lock* *Lock.tryLock *Lock$*.lock* "
     /* PostgreSQL and MySQL */
     "ProcSleep LockAcquire* LWLockAcquire* LockBufferForCleanup "
     "lock_wait_suspend_thread lock_wait MDL_wait::timed_wait"},
    {USER, WAIT_SLEEP,
     "java.lang.Thread.sleep* JVM_Sleep* pg_sleep pg_usleep time_sleep"},
    /* PostgreSQL's backends queue on a lock for the one that writes the log. */
    {USER, WAIT_DISK, "XLogFlush"},
    {USER, WAIT_NETWORK, "SyncRepWaitForLSN secure_write curl_easy_perform"},
    {PYTHON, WAIT_IDLE,
     "*/threading.py:*wait* */threading.py:*join */threading.py:_shutdown "
     "*/queue.py:*get */thread.py:_worker */socket.py:*accept "
     "*/selectors.py:*select */multiprocessing/connection.py:*_recv"},
};

/* A memo has the rule's index, plus these. */
enum {
  MEMO_UNKNOWN,
  MEMO_UNNAMED,
  MEMO_NO_RULE,
  MEMO_PYTHON_WITHOUT_RULE,
  MEMO_FIRST_RULE
};

enum wait_kind wait_kind_named(const char *name) {
  for (enum wait_kind kind = 0; name && kind < NR_WAIT_KINDS; kind++)
    if (strcmp(name, wait_kind_names[kind]) == 0)
      return kind;
  return WAIT_OTHER;
}

bool wait_function_is_known(const char *name) {
  for (size_t i = 0; i < COUNT_OF(rules); i++)
    if (rules[i].layer == USER && text_fits_any(rules[i].patterns, name))
      return true;
  return false;
}

/* Of a location's inlined functions, the outermost comes first here. */
static uint8_t find_rule(const struct profile *profile,
                         const struct profile_location *location) {
  bool in_kernel = profile_in_kernel(profile, location), is_python = false,
       is_named = false;
  char place[PROFILE_MAX_STRING];

  for (size_t line = location->nr_lines; line-- > 0;) {
    const struct profile_function *function =
        &profile->functions.items[location->lines[line].function - 1];

    is_named |= *function->name != '[' && !strstr(function->name, "+0x");
    is_python = text_ends_with(function->file, ".py");
    text_format(place, sizeof(place), "%s:%s", function->file, function->name);
    for (size_t i = 0; i < COUNT_OF(rules); i++)
      if ((in_kernel ? rules[i].layer < USER
                     : rules[i].layer == (is_python ? PYTHON : USER)) &&
          text_fits_any(rules[i].patterns, is_python ? place : function->name))
        return (uint8_t)(MEMO_FIRST_RULE + i);
  }
  return is_python  ? MEMO_PYTHON_WITHOUT_RULE
         : is_named ? MEMO_NO_RULE
                    : MEMO_UNNAMED;
}

static uint8_t recall(const struct profile *profile, uint32_t id,
                      wait_memo_t *memo) {
  while (memo->count < id && array_push(memo, MEMO_UNKNOWN) == 0)
    continue;
  if (!id || memo->count < id)
    return MEMO_UNNAMED;
  if (memo->items[id - 1] == MEMO_UNKNOWN)
    memo->items[id - 1] = find_rule(profile, &profile->locations.items[id - 1]);
  return memo->items[id - 1];
}

static enum wait_kind kind_in_kernel(const struct rule *rule, unsigned facts) {
  if (rule->layer == KERNEL_FILES && !(facts & WAIT_IS_UNINTERRUPTIBLE))
    return WAIT_OTHER;
  if (rule->layer == KERNEL_RECEIVE && facts & WAIT_WATCHES_CLIENT)
    return WAIT_IDLE;
  if (rule->layer != KERNEL_POLL || facts & WAIT_WATCHES_LISTENER)
    return rule->kind;
  return facts & WAIT_WATCHES_NOTHING      ? WAIT_SLEEP
         : facts & WAIT_WATCHES_CONNECTION ? WAIT_NETWORK
                                           : WAIT_IDLE;
}

enum wait_kind wait_kind_of(const struct profile *profile,
                            const uint32_t *stack, size_t depth, unsigned facts,
                            wait_memo_t *memo) {
  enum wait_kind kind = facts & WAIT_IN_IO ? WAIT_DISK : WAIT_OTHER;
  size_t user_frames = 0;
  bool needs_caller = false;

  for (size_t i = 0; i < depth && user_frames < NEAREST_FRAMES; i++) {
    uint8_t found = recall(profile, stack[i], memo);
    const struct rule *rule =
        found >= MEMO_FIRST_RULE ? &rules[found - MEMO_FIRST_RULE] : NULL;

    if (stack[i] &&
        profile_in_kernel(profile, &profile->locations.items[stack[i] - 1])) {
      if (rule && kind == WAIT_OTHER) {
        kind = kind_in_kernel(rule, facts);
        needs_caller = rule->layer == KERNEL_FUTEX;
      }
      continue;
    }
    /* A page fault, for one, is no part of the call that it has interrupted. */
    if (facts & WAIT_IS_UNINTERRUPTIBLE || kind == WAIT_DISK)
      break;
    user_frames++;
    if (rule)
      kind = rule->kind;
    if (rule || (user_frames == 2 && found != MEMO_UNNAMED))
      needs_caller = false;
    if (found == MEMO_PYTHON_WITHOUT_RULE || (rule && rule->layer == PYTHON))
      break;
  }
  return needs_caller ? WAIT_OTHER : kind;
}
