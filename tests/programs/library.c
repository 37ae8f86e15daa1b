// SPDX-License-Identifier: MIT
/* A library for burn.c. SYMBOL is the name of its busy function in the file. */
#ifndef SYMBOL
#define SYMBOL "library_spin"
#endif

void in_library(long turns);
static void spin(long turns) __asm__(SYMBOL);

__attribute__((noinline, used)) static void spin(long turns) {
  while (turns--)
    __asm__ volatile("" ::: "memory");
}

void in_library(long turns) {
  spin(turns);
  __asm__ volatile("" ::: "memory");
}
