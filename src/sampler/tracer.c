// SPDX-License-Identifier: MIT
#include "sampler/tracer.h"

#include "base/text.h"
#include "sampler/names.h"
#include "sampler/unwind.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_USER_FRAMES 1024
#define MAX_KERNEL_FRAMES 256
#define MAX_VDSO_INSTRUCTIONS 512 /* in one function */
#define SITE_BITS 14
#define ENTRY_BYTES 64 /* of code at an entry point, which may have no rule */

enum way { BY_FRAME_POINTER, BY_RULE, BY_SIZE, BY_SIGNAL, OUTERMOST, DEAD_END };

/* What is known about one place in the code. */
struct site {
  uint64_t image, offset; /* a serial, or 0 and an address in the kernel */
  enum way way;
  uint32_t frame_size;
  Dwarf_Frame *rule;
  uint32_t window, location; /* the location is good in that window */
};

struct tracer {
  struct processes *processes;
  struct profile *profile;
  uint32_t window;
  struct names kernel;

  /* For the comments. */
  bool kernel_unnamed;
  char unreadable[128], too_large[128];

  size_t depth;
  uint32_t frames[MAX_KERNEL_FRAMES + MAX_USER_FRAMES + 2];

  /* A cache in which a newcomer evicts whatever has its slot. */
  struct site sites[1 << SITE_BITS];
};

/* It takes long, so it is done before there are samples to lose. */
static void read_kallsyms(struct tracer *tracer) {
  int fd = openat(tracer->processes->images.host->root, "proc/kallsyms",
                  O_RDONLY | O_CLOEXEC);

  if (fd < 0)
    return;
  names_read(&tracer->kernel, fd, names_add_kallsyms);
  names_end_kallsyms(&tracer->kernel);
  close(fd);
}

struct tracer *tracer_new(struct processes *processes) {
  struct tracer *tracer = calloc(1, sizeof(*tracer));

  if (tracer) {
    tracer->processes = processes;
    read_kallsyms(tracer);
  }
  return tracer;
}

void tracer_free(struct tracer *tracer) {
  if (!tracer)
    return;
  for (size_t i = 0; i < COUNT_OF(tracer->sites); i++)
    free(tracer->sites[i].rule);
  names_done(&tracer->kernel);
  free(tracer);
}

size_t tracer_bytes(const struct tracer *tracer) {
  return names_bytes(&tracer->kernel);
}

void tracer_begin(struct tracer *tracer, struct profile *profile) {
  tracer->profile = profile;
  tracer->window++;
  tracer->kernel_unnamed = false;
  *tracer->unreadable = *tracer->too_large = '\0';
}

/* The site's slot. Its `window` is 0 if it has yet to be filled in. */
static struct site *find_site(struct tracer *tracer, uint64_t image,
                              uint64_t offset) {
  uint64_t hash = (offset + (image << 32)) * UINT64_C(0x9e3779b97f4a7c15);
  struct site *site = &tracer->sites[hash >> (64 - SITE_BITS)];

  if (site->image != image || site->offset != offset) {
    free(site->rule);
    *site = (struct site){.image = image, .offset = offset};
  }
  return site;
}

static void push(struct tracer *tracer, uint32_t location) {
  tracer->frames[tracer->depth++] = location;
}

static void push_name(struct tracer *tracer, const char *name) {
  push(tracer, profile_add_frame(tracer->profile, 0, name));
}

/* Without its address, which would give away where the kernel is. */
static uint32_t kernel_location(struct tracer *tracer, const char *name) {
  uint32_t mapping = profile_add_mapping(
      tracer->profile, &(struct profile_mapping){.file = PROFILE_KERNEL});

  return profile_add_frame(tracer->profile, mapping,
                           name ? name : PROFILE_KERNEL);
}

static void push_kernel(struct tracer *tracer, const struct sample *sample) {
  tracer->kernel_unnamed = !tracer->kernel.ranges.count;

  for (size_t i = 0; !tracer->kernel_unnamed && i < sample->nr_kernel &&
                     tracer->depth < MAX_KERNEL_FRAMES;
       i++) {
    if (sample->kernel[i] >= (uint64_t)PERF_CONTEXT_MAX)
      continue;

    /* All but the first are return addresses, just past their calls. */
    uint64_t address = sample->kernel[i] - (tracer->depth > 0);
    struct site *site = find_site(tracer, 0, address);
    if (site->window != tracer->window)
      site->location =
          kernel_location(tracer, names_find(&tracer->kernel, address));
    site->window = tracer->window;
    push(tracer, site->location);
  }
  if (!tracer->depth)
    push(tracer, kernel_location(tracer, NULL));
}

