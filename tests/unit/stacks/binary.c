// SPDX-License-Identifier: MIT
#include "stacks/binary.h"

#include "stacks/unwind.h"
#include "unit.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define ROOM ((size_t)1 << 20)

/* The vDSO is a small ELF file that every host has. */
static int copy_vdso(off_t *ret_size) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const Elf64_Ehdr *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
  int fd = memfd_create("vdso", MFD_CLOEXEC);

  *ret_size = (off_t)vdso->e_shoff + (off_t)vdso->e_shnum * vdso->e_shentsize;
  assert_int_equal(write(fd, vdso, (size_t)*ret_size), *ret_size);
  return fd;
}

static int no_file(void *data, enum file_kind place, const char *path) {
  (void)data, (void)place, (void)path;
  return -ENOENT;
}

/* Uses all that the file says, and counts the addresses that have a name. */
static size_t explore(int fd, size_t room) {
  struct binary *binary = binary_load(
      fd, &(struct debug_search){.path = "", .open = no_file}, room);
  static const char stack[256];
  size_t named = 0;

  for (uint64_t address = 0; binary && address < 8192; address += 61) {
    struct found_symbol symbol;
    struct unwinder unwinder;
    uint64_t start = 0;

    if (!binary_offset(binary, address, &(uint64_t){0}))
      continue;
    named += binary_symbol(binary, fd, address, &symbol);
    binary_function_start(binary, address, &start);
    assert_true(start <= address);
    assert_true(binary->bytes <= room);

    Dwarf_Frame *rule = binary_rule(binary, address);
    unwind_begin(&unwinder, (uint64_t[NR_REGISTERS]){0}, stack, sizeof(stack));
    if (rule)
      unwind_by_rule(&unwinder, rule);
    free(rule);
  }
  binary_free(binary);
  return named;
}

TEST(without_room_there_are_no_names) {
  off_t size;
  int fd = copy_vdso(&size);

  assert_true(explore(fd, ROOM) > 0);
  assert_int_equal(explore(fd, 0), 0);
  close(fd);
}

TEST(a_damaged_file_is_survived) {
  off_t size;
  int fd = copy_vdso(&size);

  for (off_t at = 0; at < size; at += 7) {
    char was;

    assert_int_equal(pread(fd, &was, 1, at), 1);
    assert_int_equal(pwrite(fd, "\xff", 1, at), 1);
    explore(fd, ROOM);
    assert_int_equal(pwrite(fd, &was, 1, at), 1);
  }
  for (size -= 100; size > 0; size -= 100) {
    assert_int_equal(ftruncate(fd, size), 0);
    assert_int_equal(explore(fd, ROOM), 0);
  }
  close(fd);
}

SUITE(PLAIN(without_room_there_are_no_names),
      PLAIN(a_damaged_file_is_survived));
