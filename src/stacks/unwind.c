// SPDX-License-Identifier: MIT
/*
 * libdw finds and decodes the rules, and we follow them. libdwfl could do that
 * too, but keeps its tables for each process, and fails in epilogues.
 */
#include "stacks/unwind.h"

#include <dwarf.h>
#include <string.h>

#define MAX_OPERANDS 16

/* From arm64's struct rt_sigframe to x0: siginfo, ucontext, fault address. */
#define SIGNAL_REGISTERS (128 + 176 + 8)

void unwind_begin(struct unwinder *unwinder,
                  const uint64_t registers[NR_REGISTERS], const char *stack,
                  size_t size) {
  *unwinder = (struct unwinder){.interrupted = true,
                                .stack = {stack, registers[REGISTER_SP], size}};
  memcpy(unwinder->registers, registers, sizeof(unwinder->registers));
}

bool unwind_peek(const struct unwinder *unwinder, uint64_t address,
                 uint64_t *ret) {
  const struct stack_copy *stack = &unwinder->stack;
  uint64_t offset = address - stack->address;

  if (offset >= stack->size || stack->size - offset < sizeof(*ret))
    return false;
  memcpy(ret, stack->bytes + offset, sizeof(*ret));
  return true;
}

/* For operations that take nothing from the stack of operands. */
static bool operand(const struct unwinder *unwinder, const Dwarf_Op *op,
                    uint64_t cfa, uint64_t *ret) {
  uint64_t number = op->number, offset = op->number2;

  if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
    *ret = op->atom - (unsigned)DW_OP_lit0;
  } else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts) {
    *ret = op->number;
  } else if (op->atom == DW_OP_call_frame_cfa) {
    *ret = cfa;
  } else {
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
      number = op->atom - (unsigned)DW_OP_breg0;
      offset = op->number;
    } else if (op->atom != DW_OP_bregx) {
      return false;
    }
    if (number >= NR_REGISTERS)
      return false;
    *ret = unwinder->registers[number] + offset;
  }
  return true;
}

static bool combine(uint8_t atom, uint64_t *a, uint64_t b) {
  switch (atom) {
  case DW_OP_plus:
    *a += b;
    return true;
  case DW_OP_minus:
    *a -= b;
    return true;
  case DW_OP_mul:
    *a *= b;
    return true;
  case DW_OP_and:
    *a &= b;
    return true;
  case DW_OP_or:
    *a |= b;
    return true;
  case DW_OP_shl:
    *a = b < 64 ? *a << b : 0;
    return true;
  case DW_OP_ge:
    *a = (int64_t)*a >= (int64_t)b;
    return true;
  case DW_OP_drop:
    return true;
  default:
    return false;
  }
}

/* Knows what compilers, linkers, glibc and OpenSSL write. */
static bool evaluate(const struct unwinder *unwinder, const Dwarf_Op *ops,
                     size_t count, uint64_t cfa, uint64_t *ret) {
  uint64_t operands[MAX_OPERANDS];
  size_t depth = 0;

  for (size_t i = 0; i < count; i++) {
    const Dwarf_Op *op = &ops[i];

    if (depth < MAX_OPERANDS && operand(unwinder, op, cfa, &operands[depth])) {
      depth++;
    } else if (depth && op->atom == DW_OP_plus_uconst) {
      operands[depth - 1] += op->number;
    } else if (depth && op->atom == DW_OP_deref) {
      if (!unwind_peek(unwinder, operands[depth - 1], &operands[depth - 1]))
        return false;
    } else if (depth >= 2 &&
               combine(op->atom, &operands[depth - 2], operands[depth - 1])) {
      depth--;
    } else {
      return false;
    }
  }
  if (depth)
    *ret = operands[depth - 1];
  return depth > 0;
}

enum recovery { RECOVERED, UNCHANGED, UNDEFINED, OUT_OF_REACH };

static enum recovery recover(const struct unwinder *unwinder, Dwarf_Frame *rule,
                             int number, uint64_t cfa, uint64_t *ret) {
  Dwarf_Op room[3], *ops;
  uint64_t address;
  size_t count;

  if (dwarf_frame_register(rule, number, room, &ops, &count) < 0)
    return OUT_OF_REACH;
  if (count == 0)
    return ops ? UNDEFINED : UNCHANGED;
  if (ops[0].atom == DW_OP_regx && ops[0].number < NR_REGISTERS) {
    *ret = unwinder->registers[ops[0].number];
    return RECOVERED;
  }
  if (ops[count - 1].atom == DW_OP_stack_value)
    return evaluate(unwinder, ops, count - 1, cfa, ret) ? RECOVERED
                                                        : OUT_OF_REACH;
  return evaluate(unwinder, ops, count, cfa, &address) &&
                 unwind_peek(unwinder, address, ret)
             ? RECOVERED
             : OUT_OF_REACH;
}

/* Where the rule says that a register is saved, relative to the CFA. */
static bool find_slot(const struct unwinder *unwinder, Dwarf_Frame *rule,
                      int number, uint64_t *ret) {
  Dwarf_Op room[3], *ops;
  size_t count;

  return dwarf_frame_register(rule, number, room, &ops, &count) == 0 && count &&
         ops[0].atom == DW_OP_call_frame_cfa &&
         evaluate(unwinder, ops, count, 0, ret);
}

