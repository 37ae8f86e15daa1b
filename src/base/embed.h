// SPDX-License-Identifier: MIT
/* Files that become part of the binary. */
#ifndef CGPERF_BASE_EMBED_H
#define CGPERF_BASE_EMBED_H

/*
 * Defines `name` as the contents of a file, followed by a NUL at `name_end`.
 * make does not see the dependency: state it in Makefile.am.
 */
#define EMBED(name, path)                                                      \
  __asm__(".pushsection .rodata\n"                                             \
          ".balign 8\n"                                                        \
          ".globl " #name ", " #name "_end\n"                                  \
          ".hidden " #name ", " #name "_end\n" #name ":\n"                     \
          ".incbin \"" path "\"\n" #name "_end:\n"                             \
          ".byte 0\n"                                                          \
          ".popsection");                                                      \
  extern const char name[], name##_end[]

#endif
