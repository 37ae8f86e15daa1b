// SPDX-License-Identifier: MIT
#include "stacks/disassembly.h"

#include <Zydis/Zydis.h>

#define MAX_INSTRUCTIONS 2048 /* in the search for one return */
#define MAX_BRANCHES 128
#define PROLOGUE_INSTRUCTIONS 8
#define PROBE_INSTRUCTIONS 12
#define CALL_ALIGNMENT 16

/* Decodes instructions, and reads the code in pieces. */
struct code_cursor {
  const struct code *code;
  uint64_t start; /* of the piece */
  size_t size;
  uint8_t piece[512];

  /* The latest instruction. */
  uint64_t address;
  ZydisDecodedInstruction instruction;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* Decodes the instruction at *address, and moves that past it. */
static bool decode(struct code_cursor *cursor, uint64_t *address) {
  ZydisDecoder decoder;

  if (*address - cursor->start >= cursor->size ||
      cursor->size - (*address - cursor->start) <
          ZYDIS_MAX_INSTRUCTION_LENGTH) {
    cursor->start = *address;
    cursor->size = cursor->code->read(cursor->code->data, *address,
                                      cursor->piece, sizeof(cursor->piece));
  }

  size_t skipped = *address - cursor->start;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  if (ARCH_IS_ARM64 ||
      !ZYAN_SUCCESS(ZydisDecoderDecodeFull(
          &decoder, cursor->piece + skipped, cursor->size - skipped,
          &cursor->instruction, cursor->operands)))
    return false;
  cursor->address = *address;
  *address += cursor->instruction.length;
  return true;
}

static bool is_register(const ZydisDecodedOperand *operand,
                        ZydisRegister name) {
  return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
         ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
                                          operand->reg.value) == name;
}

static bool jump_target(const struct code_cursor *cursor, uint64_t *ret) {
  ZydisInstructionCategory category = cursor->instruction.meta.category;

  return (category == ZYDIS_CATEGORY_COND_BR ||
          category == ZYDIS_CATEGORY_UNCOND_BR) &&
         cursor->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
         ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(
             &cursor->instruction, cursor->operands, cursor->address, ret));
}

/* Following the stack pointer and the frame pointer */

/*
 * A value, in terms of the two registers as they were where the search began.
 */
struct symbolic_value {
  enum { UNKNOWN, FROM_SP, FROM_FP } base;
  int64_t offset;
  bool is_loaded; /* it is what the memory at that address held */
};

/* One way through the code. */
struct code_path {
  uint64_t address;
  struct symbolic_value sp, fp;
  struct symbolic_value
      fp_saved_at; /* where this path has stored the first rbp */
  struct symbolic_value sp_at_call; /* at its first call */
};

static const struct symbolic_value first_fp = {FROM_FP, 0, false};

static bool are_same(struct symbolic_value a, struct symbolic_value b) {
  return a.base == b.base && a.offset == b.offset && a.is_loaded == b.is_loaded;
}

static struct symbolic_value moved(struct symbolic_value value,
                                   int64_t distance) {
  return value.is_loaded ? (struct symbolic_value){0}
                         : (struct symbolic_value){
                               value.base, value.offset + distance, false};
}

static struct symbolic_value address_of(const struct code_path *path,
                                        const ZydisDecodedOperand *operand) {
  const ZydisDecodedOperandMem *memory = &operand->mem;

  if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || memory->index ||
      (memory->base != ZYDIS_REGISTER_RSP &&
       memory->base != ZYDIS_REGISTER_RBP))
    return (struct symbolic_value){0};
  return moved(memory->base == ZYDIS_REGISTER_RSP ? path->sp : path->fp,
               memory->disp.value);
}

static struct symbolic_value load(const struct code_path *path,
                                  struct symbolic_value address) {
  if (address.base != UNKNOWN && are_same(address, path->fp_saved_at))
    return first_fp;
  address.is_loaded = true;
  return address;
}