static bool find_cfa(const struct unwinder *unwinder, Dwarf_Frame *rule,
                     uint64_t *ret) {
  uint64_t fp_slot, return_slot;
  Dwarf_Op *ops;
  size_t count;

  if (!unwinder->lost_sp)
    return dwarf_frame_cfa(rule, &ops, &count) == 0 &&
           evaluate(unwinder, ops, count, 0, ret);

  /* Only a frame pointer helps now: it points at this pair. */
  if (!find_slot(unwinder, rule, REGISTER_FP, &fp_slot) ||
      !find_slot(unwinder, rule, REGISTER_RETURN, &return_slot) ||
      return_slot != fp_slot + 8)
    return false;
  *ret = unwinder->registers[REGISTER_FP] - fp_slot;
  return true;
}

/* Stacks grow down, and only a frame that has made no call can be empty. */
enum step unwind_arrive(struct unwinder *unwinder, uint64_t pc, uint64_t sp) {
  uint64_t before = unwinder->registers[REGISTER_SP];

  if (sp < before || (sp == before && !unwinder->interrupted))
    return STEP_LOST;
  unwinder->registers[REGISTER_PC] = arch_code_address(pc);
  unwinder->registers[REGISTER_SP] = sp;
  unwinder->interrupted = unwinder->lost_sp = false;
  return STEP_CALLER;
}

enum step unwind_by_rule(struct unwinder *unwinder, Dwarf_Frame *rule) {
  struct unwinder caller = *unwinder;
  bool is_signal;
  uint64_t cfa, pc;

  int column = dwarf_frame_info(rule, NULL, NULL, &is_signal);
  if (column < 0 || column >= NR_REGISTERS || !find_cfa(unwinder, rule, &cfa))
    return STEP_LOST;

  pc = unwinder->registers[column];
  enum recovery recovery = recover(unwinder, rule, column, cfa, &pc);
  if (recovery == UNDEFINED)
    return STEP_OUTERMOST;
  if (recovery == OUT_OF_REACH ||
      (recovery == UNCHANGED && column == REGISTER_PC))
    return STEP_LOST;

  /*
   * A register that cannot be recovered keeps its value. In an epilogue that is
   * right: its slot is below the stack pointer because it has been popped.
   */
  for (int number = 0; number < REGISTER_PC; number++)
    if (number != REGISTER_SP)
      recover(unwinder, rule, number, cfa, &caller.registers[number]);

  uint64_t sp = cfa;
  recover(unwinder, rule, REGISTER_SP, cfa, &sp);
  *unwinder = caller;
  if (is_signal) /* The handler may have had a stack of its own. */
    unwinder->registers[REGISTER_SP] = 0;

  enum step step = unwind_arrive(unwinder, pc, sp);
  unwinder->interrupted = is_signal;
  return step;
}

/* As Go lays frames out; with a size of 0, also a stub. */
enum step unwind_by_size(struct unwinder *unwinder, uint32_t frame_size) {
  uint64_t sp = unwinder->registers[REGISTER_SP];
  uint64_t pc = unwinder->registers[REGISTER_RETURN];

  if (unwinder->lost_sp)
    return STEP_LOST;
  if (!ARCH_IS_ARM64)
    return unwind_peek(unwinder, sp + frame_size, &pc)
               ? unwind_arrive(unwinder, pc, sp + frame_size + 8)
               : STEP_LOST;
  if (frame_size && !unwind_peek(unwinder, sp, &pc))
    return STEP_LOST;
  return unwind_arrive(unwinder, pc, sp + frame_size);
}

enum step unwind_by_shape(struct unwinder *unwinder, struct frame_shape shape) {
  uint64_t *registers = unwinder->registers, pc;
  uint64_t base = registers[shape.is_from_fp ? REGISTER_FP : REGISTER_SP];
  uint64_t slot = base + (uint64_t)shape.return_slot;

  if (!unwind_peek(unwinder, slot, &pc) ||
      (shape.fp_slot >= 0 &&
       !unwind_peek(unwinder, base + (uint64_t)shape.fp_slot,
                    &registers[REGISTER_FP])))
    return STEP_LOST;
  return unwind_arrive(unwinder, pc, slot + 8);
}

enum step unwind_by_frame_pointer(struct unwinder *unwinder) {
  uint64_t fp = unwinder->registers[REGISTER_FP], pc;

  if (fp % 8 || !unwind_peek(unwinder, fp + 8, &pc) ||
      !unwind_peek(unwinder, fp, &unwinder->registers[REGISTER_FP]))
    return STEP_LOST;

  enum step step = unwind_arrive(unwinder, pc, fp + 16);
  /* There the pair may be anywhere in the frame. */
  unwinder->lost_sp = ARCH_IS_ARM64;
  return step;
}

/*
 * A function with a frame of its own has left the frame pointer there. One
 * without has saved its stack pointer in the goroutine.
 */
enum step unwind_to_goroutine(struct unwinder *unwinder, uint32_t frame_size) {
  if (ARCH_IS_ARM64 || !unwinder->goroutine.address)
    return STEP_LOST;
  /* Without a copy, it has not left the goroutine's stack yet, or is back. */
  if (unwinder->goroutine.size) {
    unwinder->stack = unwinder->goroutine;
    unwinder->registers[REGISTER_SP] = frame_size ? 0 : unwinder->goroutine_sp;
  }
  unwinder->goroutine = (struct stack_copy){0};
  return frame_size ? unwind_by_frame_pointer(unwinder)
                    : unwind_by_size(unwinder, 0);
}

enum step unwind_signal(struct unwinder *unwinder) {
  uint64_t saved = unwinder->registers[REGISTER_SP] + SIGNAL_REGISTERS;

  for (size_t number = 0; number < NR_REGISTERS; number++)
    if (!unwind_peek(unwinder, saved + 8 * number,
                     &unwinder->registers[number]))
      return STEP_LOST;
  unwinder->interrupted = true;
  return STEP_CALLER;
}
