// SPDX-License-Identifier: MIT
/* The seed of the ELF fuzzer: a library with a little of all that we read. */
__asm__(".cfi_sections .eh_frame, .debug_frame");

__attribute__((section(".go.buildinfo"))) const char go_mark[8] = "Go";
__attribute__((section(".gopclntab"))) const char go_table[80] =
    "\xf1\xff\xff\xff\0\0\1\10";

int imported(int number);
int exported(int number);
int alias(int number) __attribute__((alias("exported")));

static int local(int number) {
  return imported(number) + 1;
}

int exported(int number) {
  return local(number) * 2;
}
