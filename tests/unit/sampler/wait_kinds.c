// SPDX-License-Identifier: MIT
#include "sampler/wait_kinds.h"

#include "base/text.h"
#include "sampler/copies.h"
#include "unit.h"

/* The leaf comes first. Frames before "|" are the kernel's. */
static const char *kind_of(const char *frames, unsigned facts) {
  struct profile *profile = profile_new();
  uint32_t stack[16],
      mapping = profile_add_mapping(
          profile, &(struct profile_mapping){.file = PROFILE_KERNEL});
  char text[256], *rest = text;
  wait_memo_t memo = {0};
  size_t depth = 0;

  text_format(text, sizeof(text), "%s", frames);
  for (const char *name; (name = strsep(&rest, " "));) {
    if (*name == '|')
      mapping = 0;
    else
      stack[depth++] = profile_add_frame(profile, mapping, name);
  }

  enum wait_kind kind = wait_kind_of(profile, stack, depth, facts, &memo);
  free(memo.items);
  profile_free(profile);
  return wait_kind_names[kind];
}

TEST(the_kernel_says_how_a_thread_waits_and_its_callers_say_why) {
  static const struct {
    const char *kind, *frames;
    unsigned facts;
  } cases[] = {
      {"lock", "futex_wait | pthread_mutex_lock main", 0},
      {"lock", "futex_wait | syscall unknown", 0},
      {"idle", "futex_wait | pthread_cond_wait worker", 0},
      {"idle", "futex_wait | __lll_lock_wait pthread_cond_wait worker", 0},
      {"sleep", "futex_wait | pthread_cond_wait java.lang.Thread.sleep", 0},
      {"idle", "do_epoll_wait | epoll_wait secure_read pq_getbyte", 0},
      {"lock", "do_epoll_wait | epoll_wait WaitLatch ProcSleep", 0},
      {"network", "sk_wait_data tcp_recvmsg | read", 0},
      {"network", "do_sys_poll | poll", WAIT_WATCHES_CONNECTION},
      {"idle", "do_sys_poll | poll",
       WAIT_WATCHES_CONNECTION | WAIT_WATCHES_LISTENER},
      {"sleep", "do_select | select", WAIT_WATCHES_NOTHING},
      {"disk", "some_driver | read", WAIT_IN_IO},
      {"disk", "ext4_file_write_iter | write", WAIT_IS_UNINTERRUPTIBLE},
      /* A page fault inside a call that would wait in another way. */
      {"disk", "folio_wait_bit handle_mm_fault | pthread_cond_wait",
       WAIT_IS_UNINTERRUPTIBLE},
      {"other", "futex_wait | [truncated]", 0},
      {"other", "futex_wait | syscall server+0x4f2a0 server+0x100", 0},
      {"idle", "sk_wait_data tcp_recvmsg | read", WAIT_WATCHES_CLIENT},
      {"network", "sk_stream_wait_memory | write", WAIT_WATCHES_CLIENT},
      {"idle", "do_sys_poll | poll", WAIT_WATCHES_CLIENT},
      {"disk", "futex_wait | sem_wait LWLockAcquireOrWait XLogFlush", 0},
      {"other", "pipe_read | read", 0},
  };

  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_string_equal(kind_of(cases[i].frames, cases[i].facts),
                        cases[i].kind);
}

SUITE(PLAIN(the_kernel_says_how_a_thread_waits_and_its_callers_say_why));