/* arm64's vDSO has no rules, and its busiest functions have no frame either. */
static enum way way_in_vdso(const struct site *site, const struct image *image,
                            const struct binary *binary, uint64_t address) {
  uint32_t code[MAX_VDSO_INSTRUCTIONS];
  char name[SYMBOL_SIZE];
  uint64_t start;

  /* A handler returns to the very start of this, as if a call preceded it. */
  if (binary_symbol(binary, address + 1, &start, name) &&
      strcmp(name, "__kernel_rt_sigreturn") == 0)
    return BY_SIGNAL;
  if (!binary_symbol(binary, address, &start, name))
    return BY_FRAME_POINTER;

  uint64_t size = address - start;
  if (size > sizeof(code) ||
      pread(image->fd, code, size, (off_t)(site->offset - size)) !=
          (ssize_t)size)
    return BY_FRAME_POINTER;
  for (size_t i = 0; i < size / sizeof(*code); i++)
    if ((code[i] & 0xfe407fff) == 0xa8007bfd ||
        (code[i] & 0xff8003ff) == 0xd10003ff)
      return BY_FRAME_POINTER; /* stp x29, x30, [sp...] or sub sp, sp */
  return BY_SIZE;
}

static void choose_way(struct site *site, const struct image *image,
                       struct binary *binary, uint64_t address) {
  static const enum way go_ways[] = {[GO_FRAME_PLAIN] = BY_SIZE,
                                     [GO_FRAME_OUTERMOST] = OUTERMOST,
                                     [GO_FRAME_UNKNOWN] = DEAD_END};
  struct go_function go;

  if (go_table_find(&binary->go, address, &go)) {
    site->way = go_ways[go.frame];
    site->frame_size = go.frame_size;
  } else if (ARCH_IS_ARM64 && image->is_vdso) {
    site->way = way_in_vdso(site, image, binary, address);
  } else if ((site->rule = binary_rule(binary, address))) {
    site->way = BY_RULE;
  } else if (binary_is_stub(binary, address)) {
    site->way = BY_SIZE;
  } else if (address - binary->entry < ENTRY_BYTES) {
    site->way = OUTERMOST;
  }
}

/* Moves *address to the start of the function, where that is known. */
static void name_function(const struct site *site, const struct image *image,
                          const struct binary *binary, uint64_t *address,
                          char ret[SYMBOL_SIZE]) {
  struct go_function go;
  bool is_signal = false;

  if (site->rule)
    dwarf_frame_info(site->rule, NULL, NULL, &is_signal);
  if (binary && go_table_find(&binary->go, *address, &go)) {
    text_format(ret, SYMBOL_SIZE, "%s", go.name);
    *address = go.start;
  } else if (site->way == BY_SIGNAL || is_signal) {
    text_format(ret, SYMBOL_SIZE, "[signal]");
  } else if (binary && binary_is_stub(binary, *address)) {
    text_format(ret, SYMBOL_SIZE, "%s@plt", basename(image->path));
  } else if (!binary || !image_is_intact(image) ||
             !binary_symbol(binary, *address, address, ret)) {
    if (site->rule)
      *address = binary_function_start(binary, *address);
    text_format(ret, SYMBOL_SIZE, "%s+0x%" PRIx64, basename(image->path),
                *address);
  } else if (image->is_vdso) {
    text_append(ret, SYMBOL_SIZE, "@vdso");
  }
}

static uint32_t user_mapping(struct tracer *tracer, const struct image *image,
                             const struct binary *binary) {
  struct profile_mapping mapping = {.file = image->path};

  if (binary) {
    const struct segment *last = &binary->segments[binary->nr_segments - 1];

    mapping.start = binary->segments[0].address;
    mapping.offset = binary->segments[0].offset;
    mapping.limit = last->address + last->size;
    mapping.build_id = binary->build_id;
  }
  return profile_add_mapping(tracer->profile, &mapping);
}

/*
 * pprof takes the first mapping for the program, which is a process's lowest.
 */
static void add_program(struct tracer *tracer, const struct process *process) {
  struct image *image =
      process->mappings.count ? process->mappings.items[0].image : NULL;

  if (image)
    user_mapping(tracer, image,
                 image_binary(&tracer->processes->images, image));
}

/*
 * A location stands for a function at its address in the file, so processes
 * share it, and a long recording has few different stacks.
 */
static uint32_t user_location(struct tracer *tracer, const struct site *site,
                              const struct image *image,
                              const struct binary *binary, uint64_t address) {
  char symbol[SYMBOL_SIZE], plain[SYMBOL_SIZE];

  name_function(site, image, binary, &address, symbol);

  struct profile_function function = {
      .name = demangle(symbol, plain) ? plain : symbol, .system_name = symbol};
  struct profile_line line = {
      .function = profile_add_function(tracer->profile, &function)};
  struct profile_location location = {.address = binary ? address : 0,
                                      .mapping =
                                          user_mapping(tracer, image, binary),
                                      .nr_lines = 1,
                                      .lines = &line};
  return profile_add_location(tracer->profile, &location);
}