/* What an instruction leaves in its first operand, which was `before`. */
static struct symbolic_value result_of(const struct code_path *path,
                                       const struct code_cursor *cursor,
                                       struct symbolic_value before) {
  const ZydisDecodedOperand *source = &cursor->operands[1];
  bool is_number = source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

  switch (cursor->instruction.mnemonic) {
  case ZYDIS_MNEMONIC_ADD:
    return is_number ? moved(before, source->imm.value.s)
                     : (struct symbolic_value){0};
  case ZYDIS_MNEMONIC_SUB:
    return is_number ? moved(before, -source->imm.value.s)
                     : (struct symbolic_value){0};
  case ZYDIS_MNEMONIC_LEA:
    return address_of(path, source);
  case ZYDIS_MNEMONIC_MOV:
    return is_register(source, ZYDIS_REGISTER_RSP) ? path->sp
           : is_register(source, ZYDIS_REGISTER_RBP)
               ? path->fp
               : load(path, address_of(path, source));
  default:
    return (struct symbolic_value){0};
  }
}

static void apply(struct code_path *path, const struct code_cursor *cursor) {
  const ZydisDecodedOperand *first = &cursor->operands[0];
  ZydisMnemonic mnemonic = cursor->instruction.mnemonic;
  bool has_first_fp = are_same(path->fp, first_fp);

  if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_PUSHFQ) {
    path->sp = moved(path->sp, -8);
    if (has_first_fp && is_register(first, ZYDIS_REGISTER_RBP))
      path->fp_saved_at = path->sp;
  } else if (mnemonic == ZYDIS_MNEMONIC_LEAVE) {
    path->sp = moved(path->fp, 8);
    path->fp = load(path, moved(path->fp, 0));
  } else if (mnemonic == ZYDIS_MNEMONIC_POP ||
             mnemonic == ZYDIS_MNEMONIC_POPFQ) {
    if (is_register(first, ZYDIS_REGISTER_RBP))
      path->fp = load(path, path->sp);
    path->sp = moved(path->sp, 8);
  } else if (mnemonic == ZYDIS_MNEMONIC_CALL) {
    if (path->sp_at_call.base == UNKNOWN)
      path->sp_at_call = path->sp;
  } else if (!cursor->instruction.operand_count ||
             !(first->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)) {
    return;
  } else if (is_register(first, ZYDIS_REGISTER_RSP)) {
    path->sp = result_of(path, cursor, path->sp);
  } else if (is_register(first, ZYDIS_REGISTER_RBP)) {
    path->fp = result_of(path, cursor, path->fp);
  } else if (mnemonic == ZYDIS_MNEMONIC_MOV && has_first_fp &&
             is_register(first + 1, ZYDIS_REGISTER_RBP) &&
             address_of(path, first).base != UNKNOWN) {
    path->fp_saved_at = address_of(path, first);
  }
}

/*
 * After a call that never returns, such as abort(), a path runs on into the
 * next function. That shows, as the stack was not aligned for the call then.
 */
static bool shape_at_return(const struct code_path *path,
                            struct frame_shape *ret) {
  struct symbolic_value sp = path->sp, fp = path->fp;

  if (sp.base == UNKNOWN || sp.is_loaded || sp.offset < 0 ||
      sp.offset > INT32_MAX ||
      (path->sp_at_call.base == sp.base &&
       (sp.offset - path->sp_at_call.offset) % CALL_ALIGNMENT != 8))
    return false;

  bool is_saved = fp.is_loaded && fp.base == sp.base && fp.offset >= 0 &&
                  fp.offset < sp.offset;
  *ret = (struct frame_shape){.is_from_fp = sp.base == FROM_FP,
                              .return_slot = (int32_t)sp.offset,
                              .fp_slot = is_saved ? (int32_t)fp.offset : -1};
  return is_saved || are_same(fp, first_fp);
}

struct code_search {
  struct code_cursor cursor;
  struct code_path untried[MAX_BRANCHES];
  uint64_t seen[MAX_BRANCHES]; /* the targets of jumps */
  size_t nr_untried, nr_seen, nr_instructions;
};

static void add_branch(struct code_search *search, struct code_path path,
                       uint64_t target) {
  for (size_t i = 0; i < search->nr_seen; i++)
    if (search->seen[i] == target)
      return;
  if (search->nr_seen == MAX_BRANCHES)
    return;
  path.address = search->seen[search->nr_seen++] = target;
  search->untried[search->nr_untried++] = path;
}

/*
 * A jump through the GOT is a tail call, which leaves the stack as "ret" does.
 */
