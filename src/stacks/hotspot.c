// SPDX-License-Identifier: MIT
/* The frames of the code that a HotSpot JVM generates, on x86-64. */
#include "stacks/walk.h"

#include "profile/store.h"
#include "stacks/disassembly.h"
#include "stacks/java_methods.h"
#include "stacks/runtimes.h"

#include <string.h>

#define UNREAD "[java]" /* a method that has been unloaded since */
#define MAX_FRAME_WORDS (1 << 20)

/* Where an interpreted frame keeps these, below its frame pointer. */
enum { SLOT_CALLERS_SP = 8, SLOT_METHOD = 24, SLOT_BYTECODE = 64 };

/* The interpreter has the method in rbx during a call, and its place in r13. */
enum { REGISTER_RAX = 0, REGISTER_RBX = 3, REGISTER_R13 = 13 };

/* Finding the JVM */

static bool find_symbols(struct walk *walk, uint64_t ret[JVM_SYMBOLS]) {
  for (size_t i = 0; i < walk->user->nr_ranges; i++) {
    const struct code_range *range = &walk->ranges[i];
    struct code_file *file = range->flags & RANGE_MAY_BE_JVM
                                 ? library_get(walk->library, range, walk->user)
                                 : NULL;
    GElf_Sym symbols[JVM_SYMBOLS] = {0};
    struct hazard outer;
    uint64_t bias;

    if (!file || !file->binary || !binary_bias(file->binary, range, &bias))
      continue;
    if (hazard_begin(file->hazard, &outer))
      elf_find_symbols(library_code_fd(walk->library, file), ".dynsym",
                       jvm_symbol_names, JVM_SYMBOLS, symbols);
    hazard_end(outer);
    for (size_t j = 0; j < JVM_SYMBOLS; j++)
      ret[j] = symbols[j].st_value ? symbols[j].st_value + bias : 0;
    return true;
  }
  return false;
}

static const struct jvm *find_jvm(struct walk *walk) {
  struct runtime *runtime = walk->runtime;
  uint64_t symbols[JVM_SYMBOLS], batch = runtime->memory.cache->batch;
  struct jvm jvm;

  if (runtime->memory.fd < 0)
    walk->problem = NAMES_MEMORY_UNREADABLE;
  else if (!runtime->jvm && runtime->jvm_sought_in != batch &&
           find_symbols(walk, symbols) &&
           jvm_load(&runtime->memory, symbols, &jvm) &&
           !memory_is_spent(&runtime->memory) &&
           (runtime->jvm = malloc(sizeof(jvm))))
    *runtime->jvm = jvm;
  runtime->jvm_sought_in = batch;
  return runtime->jvm;
}

/* `identity` tells a method or a blob from a later one at its address. */
static struct site *get_site(struct walk *walk, uint64_t address,
                             uint64_t identity, uint64_t key,
                             bool *ret_is_new) {
  const uint64_t owner[] = {walk->user->program, address, identity};

  return sites_get(walk->sites,
                   hash_bytes(1, owner, sizeof(owner)) | SITE_OF_RUNTIME, key,
                   ret_is_new);
}

static void describe(struct walk *walk, struct site *site,
                     struct source_lines *lines, bool is_exact) {
  if (memory_is_spent(&walk->runtime->memory))
    lines->count = 0;
  if (!lines->count)
    walk_give_up_on(walk, site);
  walk_describe(walk, site,
                &(struct code_place){.facts.problem =
                                         is_exact ? 0 : NAMES_INLINING_INEXACT,
                                     .name = lines->count ? NULL : UNREAD,
                                     .lines = lines});
}

/* Interpreted frames */

static void add_interpreted(struct walk *walk, const struct jvm_view *view,
                            const struct java_method *method, uint64_t place) {
  uint64_t index = place - method->bytecode;
  bool is_new;

  index = index < method->bytecode_size ? index : 0;

  /*
   * A class's name begins with its hash, which tells it from an unloaded one.
   */
  uint32_t hash = (uint32_t)memory_number(
      view->memory, jvm_get(view, method->holder, JVM_CLASS_NAME), 4);
  struct site *site =
      get_site(walk, method->body, method->pool + hash, index, &is_new);
  if (is_new) {
    struct source_lines lines;

    lines.count = 0;
    java_method_add_line(view, method, index, &lines);
    describe(walk, site, &lines, true);
  }
  walk_add(walk, site);
}

