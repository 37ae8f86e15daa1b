// SPDX-License-Identifier: MIT
#include "stacks/python.h"

#include "profile/store.h"
#include "stacks/disassembly.h"
#include "stacks/python_code.h"
#include "stacks/runtimes.h"

#include <string.h>

#define UNREAD "[python]" /* a function whose code object has gone */
#define MAX_INTERPRETER_BYTES (1 << 20)

/* A frame with such an owner only marks a call from C. */
#define FIRST_C_OWNER 3

/* Addresses are those in the file. */
struct python_build {
  bool is_python;
  const struct python_version *version; /* NULL if we do not know it */
  struct python_walk walk;
  uint64_t code_type;
  uint64_t loop_start, loop_end; /* of the function that runs bytecode */
  uint64_t cold_start;           /* of its seldom used part, or 0 */
};

/* Finding the interpreter */

enum {
  RUNTIME,
  CODE_TYPE,
  LOOP,
  VERSION,
  FROM_3_9,
  FROM_3_10,
  FREE_THREADED,
  TRACES_REFERENCES,
  NR_SYMBOLS
};

static const char *const symbol_names[NR_SYMBOLS] = {
    "_PyRuntime",
    "PyCode_Type",
    PYTHON_LOOP,
    "Py_Version",
    "PyCMethod_New",
    "Py_NewRef",
    "_Py_MergeZeroLocalRefcount",
    "_Py_ForgetReference"};

struct examination {
  struct binary *binary;
  struct elf_file file;
  GElf_Sym symbols[NR_SYMBOLS];
  uint64_t cold_start;
  size_t lead; /* by how many votes that is ahead */
};

static uint64_t number_at(struct examination *examination, size_t symbol,
                          uint64_t offset) {
  uint64_t number = 0;

  elf_file_read(&examination->file,
                examination->symbols[symbol].st_value + offset, &number,
                sizeof(number));
  return number;
}

/* Before 3.11 only the functions that it has tell the version. */
static const struct python_version *
find_version(struct examination *examination) {
  const GElf_Sym *symbols = examination->symbols;
  uint64_t number = number_at(examination, VERSION, 0);

  /* Before 3.13, a build that traces references has larger objects. */
  if (symbols[FREE_THREADED].st_value ||
      (symbols[TRACES_REFERENCES].st_value && number < 0x030d0000) ||
      gelf_getclass(examination->binary->elf) != ELFCLASS64)
    return NULL;
  if (!symbols[VERSION].st_value)
    return python_version_find(symbols[FROM_3_10].st_value  ? 10
                               : symbols[FROM_3_9].st_value ? 9
                                                            : 0);
  /* 0x030b02f0 is 3.11.2, and the "f" says that it is no preview. */
  return (number & ~UINT64_C(0xffff0f)) == 0x030000f0
             ? python_version_find(number >> 16 & 0xff)
             : NULL;
}

/*
 * The function to which most jumps out of the loop lead is its cold part. This
 * is Boyer and Moore's majority vote.
 */
static void vote(void *data, uint64_t target) {
  struct examination *examination = data;
  uint64_t start;

  if (!binary_function_start(examination->binary, target, &start) ||
      start == target) /* which is a tail call */
    return;
  if (!examination->lead)
    examination->cold_start = start;
  examination->lead += start == examination->cold_start ? 1 : (size_t)-1;
}

