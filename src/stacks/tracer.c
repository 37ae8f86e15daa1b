// SPDX-License-Identifier: MIT
#include "stacks/tracer.h"

#include "profile/profile.h"
#include "profile/store.h"
#include "stacks/allocators.h"
#include "stacks/perf_maps.h"
#include "stacks/python.h"
#include "stacks/runtimes.h"
#include "stacks/search.h"

/*
 * The frames of musl's start-up code, which has no rules, take less than this.
 */
#define START_UP_BYTES 128

struct tracer {
  struct library library;
  struct perf_maps perf_maps;
  struct language_runtimes runtimes;
  struct sites sites;
  bool wants_allocators;
};

struct tracer *tracer_new(int opener, const struct helper_settings *settings) {
  struct tracer *tracer = calloc(1, sizeof(*tracer));

  if (tracer) {
    library_init(&tracer->library, opener, settings->table_bytes);
    tracer->library.max_dwarf_bytes = settings->dwarf_bytes;
    tracer->perf_maps.library = tracer->runtimes.library = &tracer->library;
    tracer->wants_allocators = settings->wants_allocators;
  }
  return tracer;
}

void tracer_set_time(struct tracer *tracer, uint64_t now) {
  tracer->library.now = now;
  tracer->runtimes.cache.batch++;
}

/* Code that is in no file, and that no runtime has owned up to. */
static enum step step_jit(struct tracer *tracer, struct walk *walk) {
  bool is_cut = false, is_new;
  const char *found = perf_maps_find(&tracer->perf_maps, walk->user,
                                     unwind_address(&walk->unwinder), &is_cut);
  const char *name = found ? found : PROFILE_JIT;
  struct site *site = sites_get(walk->sites, UINT64_MAX,
                                hash_bytes(0, name, strlen(name)), &is_new);

  if (is_new)
    walk_describe(walk, site, &(struct code_place){.name = name});
  if (is_cut)
    walk->problem = NAMES_PERF_MAP_TOO_LARGE;
  walk_add(walk, site);
  return unwind_by_frame_pointer(&walk->unwinder);
}

static enum step take_step(struct tracer *tracer, struct walk *walk) {
  uint64_t address = unwind_address(&walk->unwinder);
  size_t after = count_up_to(walk->ranges, walk->user->nr_ranges,
                             sizeof(*walk->ranges), address);
  enum step step = STEP_LOST;

  if (!after || address >= walk->ranges[after - 1].end)
    return STEP_LOST;

  const struct code_range *range = &walk->ranges[after - 1];
  return native_frames(walk, range, &step) || hotspot_frames(walk, range, &step)
             ? step
             : step_jit(tracer, walk);
}

/*
 * Whether a walk that could not go on from `sp` has only missed start-up code.
 */
static bool is_at_start(const struct walk *walk, uint64_t sp) {
  const struct site *slots = walk->sites->slots;
  const struct user_state *user = walk->user;

  if (walk->depth < 2 || slots[walk->frames[walk->depth - 1]].rule)
    return false;
  return slots[walk->frames[walk->depth - 2]].role == ROLE_MAIN ||
         (user->has_all_stack &&
          user->registers[REGISTER_SP] + user->stack_size - sp <=
              START_UP_BYTES);
}

/* Returns whether it has reached the outermost frame. */
static bool walk_up(struct tracer *tracer, struct walk *walk) {
  enum step step = STEP_CALLER;
  uint64_t sp = 0;

  while (step == STEP_CALLER && walk->depth < MAX_USER_FRAMES) {
    size_t depth = walk->depth;
    uint64_t here = walk->unwinder.registers[REGISTER_SP];

    step = take_step(tracer, walk);
    sp = walk->depth > depth ? here : sp;
  }
  return step == STEP_OUTERMOST || (step == STEP_LOST && is_at_start(walk, sp));
}

/*
 * Sets the walk up, and gives the sample's extra. Returns false for nonsense.
 */
static bool begin(struct tracer *tracer, const struct message *message,
                  struct walk *walk, const uint32_t **ret_extra) {
  const struct user_state *user = (const void *)message->data;
  uint64_t flags = 0;

  if (message->size < sizeof(*user) ||
      message->size - sizeof(*user) !=
          user->nr_ranges * sizeof(struct code_range) + user->extra_size +
              user->stack_size)
    return false;
  walk->library = &tracer->library;
  walk->sites = &tracer->sites;
  walk->user = user;
  walk->ranges = (const void *)(user + 1);
  tracer->sites.stack_number++;
  tracer->runtimes.cache.reads = 0;
  for (size_t i = 0; i < user->nr_ranges; i++)
    flags |= walk->ranges[i].flags;
  if (flags & (RANGE_MAY_BE_PYTHON | RANGE_MAY_BE_JVM))
    walk->runtime = runtimes_get(&tracer->runtimes, user);

  const void *extra = walk->ranges + user->nr_ranges;
  unwind_begin(&walk->unwinder, user->registers,
               (const char *)extra + user->extra_size,
               user->mode == USER_64_BITS ? user->stack_size : 0);
  walk->unwinder.interrupted = !user->is_after_call;
  *ret_extra = user->extra_size ? extra : NULL;
  return true;
}

static int trace(struct tracer *tracer, struct walk *walk,
                 const uint32_t *extra) {
  const struct user_state *user = walk->user;
  bool is_whole = user->mode == USER_NONE;

  if (extra && *extra == EXTRA_GOROUTINE) {
    const struct goroutine_stack *stack = (const void *)extra;

    walk->unwinder.goroutine =
        (struct stack_copy){stack->bytes, stack->address, stack->size};
    walk->unwinder.goroutine_sp = stack->saved_sp;
  }
  if (user->mode == USER_64_BITS)
    is_whole = walk_up(tracer, walk);
  else if (user->mode == USER_32_BITS) /* only its innermost frame is named */
    take_step(tracer, walk);
  if (walk->runtime)
    is_whole &= python_add_frames(
        walk, extra && *extra == EXTRA_PYTHON ? (const void *)extra : NULL,
        is_whole);

  struct stack_facts facts = {user->names, is_whole, walk->problem};
  const struct iovec parts[] = {
      {&facts, sizeof(facts)},
      {walk->frames, walk->depth * sizeof(*walk->frames)}};
  return walk->status < 0 ? walk->status
                          : channel_put_parts(walk->out, FROM_STACKS_SAMPLE,
                                              parts, COUNT_OF(parts));
}

int tracer_take(struct tracer *tracer, const struct message *message,
                struct channel *out) {
  struct walk walk = {.out = out};
  const uint32_t *extra;

  if (message->type == TO_STACKS_END_SURVEYS)
    return channel_put(out, FROM_STACKS_SURVEYED, NULL, 0);
  if (message->type == TO_STACKS_SWEEP) {
    library_sweep(&tracer->library);
    perf_maps_sweep(&tracer->perf_maps);
    runtimes_sweep(&tracer->runtimes);
    return channel_put(out, FROM_STACKS_SWEPT, NULL, 0);
  }
  if (!begin(tracer, message, &walk, &extra))
    return -EBADMSG;
  if (message->type == TO_STACKS_SAMPLE)
    return trace(tracer, &walk, extra);
  python_announce(&walk);
  if (tracer->wants_allocators)
    allocators_announce(&walk);
  return walk.status;
}
