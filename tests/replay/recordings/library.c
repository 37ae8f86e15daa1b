// SPDX-License-Identifier: MIT
/* The library of the stored recording. Stripping it takes one name away. */
void exported(void (*callback)(void));

__attribute__((noinline, used)) static void local(void (*callback)(void)) {
  callback();
  __asm__ volatile("" ::: "memory");
}

void exported(void (*callback)(void)) {
  local(callback);
  __asm__ volatile("" ::: "memory");
}