static void examine(struct examination *examination, struct python_build *ret) {
  /* In _Py_DebugOffsets, with which _PyRuntime begins from 3.13 on. */
  enum { FIRST_INTERPRETER = 40, NEXT_INTERPRETER = 64, FIRST_THREAD = 72 };
  const GElf_Sym *symbols = examination->symbols, *loop = &symbols[LOOP];

  elf_find_symbols(examination->file.fd, ".dynsym", symbol_names, NR_SYMBOLS,
                   examination->symbols);
  ret->is_python = symbols[CODE_TYPE].st_value && loop->st_value;
  if (!ret->is_python || !symbols[RUNTIME].st_value ||
      loop->st_size > MAX_INTERPRETER_BYTES ||
      !(ret->version = find_version(examination)))
    return;

  struct python_walk *walk = &ret->walk;
  *walk = ret->version->walk;
  if (!walk->first_interpreter) {
    walk->first_interpreter =
        number_at(examination, RUNTIME, FIRST_INTERPRETER);
    walk->next_interpreter =
        (uint16_t)number_at(examination, RUNTIME, NEXT_INTERPRETER);
    walk->first_thread =
        (uint16_t)number_at(examination, RUNTIME, FIRST_THREAD);
  }
  walk->first_interpreter += symbols[RUNTIME].st_value;
  ret->code_type = symbols[CODE_TYPE].st_value;
  ret->loop_start = loop->st_value;
  ret->loop_end = loop->st_value + loop->st_size;
  code_visit_exits(&(struct code){elf_file_read, &examination->file,
                                  ret->loop_start, ret->loop_end},
                   vote, examination);
  ret->cold_start = examination->lead ? examination->cold_start : 0;
}

const struct python_build *python_build_of(struct library *library,
                                           struct code_file *file) {
  struct hazard outer;

  if (file->python || !(file->python = calloc(1, sizeof(*file->python))))
    return file->python;
  if (hazard_begin(file->hazard, &outer))
    examine(&(struct examination){.binary = file->binary,
                                  .file = {file->binary->elf,
                                           library_code_fd(library, file)}},
            file->python);
  hazard_end(outer);
  return file->python;
}

static bool is_call_glue(const char *symbol) {
  static const char *const parts[] = {"Eval",          "ectorcall", "_Call",
                                      "call_function", "do_call",   "fastcall",
                                      "_TAIL_CALL_"};

  for (size_t i = 0; i < COUNT_OF(parts); i++)
    if (strstr(symbol, parts[i]))
      return true;
  return false;
}

enum site_role python_role(const struct python_build *build,
                           const struct binary *binary, uint64_t address,
                           const char *symbol) {
  uint64_t start;

  if (!build || !build->version)
    return ROLE_PLAIN;
  if ((address >= build->loop_start && address < build->loop_end) ||
      (symbol && text_after(symbol, symbol_names[LOOP])) ||
      (!symbol && binary_function_start(binary, address, &start) &&
       start == build->cold_start))
    return ROLE_INTERPRETER;
  return !symbol || is_call_glue(symbol) ? ROLE_CALL_GLUE : ROLE_PLAIN;
}

/* The interpreter of the walk's process, or NULL. */
static const struct python_build *find_build(struct walk *walk,
                                             uint64_t *ret_bias) {
  for (size_t i = 0; i < walk->user->nr_ranges; i++) {
    const struct code_range *range = &walk->ranges[i];
    struct code_file *file = range->flags & RANGE_MAY_BE_PYTHON
                                 ? library_get(walk->library, range, walk->user)
                                 : NULL;
    const struct python_build *build =
        file && file->binary && binary_bias(file->binary, range, ret_bias)
            ? python_build_of(walk->library, file)
            : NULL;

    if (build && build->is_python) {
      walk->problem = build->version ? walk->problem : NAMES_UNKNOWN_PYTHON;
      return build->version ? build : NULL;
    }
  }
  return NULL;
}

void python_announce(struct walk *walk) {
  uint64_t bias;
  const struct python_build *build = find_build(walk, &bias);

  if (!build || walk->status < 0)
    return;

  struct python_finding finding = {walk->user->address_space, build->walk};
  finding.walk.first_interpreter += bias;
  walk->status =
      channel_put(walk->out, FROM_STACKS_PYTHON, &finding, sizeof(finding));
}

/* Putting the frames in their places */

struct merge {
  struct walk *walk;
  const struct python_version *version;
  uint64_t code_type;
  const struct python_frame *next, *end;
};

/* Whether the frame is the outermost of those that one native frame runs. */
static bool is_called_from_c(const struct merge *merge,
                             const struct python_frame *frame) {
  return merge->version->minor <= 10 ||
         frame->marker >= (merge->version->minor == 11 ? 1 : FIRST_C_OWNER);
}

