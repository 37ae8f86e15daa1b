// SPDX-License-Identifier: MIT
/*
 * A library for burn.c. SYMBOL is the name of its busy function in the file,
 * and BODY the assembly in its loop. Or it CALLS a function of another file.
 */
#ifndef SYMBOL
#define SYMBOL "library_spin"
#endif
#ifndef BODY
#define BODY ""
#endif

#ifdef CALLS
void CALLS(long turns);
#else
#define CALLS spin
#endif

void in_library(long turns);
static void spin(long turns) __asm__(SYMBOL);

__attribute__((noinline, used)) static void spin(long turns) {
  while (turns--)
    __asm__ volatile(BODY ::: "memory");
}

void in_library(long turns) {
  CALLS(turns);
  __asm__ volatile("" ::: "memory");
}
