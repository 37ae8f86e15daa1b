// SPDX-License-Identifier: MIT
/*
 * Programs with known allocations. Each prints "ready", and on each line of
 * input makes so many ROUNDS and prints it again.
 */
#include <err.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "usage: leaks MODE ROUNDS\n"
    "  leak   loses 8 KiB, and uses and frees a hundred times as much\n"
    "  small  the same with 100 bytes\n"
    "  each   loses 8 KiB from each function of the allocator\n"
    "  child  does as \"leak\" does in a new process, which exits\n"
    "  hoard  keeps 8 KiB each millisecond; the next step frees all\n"
    "  storm  allocates and frees 16 bytes, a million times\n";

#define FRAME __attribute__((noinline, used))
#define KEEP(block) __asm__ volatile("" : : "r"(block) : "memory")
#define SIZE ((size_t)8192)

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it is meant to leak */
FRAME static void remember(size_t size) {
  KEEP(malloc(size));
}

FRAME static void scratch(size_t size) {
  char *buffer = malloc(size);

  KEEP(memset(buffer, 1, size));
  free(buffer);
}

FRAME static void from_calloc(void) {
  KEEP(calloc(SIZE / 4, 4));
}

FRAME static void *too_small(void) {
  void *block = malloc(SIZE / 2);

  KEEP(block);
  return block;
}

FRAME static void from_realloc(void) {
  KEEP(realloc(too_small(), SIZE));
}

FRAME static void from_aligned_alloc(void) {
  KEEP(aligned_alloc(64, SIZE));
}

FRAME static void from_posix_memalign(void) {
  void *block;

  KEEP(posix_memalign(&block, 64, SIZE) ? NULL : block);
}

/* With two sizes in turn, all are sampled at this rate. */
FRAME static void hoard_or_free(long count) {
  static void **last;

  if (!last) {
    while (count--) {
      void **block = malloc(SIZE << count % 2 * 2);

      *block = last;
      last = block;
      usleep(1100);
    }
    return;
  }
  for (void **block; (block = last); free(block))
    last = *block;
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

FRAME static void work(const char *mode, long rounds) {
  size_t size = strcmp(mode, "small") == 0 ? 100 : SIZE;

  if (strcmp(mode, "hoard") == 0) {
    hoard_or_free(rounds);
    return;
  }
  while (rounds--) {
    if (strcmp(mode, "each") == 0) {
      remember(SIZE);
      from_calloc();
      from_realloc();
      from_aligned_alloc();
      from_posix_memalign();
    } else if (strcmp(mode, "storm") == 0) {
      for (int i = 0; i < 1000000; i++)
        scratch(16);
    } else {
      remember(size);
      scratch(100 * size);
    }
  }
}

int main(int argc, char **argv) {
  if (argc != 3)
    errx(2, "%s", usage);
  for (char line[8]; puts("ready") >= 0 && fflush(stdout) == 0 &&
                     fgets(line, sizeof(line), stdin);) {
    pid_t child = strcmp(argv[1], "child") == 0 ? fork() : -1;

    if (child == 0 && !fgets(line, sizeof(line), stdin))
      _exit(1);
    if (child <= 0)
      work(argv[1], strtol(argv[2], NULL, 10));
    if (child == 0)
      _exit(0);
    wait(NULL);
  }
  return 0;
}