static bool returns(const struct code_cursor *cursor) {
  const ZydisDecodedOperand *first = &cursor->operands[0];

  return cursor->instruction.mnemonic == ZYDIS_MNEMONIC_RET ||
         (cursor->instruction.mnemonic == ZYDIS_MNEMONIC_JMP &&
          first->type == ZYDIS_OPERAND_TYPE_MEMORY &&
          first->mem.base == ZYDIS_REGISTER_RIP);
}

static bool follow(struct code_search *search, struct code_path path,
                   struct frame_shape *ret) {
  struct code_cursor *cursor = &search->cursor;
  uint64_t target;

  while (search->nr_instructions++ < MAX_INSTRUCTIONS &&
         decode(cursor, &path.address)) {
    ZydisMnemonic mnemonic = cursor->instruction.mnemonic;

    if (returns(cursor))
      return shape_at_return(&path, ret);
    if (jump_target(cursor, &target))
      add_branch(search, path, target);
    if (mnemonic == ZYDIS_MNEMONIC_JMP || mnemonic == ZYDIS_MNEMONIC_UD2 ||
        mnemonic == ZYDIS_MNEMONIC_HLT || mnemonic == ZYDIS_MNEMONIC_INT3 ||
        path.address == cursor->code->end)
      break;
    apply(&path, cursor);
  }
  return false;
}

bool code_frame_shape(const struct code *code, uint64_t address,
                      bool follows_call, struct frame_shape *ret) {
  struct code_search search = {.cursor.code = code};

  if (address != code->end)
    add_branch(
        &search,
        (struct code_path){.sp.base = FROM_SP,
                           .fp = first_fp,
                           .sp_at_call.base = follows_call ? FROM_SP : UNKNOWN},
        address);
  while (search.nr_untried)
    if (follow(&search, search.untried[--search.nr_untried], ret))
      return true;
  return false;
}

bool code_sets_frame_pointer(const struct code *code) {
  struct code_path path = {code->start, .sp.base = FROM_SP, .fp = first_fp};
  struct code_cursor cursor = {.code = code};

  for (int i = 0; i < PROLOGUE_INSTRUCTIONS && decode(&cursor, &path.address);
       i++) {
    apply(&path, &cursor);
    if (are_same(path.fp, (struct symbolic_value){FROM_SP, -8, false}))
      return are_same(path.fp, path.fp_saved_at);
  }
  return false;
}

static bool is_emulated(const struct code_cursor *cursor) {
  ZydisMnemonic mnemonic = cursor->instruction.mnemonic;
  ZydisOperandType type = cursor->operands[0].type;

  return jump_target(cursor, &(uint64_t){0}) ||
         (mnemonic == ZYDIS_MNEMONIC_PUSH &&
          type == ZYDIS_OPERAND_TYPE_REGISTER) ||
         (mnemonic == ZYDIS_MNEMONIC_CALL &&
          type == ZYDIS_OPERAND_TYPE_IMMEDIATE);
}

static bool writes(const struct code_cursor *cursor, ZydisRegister name) {
  for (size_t i = 0; i < cursor->instruction.operand_count; i++)
    if (cursor->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
        is_register(&cursor->operands[i], name))
      return true;
  return false;
}

uint64_t code_cheap_probe(const struct code *code, size_t nr_arguments,
                          bool needs_sp) {
  struct code_cursor cursor = {.code = code};
  uint64_t address = code->start;

  for (int i = 0; i < PROBE_INSTRUCTIONS && decode(&cursor, &address); i++) {
    if (is_emulated(&cursor))
      return cursor.address;
    if (cursor.instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE ||
        (needs_sp && writes(&cursor, ZYDIS_REGISTER_RSP)) ||
        writes(&cursor, ZYDIS_REGISTER_RDI) ||
        (nr_arguments > 1 && writes(&cursor, ZYDIS_REGISTER_RSI)) ||
        (nr_arguments > 2 && writes(&cursor, ZYDIS_REGISTER_RDX)))
      break;
  }
  return code->start;
}

void code_visit_exits(const struct code *code,
                      void (*visit)(void *data, uint64_t target), void *data) {
  struct code_cursor cursor = {.code = code};
  uint64_t address = code->start, target;

  while (address < code->end && decode(&cursor, &address))
    if (jump_target(&cursor, &target) &&
        (target < code->start || target >= code->end))
      visit(data, target);
}
