// SPDX-License-Identifier: MIT
#include "why/stack_reader.h"

#include "base/text.h"
#include "report/function_names.h"
#include "report/origin.h"
#include "sampler/wait_kinds.h"

#include <string.h>

/* A function further from the leaf than this does not explain the leaf. */
#define MAX_FRAMES 256

/*
 * The kernel's functions that tell an activity. They are shell patterns, with
 * spaces between them.
 */
static const char *const kernel_signs[NR_ACTIVITIES] = {
    [ACTIVITY_RECLAIMING] =
        ("try_to_free_*pages *mem_cgroup_handle_over_high reclaim_throttle "
         "shrink_node* try_to_compact_pages do_swap_page swapin_readahead "
         "shmem_swapin* filemap_fault"),
    [ACTIVITY_FAULTING] =
        "handle_mm_fault do_user_addr_fault *_page_fault do_mem_abort",
    [ACTIVITY_FULL_PIPE] = "*pipe_write",
    [ACTIVITY_STOPPED] =
        "do_signal_stop ptrace_stop do_freezer_trap __refrigerator get_signal",
    [ACTIVITY_LISTENING] =
        "*epoll* ep_poll *accept* *_poll *_select *recvmsg*"};

/* An interpreter runs these whatever the program does. */
static const char interpreter_functions[] =
    "_Py* Py* *vectorcall* Builtin* "
    "runtime.*.abi0 runtime.asmcgocall runtime.systemstack*";

/* How well a function's name tells the operator where the program is. */
enum name_rank { RANK_NONE, RANK_STANDARD, RANK_LIBRARY, RANK_OWN };

struct function_facts {
  char *name; /* the lasting one; NULL until the function is first seen */
  enum origin origin;
  enum name_rank rank;
  bool is_named, is_known_wait;
  unsigned signs; /* the activities that it is a sign of, as bits */
};

struct stack_frame {
  const struct function_facts *facts;
  const char *file;
  uint32_t line;
};

int stack_reader_init(struct stack_reader *reader,
                      const struct profile *profile) {
  *reader = (struct stack_reader){.profile = profile};
  ARRAY_FOREACH (mapping, &profile->mappings)
    reader->has_jvm |= text_ends_with(mapping->file, "/libjvm.so");
  reader->functions =
      calloc(profile->functions.count + 1, sizeof(*reader->functions));
  return reader->functions ? 0 : -ENOMEM;
}

void stack_reader_done(struct stack_reader *reader) {
  for (size_t i = 0; reader->functions && i < reader->profile->functions.count;
       i++)
    free(reader->functions[i].name);
  free(reader->functions);
}

static enum name_rank rank_of(enum origin origin,
                              const struct profile_function *function) {
  if (origin == ORIGIN_OWN)
    return strcmp(function->name, "_start") == 0 ? RANK_NONE : RANK_OWN;
  if (origin == ORIGIN_LIBRARY)
    return RANK_LIBRARY;
  /* The standard library is all that some stacks of these languages have. */
  return text_fits_any("*.py *.java *.go", function->file) &&
                 !text_fits_any("runtime[./]* syscall.* internal/*",
                                function->name)
             ? RANK_STANDARD
             : RANK_NONE;
}

/* Code that a JVM generates for its own needs, such as call_stub. */
static bool is_stub(const struct profile_location *location,
                    const struct profile_function *function) {
  return !location->mapping && !*function->file &&
         !strpbrk(function->name, ".:");
}

static int learn(const struct stack_reader *reader,
                 const struct profile_location *location,
                 const struct profile_function *function,
                 struct function_facts *facts) {
  char name[PROFILE_MAX_STRING];

  function_lasting_name(function->name, name);
  facts->origin = origin_of(reader->profile, location, function);
  facts->is_named = function_is_named(name) && !strstr(function->name, "+0x") &&
                    !(reader->has_jvm && is_stub(location, function));
  if (facts->origin == ORIGIN_KERNEL) {
    for (size_t i = 0; i < NR_ACTIVITIES; i++)
      if (kernel_signs[i] && text_fits_any(kernel_signs[i], name))
        facts->signs |= 1U << i;
  } else if (facts->is_named) {
    facts->rank = rank_of(facts->origin, function);
    facts->is_known_wait = wait_function_is_known(name);
    facts->is_named = !text_fits_any(interpreter_functions, name) ||
                      facts->origin == ORIGIN_OWN;
  }
  return (facts->name = strdup(name)) ? 0 : -ENOMEM;
}

/* Lists the frames from the leaf outwards. Returns their number or -ENOMEM. */
static int list_frames(struct stack_reader *reader,
                       const struct profile_sample *sample,
                       struct stack_frame frames[MAX_FRAMES]) {
  const struct profile *profile = reader->profile;
  int count = 0;

  for (size_t i = 0; i < sample->depth && sample->stack[i]; i++) {
    const struct profile_location *location =
        &profile->locations.items[sample->stack[i] - 1];

    for (size_t j = 0; j < location->nr_lines && count < MAX_FRAMES; j++) {
      const struct profile_line *line = &location->lines[j];
      const struct profile_function *function =
          &profile->functions.items[line->function - 1];
      struct function_facts *facts = &reader->functions[line->function - 1];

      if (!facts->name && learn(reader, location, function, facts) < 0)
        return -ENOMEM;
      frames[count++] = (struct stack_frame){facts, function->file, line->line};
    }
  }
  return count;
}

