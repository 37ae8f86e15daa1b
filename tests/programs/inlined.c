// SPDX-License-Identifier: MIT
/*
 * On each line of input it touches 100 new pages, in two inlined functions. The
 * tests find a line by the word in its comment.
 */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGES 100

__attribute__((always_inline)) static inline void poke(volatile char *page) {
  *page = 1; /* writes */
}

__attribute__((always_inline)) static inline void fill(char *memory,
                                                       size_t page) {
  for (size_t i = 0; i < PAGES; i++)
    poke(memory + i * page); /* pokes */
}

__attribute__((noinline)) static void work(void) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  madvise(memory, PAGES * page, MADV_NOHUGEPAGE);
  fill(memory, page); /* fills */
}

int main(void) {
  for (char line[8]; puts("ready") >= 0 && fflush(stdout) == 0 &&
                     fgets(line, sizeof(line), stdin);)
    work(); /* works */
  return 0;
}