static bool is_generated(const struct jvm_view *view, uint64_t address,
                         bool or_interpreter) {
  struct jvm_blob blob;

  return jvm_find_blob(view, address, &blob) &&
         (or_interpreter || blob.kind != BLOB_INTERPRETER);
}

/*
 * While the interpreter builds a frame, r13 has the caller's stack pointer. The
 * return address is on top of the stack, in rax while the locals are pushed,
 * and then above the frame pointer.
 */
static bool step_while_entering(struct walk *walk, const struct jvm_view *view,
                                enum step *ret) {
  struct unwinder *unwinder = &walk->unwinder;
  uint64_t *registers = unwinder->registers, pc = 0;
  uint64_t sp = registers[REGISTER_SP], fp = registers[REGISTER_FP];
  uint64_t callers_sp = registers[REGISTER_R13];
  bool has_frame = fp >= sp && fp < callers_sp;
  struct java_method method;

  if (callers_sp - sp >= unwinder->stack.size ||
      !java_method_read(view, registers[REGISTER_RBX], &method))
    return false;
  unwind_peek(unwinder, has_frame ? fp + 8 : sp, &pc);
  if (!is_generated(view, pc, true) &&
      !is_generated(view, pc = registers[REGISTER_RAX], true))
    return false;
  add_interpreted(walk, view, &method, 0);
  if (has_frame)
    unwind_peek(unwinder, fp, &registers[REGISTER_FP]);
  *ret = unwind_arrive(unwinder, pc, callers_sp);
  return true;
}

/*
 * Just before it returns to compiled code, the frame pointer is no longer its
 * own, and may be that of some frame further out.
 */
static bool is_leaving(const struct unwinder *unwinder,
                       const struct jvm_view *view) {
  uint64_t top = 0;

  unwind_peek(unwinder, unwinder->registers[REGISTER_SP], &top);
  return is_generated(view, top, false) ||
         is_generated(view, unwinder->registers[REGISTER_R13], false);
}

static enum step step_interpreted(struct walk *walk,
                                  const struct jvm_view *view) {
  struct unwinder *unwinder = &walk->unwinder;
  uint64_t *registers = unwinder->registers, fp = registers[REGISTER_FP];
  uint64_t address = registers[REGISTER_RBX], place = 0, sp, pc;
  struct java_method method;
  enum step step;

  if (unwinder->interrupted && step_while_entering(walk, view, &step))
    return step;
  /* A method that has not been pushed yet is still in its register. */
  if ((!unwind_peek(unwinder, fp - SLOT_METHOD, &address) &&
       !unwinder->interrupted) ||
      !unwind_peek(unwinder, fp - SLOT_CALLERS_SP, &sp) ||
      !unwind_peek(unwinder, fp + 8, &pc) ||
      !java_method_read(view, address, &method))
    return STEP_LOST;
  unwind_peek(unwinder, fp - SLOT_BYTECODE, &place);
  if (unwinder->interrupted) {
    if (registers[REGISTER_R13] - method.bytecode < method.bytecode_size)
      place = registers[REGISTER_R13];
    else if (is_leaving(unwinder, view))
      return STEP_LOST;
  }
  add_interpreted(walk, view, &method, place);
  unwind_peek(unwinder, fp, &registers[REGISTER_FP]);
  return unwind_arrive(unwinder, pc, sp);
}

/* Compiled frames and stubs */

static size_t read_code(void *data, uint64_t address, void *buffer,
                        size_t size) {
  return memory_copy(data, address, buffer, size);
}

/* A virtual thread's return barrier is on the stack, but was never called. */
static bool follows_call(const struct process_memory *memory, uint64_t pc) {
  return memory_number(memory, pc - 5, 1) == 0xe8 ||
         (memory_number(memory, pc - 2, 2) & 0xf8ff) == 0xd0ff;
}

/*
 * A blob knows the size of its frame, but that holds only between its prologue
 * and its epilogue. So where it was interrupted, its code decides.
 */