static enum activity activity_of(const char *wait,
                                 const struct stack_frame *frames, int count) {
  static const enum activity of_waits[NR_WAIT_KINDS] = {
      [WAIT_LOCK] = ACTIVITY_LOCK,       [WAIT_DISK] = ACTIVITY_DISK,
      [WAIT_NETWORK] = ACTIVITY_NETWORK, [WAIT_SLEEP] = ACTIVITY_SLEEP,
      [WAIT_OTHER] = ACTIVITY_OTHER,     [WAIT_IDLE] = ACTIVITY_IDLE};
  enum wait_kind kind = wait_kind_named(wait);
  bool has[NR_ACTIVITIES] = {0};

  for (int i = 0; i < count; i++)
    for (size_t sign = 0; frames[i].facts->signs >> sign; sign++)
      has[sign] |= frames[i].facts->signs >> sign & 1;
  if (!wait)
    return has[ACTIVITY_RECLAIMING] ? ACTIVITY_RECLAIMING
           : has[ACTIVITY_FAULTING] ? ACTIVITY_FAULTING
                                    : ACTIVITY_RUNNING;
  if (has[ACTIVITY_RECLAIMING] || (has[ACTIVITY_FAULTING] && kind != WAIT_LOCK))
    return ACTIVITY_PAGING;
  if (kind == WAIT_OTHER && has[ACTIVITY_STOPPED])
    return ACTIVITY_STOPPED;
  if (kind == WAIT_OTHER && has[ACTIVITY_FULL_PIPE])
    return ACTIVITY_FULL_PIPE;
  return kind == WAIT_IDLE && has[ACTIVITY_LISTENING] ? ACTIVITY_LISTENING
                                                      : of_waits[kind];
}

/*
 * It is the innermost frame of the highest rank, or -1. For a wait it skips
 * the program's own means of waiting, so that PostgreSQL is in pg_sleep, and
 * not in the WaitLatch that all its waits share.
 */
static int choose_frame(const struct stack_frame *frames, int count,
                        bool is_wait) {
  enum name_rank best = RANK_NONE;
  int chosen = -1;

  for (int i = 0; i < count; i++) {
    const struct function_facts *facts = frames[i].facts;

    if (facts->rank > best ||
        (is_wait && facts->is_known_wait && facts->rank == RANK_OWN)) {
      best = facts->rank;
      chosen = i;
    }
  }
  return chosen;
}

static const char *callee_of(const struct stack_frame *frames, int chosen) {
  for (int i = chosen - 1; i >= 0; i--) {
    if (frames[i].facts->origin == ORIGIN_KERNEL)
      return CALLEE_KERNEL;
    if (frames[i].facts->is_named)
      return frames[i].facts->name;
  }
  return "";
}

/* For a stack without a chosen frame: what it runs in user space. */
static const char *last_call(const struct stack_frame *frames, int count) {
  int at = 0;

  while (at < count && frames[at].facts->origin == ORIGIN_KERNEL)
    at++;
  return at < count && frames[at].facts->is_named ? frames[at].facts->name
         : at > 0                                 ? CALLEE_KERNEL
                                                  : "";
}

static const char *caller_of(const struct stack_frame *frames, int count,
                             int chosen) {
  for (int i = chosen + 1; i < count; i++)
    if (frames[i].facts->rank == RANK_OWN &&
        strcmp(frames[i].facts->name, frames[chosen].facts->name) != 0)
      return frames[i].facts->name;
  return "";
}

int stack_read(struct stack_reader *reader, const struct profile_sample *sample,
               struct stack_reading *ret) {
  const char *wait = profile_label_text(sample, PROFILE_WAIT);
  const char *process = profile_label_text(sample, PROFILE_PROCESS);
  struct stack_frame frames[MAX_FRAMES];

  int count = list_frames(reader, sample, frames);
  if (count < 0)
    return count;

  int chosen = choose_frame(frames, count, wait);
  *ret = (struct stack_reading){.activity = activity_of(wait, frames, count),
                                .process = process ? process : "",
                                .function = "",
                                .caller = "",
                                .callee = last_call(frames, count),
                                .file = ""};
  for (int i = 0; i < count; i++)
    ret->is_kernel_thread |= frames[i].facts->origin == ORIGIN_KERNEL &&
                             strcmp(frames[i].facts->name, "kthread") == 0;
  if (chosen < 0)
    return 0;
  ret->function = frames[chosen].facts->name;
  ret->caller = caller_of(frames, count, chosen);
  ret->callee = callee_of(frames, chosen);
  ret->file = frames[chosen].file;
  ret->line = frames[chosen].line;
  return 0;
}
