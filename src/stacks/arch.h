// SPDX-License-Identifier: MIT
/* The registers of the two architectures, by their DWARF numbers. */
#ifndef CGPERF_STACKS_ARCH_H
#define CGPERF_STACKS_ARCH_H

#include <stdbool.h>
#include <stdint.h>

#if !defined(__x86_64__) && !defined(__aarch64__)
#error "cgperf builds for x86-64 and arm64 only"
#endif

#ifndef __aarch64__

#define ARCH_IS_ARM64 false
#define ARCH_PERF_REGISTERS UINT64_C(0xff01ff)
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16, NR_REGISTERS };
#define REGISTER_RETURN REGISTER_PC

/* The register at an index of perf's list: ax, bx, cx, dx, si, di, bp... */
static inline int arch_register(int index) {
  static const int numbers[NR_REGISTERS] = {0, 3, 2,  1,  4,  5,  6,  7, 16,
                                            8, 9, 10, 11, 12, 13, 14, 15};
  return numbers[index];
}

static inline uint64_t arch_code_address(uint64_t pointer) {
  return pointer;
}

#else

#define ARCH_IS_ARM64 true
#define ARCH_PERF_REGISTERS UINT64_C(0x1ffffffff)
enum { REGISTER_FP = 29, REGISTER_SP = 31, REGISTER_PC = 32, NR_REGISTERS };
#define REGISTER_RETURN 30

static inline int arch_register(int index) {
  return index;
}

/* Strips a pointer's signature with XPACLRI, which older CPUs ignore. */
static inline uint64_t arch_code_address(uint64_t pointer) {
  register uint64_t x30 __asm__("x30") = pointer;

  __asm__("hint #7" : "+r"(x30));
  return x30;
}

#endif

#endif
