// SPDX-License-Identifier: MIT
#include "stacks/disassembly.h"

#include "base/text.h"
#include "unit.h"

#include <sys/param.h>

static size_t read_text(void *data, uint64_t address, void *buffer,
                        size_t size) {
  size_t length = strlen(data);

  address = MIN(address, length);
  size = MIN(size, length - address);
  memcpy(buffer, (const char *)data + address, size);
  return size;
}

TEST(a_frame_is_known_by_the_way_to_its_return) {
  /* The code from where it was interrupted; and the slots, or "" for none. */
  static const char *const cases[][2] = {
      /* ret */
      {"\xc3", "sp 0 -1"},
      /* add rsp, 24; pop rbx; pop rbp; ret */
      {"\x48\x83\xc4\x18\x5b\x5d\xc3", "sp 40 32"},
      /* leave; ret */
      {"\xc9\xc3", "fp 8 0"},
      /* push rbp; mov rbp, rsp; sub rsp, 16; leave; ret */
      {"\x55\x48\x89\xe5\x48\x83\xec\x10\xc9\xc3", "sp 0 -1"},
      /* A loop that is left by a jump: jz +2; jmp -4; pop rbx; ret */
      {"\x74\x02\xeb\xfc\x5b\xc3", "sp 8 -1"},
      /* A loop without an end */
      {"\xeb\xfe", ""},
      /* mov rsp, rax; ret */
      {"\x48\x89\xc4\xc3", ""},
      /* xor ebp, ebp; ret */
      {"\x31\xed\xc3", ""},
      /* A call that never returns, and then the next function: call rax; ret */
      {"\xff\xd0\xc3", ""},
  };

  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    struct code code = {read_text, (void *)cases[i][0], 0, 0};
    struct frame_shape shape;
    char found[32] = "";

    code.end = strlen(cases[i][0]);
    if (code_frame_shape(&code, 0, false, &shape))
      text_format(found, sizeof(found), "%s %d %d",
                  shape.is_from_fp ? "fp" : "sp", shape.return_slot,
                  shape.fp_slot);
    assert_string_equal(found, ARCH_IS_ARM64 ? "" : cases[i][1]);
  }
}

TEST(a_probe_moves_on_only_while_the_arguments_are_there) {
  static const struct {
    const char *code;
    size_t nr_arguments;
    bool needs_sp;
    uint64_t place;
  } cases[] = {
      {"\x55", 1, true, 0},                 /* push rbp */
      {"\xf3\x0f\x1e\xfa\x55", 3, true, 4}, /* endbr64; push rbp */
      {"\x48\x85\xff\x74\x01", 1, true, 3}, /* test rdi, rdi; jz */
      {"\x31\xf6\x55", 1, true, 2},         /* xor esi, esi; push rbp */
      {"\x31\xf6\x55", 2, true, 0},
      {"\x31\xff\x55", 1, true, 0},             /* xor edi, edi; push rbp */
      {"\x48\x83\xec\x08\x74\x01", 1, true, 0}, /* sub rsp, 8; jz */
      {"\x48\x83\xec\x08\x74\x01", 1, false, 4},
      {"\xc3\x55", 1, false, 0},     /* ret; and the next function */
      {"\xff\xe0\x55", 1, false, 0}, /* jmp rax; and the next */
  };

  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_int_equal(
        code_cheap_probe(&(struct code){read_text, (void *)cases[i].code, 0, 0},
                         cases[i].nr_arguments, cases[i].needs_sp),
        ARCH_IS_ARM64 ? 0 : cases[i].place);
}

SUITE(PLAIN(a_frame_is_known_by_the_way_to_its_return),
      PLAIN(a_probe_moves_on_only_while_the_arguments_are_there));