static enum way choose_way(struct walk *walk, const struct jvm_view *view,
                           const struct jvm_blob *blob, uint64_t pc,
                           struct frame_shape *ret) {
  uint64_t words = jvm_get(view, blob->address, JVM_BLOB_FRAME_WORDS);
  int16_t complete =
      (int16_t)jvm_get(view, blob->address, JVM_BLOB_FRAME_COMPLETE);
  bool is_top = walk->unwinder.interrupted;
  bool has_size = words >= 2 && words <= MAX_FRAME_WORDS;
  int32_t size = has_size ? (int32_t)words * 8 : 0;
  const struct code code = {read_code, &walk->runtime->memory, blob->code,
                            blob->end};

  if (pc == view->jvm->call_stub)
    return BY_FRAME_POINTER;
  if ((is_top || (!has_size && follows_call(view->memory, pc))) &&
      code_frame_shape(&code, pc, false, ret) &&
      (!has_size || ret->is_from_fp || ret->return_slot < size))
    return BY_SHAPE;
  if (has_size &&
      (!is_top || (complete >= 0 && pc - blob->code >= (uint64_t)complete))) {
    *ret = (struct frame_shape){.return_slot = size - 8, .fp_slot = size - 16};
    return BY_SHAPE;
  }
  /* What only jumps on, such as a virtual call's stub, has no frame. */
  return is_top && !has_size ? BY_SIZE : DEAD_END;
}

/* A deoptimized frame returns into a stub at the end of its code. */
static uint64_t original_pc(const struct unwinder *unwinder,
                            const struct jvm_view *view,
                            const struct jvm_blob *blob) {
  uint64_t pc = unwinder->registers[REGISTER_PC], saved;
  uint64_t stubs =
      blob->address + jvm_get(view, blob->address, JVM_COMPILED_STUBS);

  return blob->kind == BLOB_COMPILED && !unwinder->interrupted && pc >= stubs &&
                 unwind_peek(
                     unwinder,
                     unwinder->registers[REGISTER_SP] +
                         jvm_get(view, blob->address, JVM_COMPILED_SAVED_PC),
                     &saved) &&
                 saved >= blob->code && saved < stubs
             ? saved
             : pc;
}

static enum step step_blob(struct walk *walk, const struct jvm_view *view,
                           const struct jvm_blob *blob) {
  bool is_compiled = blob->kind == BLOB_COMPILED, is_new;
  bool is_top = walk->unwinder.interrupted;
  uint64_t pc = original_pc(&walk->unwinder, view, blob);
  struct site *site = get_site(
      walk, blob->address,
      is_compiled ? jvm_get(view, blob->address, JVM_COMPILED_ID) : blob->end,
      pc << 1 | is_top, &is_new);

  if (is_new) {
    struct source_lines lines;
    bool is_exact = true;

    lines.count = 0;
    if (is_compiled)
      is_exact = java_compiled_lines(view, blob, pc, !is_top, &lines);
    else
      source_add(&lines, pc == view->jvm->call_stub ? "call_stub" : blob->name,
                 "", 0);
    site->way = choose_way(walk, view, blob, pc, &site->shape);
    describe(walk, site, &lines, is_exact);
  }
  walk_add(walk, site);
  return site_unwind(site, &walk->unwinder);
}

bool hotspot_frames(struct walk *walk, const struct code_range *range,
                    enum step *ret) {
  struct jvm_blob blob;
  struct hazard outer;

  if (!walk->runtime || (range->file && !(range->flags & RANGE_IS_MOVED)))
    return false;
  hazard_begin(walk->runtime->hazard, &outer);

  const struct jvm_view view = {find_jvm(walk), &walk->runtime->memory};
  bool is_ours =
      view.jvm && jvm_find_blob(&view, unwind_address(&walk->unwinder), &blob);
  if (view.jvm && !view.jvm->version)
    walk->problem = NAMES_UNKNOWN_JVM;
  if (is_ours)
    *ret = blob.kind == BLOB_INTERPRETER ? step_interpreted(walk, &view)
                                         : step_blob(walk, &view, &blob);
  hazard_end(outer);
  return is_ours;
}