static const struct site *user_site(struct tracer *tracer, struct image *image,
                                    uint64_t offset) {
  struct site *site = find_site(tracer, image->serial, offset);
  uint64_t address = offset;

  if (site->window == tracer->window)
    return site;

  struct binary *binary = image_binary(&tracer->processes->images, image);
  if (!binary || !image_is_intact(image))
    text_format(tracer->unreadable, sizeof(tracer->unreadable), "%s",
                basename(image->path));
  if (binary && !binary_address(binary, offset, &address))
    binary = NULL;
  if (binary && !site->window)
    choose_way(site, image, binary, address);
  if (binary && binary->incomplete)
    text_format(tracer->too_large, sizeof(tracer->too_large), "%s",
                basename(image->path));
  site->location = user_location(tracer, site, image, binary, address);
  site->window = tracer->window;
  return site;
}

static enum step step_from(const struct site *site, struct unwinder *unwinder) {
  switch (site->way) {
  case BY_FRAME_POINTER:
    return unwind_by_frame_pointer(unwinder);
  case BY_RULE:
    return unwind_by_rule(unwinder, site->rule);
  case BY_SIZE:
    return unwind_by_size(unwinder, site->frame_size);
  case BY_SIGNAL:
    return unwind_signal(unwinder);
  default:
    return site->way == OUTERMOST ? STEP_OUTERMOST : STEP_LOST;
  }
}

/* Pushes the frame that the unwinder is at, and moves it to the caller. */
static enum step push_user_frame(struct tracer *tracer, struct process *process,
                                 struct unwinder *unwinder) {
  uint64_t address = unwind_address(unwinder);
  const struct mapping *mapping = process_mapping(process, address);

  if (!mapping)
    return STEP_LOST;
  if (!mapping->image || mapping->image->is_foreign) {
    const char *name = process_jit_name(tracer->processes, process, address);

    push_name(tracer, name ? name : "[jit]");
    return unwind_by_frame_pointer(unwinder);
  }

  const struct site *site = user_site(
      tracer, mapping->image, address - mapping->start + mapping->offset);
  push(tracer, site->location);
  return step_from(site, unwinder);
}

/* Returns whether it got to the outermost frame. */
static bool push_user(struct tracer *tracer, struct process *process,
                      const struct record *record) {
  const struct sample *sample = &record->sample;
  bool native = sample->abi == PERF_SAMPLE_REGS_ABI_64;
  enum step step = STEP_CALLER;
  struct unwinder unwinder;

  unwind_begin(&unwinder, sample->registers, sample->stack,
               native ? sample->stack_size : 0);
  /* No record tells of mremap(), or of what was done outside the cgroup. */
  if (!sample->in_kernel &&
      !process_mapping(process, unwind_address(&unwinder)))
    process_rescan(tracer->processes, process, record->tid);
  for (int i = 0; step == STEP_CALLER && i < (native ? MAX_USER_FRAMES : 1);
       i++)
    step = push_user_frame(tracer, process, &unwinder);
  return native && step == STEP_OUTERMOST;
}

int tracer_add(struct tracer *tracer, const struct record *record,
               int64_t weight) {
  const struct sample *sample = &record->sample;
  struct process *process =
      processes_get(tracer->processes, record->pid, record->tid);
  bool whole = sample->abi == PERF_SAMPLE_REGS_ABI_NONE;

  if (process && !tracer->profile->mappings.count)
    add_program(tracer, process);
  tracer->depth = 0;
  if (sample->in_guest)
    push_name(tracer, "[guest]");
  else if (sample->in_kernel)
    push_kernel(tracer, sample);
  if (!whole && process)
    whole = push_user(tracer, process, record);
  if (!whole || !tracer->depth)
    push_name(tracer, PROFILE_TRUNCATED);

  struct profile_label label = {.key = PROFILE_PROCESS,
                                .text = process ? process->comm : "[unknown]"};
  int status = profile_add_sample(
      tracer->profile,
      &(struct profile_sample){.stack = tracer->frames,
                               .depth = (uint32_t)tracer->depth,
                               .labels = &label,
                               .nr_labels = 1,
                               .values = (int64_t[]){1, weight}});
  return status < 0 ? status : !whole;
}

int tracer_end(struct tracer *tracer) {
  struct profile *profile = tracer->profile;
  int status = 0;

  if (tracer->kernel_unnamed)
    status =
        profile_comment(profile, "kernel frames have no names: /proc/kallsyms "
                                 "shows no addresses (it needs CAP_SYSLOG)");
  if (status == 0 && *tracer->unreadable)
    status = profile_comment(
        profile, "some names are missing: files such as %s had gone or changed",
        tracer->unreadable);
  if (status == 0 && *tracer->too_large)
    status = profile_comment(
        profile,
        "some names are missing: no room for the tables of files such as %s",
        tracer->too_large);
  if (status == 0 && tracer->processes->jits.full)
    status = profile_comment(
        profile, "some names are missing: no room for the whole of a perf map");
  return status;
}
