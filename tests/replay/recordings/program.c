// SPDX-License-Identifier: MIT
/*
 * The program of the stored recording, for x86-64. It uses no C library, so its
 * stacks are the same on any host. Each touch() faults in a new page, and perf
 * takes a sample there.
 */
#include <asm/signal.h>
#include <asm/unistd.h>
#include <elf.h>
#include <linux/mman.h>

#define FRAME __attribute__((noinline, used))
#define STAY() __asm__ volatile("" ::: "memory") /* prevents a tail call */
#define PAGE 4096
#define SCRATCH 0x10000000 /* the capture script keeps only faults here */

typedef void callback(void);

static volatile char *next_page;

static long call(long number, long a, long b, long c, long d, long e) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e;
  register long r9 __asm__("r9") = 0;

  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

static char *map(long address, long size, long access, long fd) {
  long flags = MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0);

  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return (char *)call(__NR_mmap, address, size, access, flags, fd);
}

static volatile char *new_page(void) {
  return next_page += PAGE;
}

FRAME static void touch(void) {
  *new_page() = 1;
}

FRAME static void inner(void) {
  touch();
  STAY();
}

FRAME static void outer(void) {
  inner();
  touch();
  STAY();
}

static void method(void) __asm__("_ZN4shop4Cart5totalEv");
FRAME static void method(void) {
  touch();
  STAY();
}

/* Its frame is larger than the part of the stack that was recorded. */
FRAME static void deep(void) {
  volatile char large[8192];

  large[0] = 1;
  touch();
  large[1] = large[0];
}

FRAME static void handler(int signal) {
  (void)signal;
  touch();
  STAY();
}

FRAME static void interrupted(void) {
  call(__NR_kill, call(__NR_getpid, 0, 0, 0, 0, 0), SIGUSR1, 0, 0, 0);
  STAY();
}

FRAME static void in_child(void) {
  touch();
  call(__NR_exit, 0, 0, 0, 0, 0);
}

/* edges() faults on its first instruction, in its body and in its epilogue. */
void edges(volatile char *first, volatile char *second, volatile char *third);
__attribute__((visibility("hidden"))) void return_from_signal(void);
__asm__(".text\n"
        ".type edges, @function\n"
        "edges: .cfi_startproc\n"
        "  movb $1, (%rdi)\n"
        "  push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -16\n"
        "  movb $1, (%rsi)\n"
        "  pop %rbx; .cfi_adjust_cfa_offset -8\n"
        "  movb $1, (%rdx)\n"
        "  ret; .cfi_endproc\n"
        ".size edges, . - edges\n"

        /* The interrupted rsp and rip are 160 and 168 bytes above rsp. */
        ".cfi_startproc; .cfi_signal_frame\n"
        ".cfi_escape 0x0f, 4, 0x77, 0xa0, 0x01, 0x06\n"
        ".cfi_escape 0x10, 16, 3, 0x77, 0xa8, 0x01\n"
        "  nop\n"
        "return_from_signal: mov $15, %eax; syscall; .cfi_endproc\n"

        ".globl _start; .type _start, @function\n"
        "_start: .cfi_startproc; .cfi_undefined rip\n"
        "  call main; hlt; .cfi_endproc\n"
        ".size _start, . - _start\n");

static void call_code(const char *code) {
  (__extension__(void (*)(callback *)) code)(touch);
  STAY();
}

FRAME static void through_library(void) {
  long fd = call(__NR_open, (long)"library.so", 0, 0, 0, 0);
  const char *library = map(0, PAGE, PROT_READ | PROT_EXEC, fd);

  call_code(library + ((const Elf64_Ehdr *)library)->e_entry);
}

/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
FRAME static void through_jit(void) {
  char *code = map(0x20000000, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, -1);

  *(volatile unsigned long *)code = 0xc35dd7ffe5894855;
  call_code(code);
}

int main(void) {
  struct sigaction action = {.sa_handler = handler,
                             .sa_flags = SA_RESTORER,
                             .sa_restorer = return_from_signal};

  next_page = map(SCRATCH, 64L * PAGE, PROT_READ | PROT_WRITE, -1);
  outer();
  method();
  deep();
  edges(new_page(), new_page(), new_page());
  call(__NR_rt_sigaction, SIGUSR1, (long)&action, 0, sizeof(sigset_t), 0);
  interrupted();
  through_library();
  through_jit();
  if (call(__NR_fork, 0, 0, 0, 0, 0) == 0)
    in_child();
  call(__NR_wait4, -1, 0, 0, 0, 0);
  return (int)call(__NR_exit, 0, 0, 0, 0, 0);
}
