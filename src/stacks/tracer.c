// SPDX-License-Identifier: MIT
#include "stacks/tracer.h"

#include "stacks/perf_maps.h"
#include "stacks/search.h"
#include "stacks/site.h"

struct tracer {
  struct library library;
  struct perf_maps perf_maps;
  /* A cache in which a newcomer evicts whatever has its slot. */
  struct site sites[NR_PLACES];
};

/* The walk up one stack. */
struct walk {
  struct tracer *tracer;
  const struct user_state *user;
  const struct code_range *ranges;
  struct unwinder unwinder;
  struct channel *out;
  bool perf_map_is_cut;
  int status;
};

struct tracer *tracer_new(int opener, size_t table_bytes) {
  struct tracer *tracer = calloc(1, sizeof(*tracer));

  if (tracer) {
    library_init(&tracer->library, opener, table_bytes);
    tracer->perf_maps.library = &tracer->library;
  }
  return tracer;
}

void tracer_set_time(struct tracer *tracer, uint64_t now) {
  tracer->library.now = now;
}

/*
 * A frame source knows one kind of code. If the walk is in such code, it sends
 * the frames that this stands for, moves the unwinder to the caller, sets *ret
 * and returns true. An interpreter's source may send many frames for one step.
 */
typedef bool frame_source(struct walk *walk, const struct code_range *range,
                          enum step *ret);

static bool jit_frames(struct walk *walk, const struct code_range *range,
                       enum step *ret) {
  if (range->file)
    return false;

  const char *name =
      perf_maps_find(&walk->tracer->perf_maps, walk->user,
                     unwind_address(&walk->unwinder), &walk->perf_map_is_cut);
  walk->status =
      channel_put_text(walk->out, FROM_STACKS_NAME, name ? name : "[jit]");
  *ret = unwind_by_frame_pointer(&walk->unwinder);
  return true;
}

static void fill_slot(struct walk *walk, uint32_t slot, struct code_file *file,
                      uint64_t offset, bool is_program) {
  struct site *site = &walk->tracer->sites[slot];
  struct hazard outer;

  hazard_begin(file->hazard, &outer);
  int names_fd =
      file->binary ? library_names_fd(&walk->tracer->library, file, walk->user)
                   : -1;
  site_done(site);
  site_init(site, file, names_fd, offset);
  walk->status = site_describe(
      site, file, names_fd,
      (struct place_facts){.slot = slot, .is_program = is_program}, walk->out);
  hazard_end(outer);
}

/* Code from an ELF file, Go's included. */
static bool native_frames(struct walk *walk, const struct code_range *range,
                          enum step *ret) {
  struct code_file *file =
      library_get(&walk->tracer->library, range->file, walk->user);

  if (!file)
    return false;

  uint64_t offset =
      unwind_address(&walk->unwinder) - range->start + range->offset;
  uint64_t hash =
      (offset + (file->serial << 32)) * UINT64_C(0x9e3779b97f4a7c15);
  uint32_t slot = (uint32_t)(hash >> (64 - PLACE_BITS));
  const struct site *site = &walk->tracer->sites[slot];
  struct hazard outer;

  /* A process has its program at a lower address than its libraries. */
  if (site->serial != file->serial || site->offset != offset)
    fill_slot(walk, slot, file, offset, range->file == walk->ranges[0].file);
  if (walk->status == 0)
    walk->status =
        channel_put(walk->out, FROM_STACKS_FRAME, &slot, sizeof(slot));
  /* libdw decodes a rule's expressions only now. */
  *ret = hazard_begin(file->hazard, &outer) ? site_unwind(site, &walk->unwinder)
                                            : STEP_LOST;
  hazard_end(outer);
  return true;
}

static enum step take_step(struct walk *walk) {
  /* The first that knows the code takes it, so the most general comes last. */
  static frame_source *const sources[] = {jit_frames, native_frames};
  uint64_t address = unwind_address(&walk->unwinder);
  size_t after = count_up_to(walk->ranges, walk->user->nr_ranges,
                             sizeof(*walk->ranges), address);
  enum step step = STEP_LOST;

  if (!after || address >= walk->ranges[after - 1].end)
    return STEP_LOST;
  for (size_t i = 0; i < COUNT_OF(sources); i++)
    if (sources[i](walk, &walk->ranges[after - 1], &step))
      break;
  return step;
}

static int trace(struct tracer *tracer, const struct message *message,
                 struct channel *out) {
  const struct user_state *user = (const void *)message->data;

  if (message->size < sizeof(*user) ||
      message->size - sizeof(*user) !=
          user->nr_ranges * sizeof(struct code_range) + user->stack_size)
    return -EBADMSG;

  struct walk walk = {tracer, user, (const void *)(user + 1), .out = out};
  /* Only the innermost frame of a 32-bit process can be named. */
  bool can_unwind = user->mode == USER_64_BITS;
  int most = can_unwind ? MAX_USER_FRAMES : user->mode != USER_NONE;
  enum step step = STEP_CALLER;

  unwind_begin(&walk.unwinder, user->registers,
               (const char *)(walk.ranges + user->nr_ranges),
               can_unwind ? user->stack_size : 0);
  for (int i = 0; i < most && step == STEP_CALLER && walk.status == 0; i++)
    step = take_step(&walk);

  struct stack_facts facts = {.names = user->names,
                              .is_whole =
                                  user->mode == USER_NONE ||
                                  (can_unwind && step == STEP_OUTERMOST),
                              .perf_map_is_cut = walk.perf_map_is_cut};
  return walk.status < 0
             ? walk.status
             : channel_put(out, FROM_STACKS_SAMPLE, &facts, sizeof(facts));
}

int tracer_take(struct tracer *tracer, const struct message *message,
                struct channel *out) {
  if (message->type == TO_STACKS_SAMPLE)
    return trace(tracer, message, out);
  library_sweep(&tracer->library);
  perf_maps_sweep(&tracer->perf_maps);
  return channel_put(out, FROM_STACKS_SWEPT, NULL, 0);
}