static void add_frame(struct merge *merge, const struct python_frame *frame) {
  struct walk *walk = merge->walk;
  const uint64_t owner[] = {walk->user->address_space, frame->code,
                            frame->check};
  bool is_new;
  struct site *site = sites_get(
      walk->sites, hash_bytes(0, owner, sizeof(owner)) | SITE_OF_RUNTIME,
      frame->instruction, &is_new);

  if (is_new) {
    struct source_lines lines;
    const struct source_line *line = lines.items;

    lines.count = python_read_line(merge->version, &walk->runtime->memory,
                                   merge->code_type, frame, lines.items);
    /* From 3.13 on, a made-up frame lies under each __init__(). */
    if (lines.count && strcmp(line->file, "__init__") == 0)
      site->role = ROLE_HIDDEN;
    walk_describe(walk, site,
                  &(struct code_place){.name = lines.count ? NULL : UNREAD,
                                       .lines = &lines});
    if (!lines.count)
      walk_give_up_on(walk, site);
  }
  if (site->role != ROLE_HIDDEN)
    walk_add(walk, site);
}

/* Adds the frames that one native frame of the interpreter runs. */
static void add_run(struct merge *merge) {
  for (bool is_last = false; !is_last && merge->next < merge->end;
       merge->next++) {
    is_last = is_called_from_c(merge, merge->next);
    if (!is_last || merge->version->minor < 12)
      add_frame(merge, merge->next);
  }
}

static size_t count_runs(const struct merge *merge) {
  size_t count = 0;

  for (const struct python_frame *frame = merge->next; frame < merge->end;
       frame++)
    count += is_called_from_c(merge, frame);
  return count;
}

/*
 * Python's frames end where a greenlet began, though the native stack goes on.
 */
static size_t count_interpreters(const struct walk *walk) {
  size_t count = 0;

  for (size_t i = 0; i < walk->depth; i++) {
    enum site_role role = walk->sites->slots[walk->frames[i]].role;

    if (role == ROLE_GREENLET && count)
      break;
    count += role == ROLE_INTERPRETER;
  }
  return count;
}

static void merge_frames(struct merge *merge, bool is_whole) {
  struct walk *walk = merge->walk;
  size_t depth = walk->depth, left = count_interpreters(walk);
  uint32_t native[MAX_USER_FRAMES];
  /* The innermost may not have linked its frame yet, or no longer have it. */
  bool skips_first = is_whole && merge->end - merge->next < PYTHON_MAX_FRAMES &&
                     left == count_runs(merge) + 1;
  bool is_between = false;

  memcpy(native, walk->frames, depth * sizeof(*native));
  walk->depth = 0;
  for (size_t i = 0; i < depth; i++) {
    const struct site *site = &walk->sites->slots[native[i]];

    if (site->role != ROLE_INTERPRETER || merge->next == merge->end) {
      if (site->role != ROLE_CALL_GLUE || !is_between)
        walk_add(walk, site);
      continue;
    }
    left--;
    if (skips_first)
      walk_add(walk, site);
    else
      add_run(merge);
    while (is_whole && !left && merge->next < merge->end)
      add_run(merge);
    is_between = !skips_first && merge->next < merge->end;
    skips_first = false;
  }
  /* Python's own stack is whole even where the native one is not. */
  while (!is_whole && merge->next < merge->end)
    add_run(merge);
}

bool python_add_frames(struct walk *walk, const struct python_stack *stack,
                       bool is_whole) {
  struct runtime *runtime = walk->runtime;
  uint64_t bias, batch = runtime->memory.cache->batch;
  const struct python_build *build = find_build(walk, &bias);
  struct hazard outer;

  if (build && !stack && count_interpreters(walk)) {
    if (!walk->user->address_space)
      walk->problem = NAMES_PYTHON_NEEDS_BPF;
    else if (runtime->python_announced_in != batch)
      python_announce(walk);
    runtime->python_announced_in = batch;
    return !walk->user->address_space;
  }
  if (!build || !stack)
    return true;
  hazard_begin(runtime->hazard, &outer);
  merge_frames(&(struct merge){walk, build->version, build->code_type + bias,
                               stack->frames, stack->frames + stack->count},
               is_whole);
  hazard_end(outer);
  return stack->count < PYTHON_MAX_FRAMES && walk->depth < MAX_USER_FRAMES;
}
