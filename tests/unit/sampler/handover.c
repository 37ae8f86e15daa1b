// SPDX-License-Identifier: MIT
#include "sampler/handover.h"

#include "base/channel.h"
#include "base/text.h"
#include "unit.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Asks as a helper would that has been taken over. */
static bool is_handed_over(struct processes *table, uint64_t file,
                           enum file_kind kind, const char *path) {
  struct file_question question = {.file = file, .kind = kind, .pid = 7};
  struct file_answer answer;
  int ends[2], fd;

  text_format(question.path, sizeof(question.path), "%s", path);
  assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
  assert_int_equal(packet_send(ends[0], &question, sizeof(question), -1), 0);
  assert_int_equal(
      hand_over_file(table, &(struct debuginfod_settings){0}, ends[1]), 0);
  assert_int_equal(packet_receive(ends[0], &answer, sizeof(answer), &fd), 0);
  close(ends[0]);
  close(ends[1]);
  return fd >= 0 && close(fd) == 0;
}

TEST(only_code_and_debug_files_are_handed_over) {
  static const struct {
    const char *path, *contents;
    bool in_root, on_host;
  } files[] = {
      {"/opt/program.debug", "\177ELF", true, false},
      {"/usr/lib/debug/program.debug", "\177ELF", true, true},
      {"/opt/.debug/program", "\177ELF", true, false},
      {"/opt/dumps/core", "\177ELF", false, false},
      {"/opt/password", "secret", false, false},
      {"/root/private", "\177ELF", false, false},
      {"/opt/../root/private", "\177ELF", false, false},
      {"/usr/lib/debug/../../../root/private", "\177ELF", false, false},
  };
  struct processes table;
  struct stat about;

  fixture_file("opt/program", "\177ELF");
  fixture_link("proc/7/root", fixture.prefix);
  assert_int_equal(fstatat(fixture.root, "opt/program", &about, 0), 0);
  processes_init(&table, &fixture);

  struct process *process = processes_get(&table, 7, 7);
  processes_apply(&table, &(struct record){.type = PERF_RECORD_MMAP2,
                                           .pid = 7,
                                           .tid = 7,
                                           .area = {.start = 0x1000,
                                                    .end = 0x2000,
                                                    .executable = true,
                                                    .device = about.st_dev,
                                                    .inode = about.st_ino,
                                                    .path = "/opt/program"}});

  struct image *image = image_hold(process_mapping(process, 0x1000)->image);
  assert_true(is_handed_over(&table, image->id, FILE_BINARY, ""));
  assert_false(is_handed_over(&table, image->id + 2, FILE_BINARY, ""));
  for (size_t i = 0; i < COUNT_OF(files); i++) {
    const char *path = files[i].path;

    fixture_file(path + 1, "%s", files[i].contents);
    assert_int_equal(
        is_handed_over(&table, image->id, FILE_DEBUG_IN_ROOT, path),
        files[i].in_root);
    assert_int_equal(
        is_handed_over(&table, image->id, FILE_DEBUG_ON_HOST, path),
        files[i].on_host);
  }
  /* Only the memory of Python and of a JVM is read. */
  fixture_file("proc/7/mem", "secret");
  assert_false(is_handed_over(&table, 0, FILE_MEMORY, ""));
  image->roles = RANGE_MAY_BE_JVM;
  fixture_file("proc/7/maps", "1000-2000 r-xp 0 0:1 1 /usr/bin/sudo\n");
  assert_false(is_handed_over(&table, 0, FILE_MEMORY, ""));
  fixture_file("proc/7/maps", "1000-2000 r-xp 0 0:1 %lu /opt/program\n",
               about.st_ino);
  assert_true(is_handed_over(&table, 0, FILE_MEMORY, ""));

  /* The process now runs another program, perhaps in another root. */
  processes_apply(&table, &(struct record){.type = PERF_RECORD_COMM,
                                           .pid = 7,
                                           .tid = 7,
                                           .comm = {"new", true}});
  assert_false(
      is_handed_over(&table, image->id, FILE_DEBUG_IN_ROOT, files[0].path));
  image_release(image);
  processes_done(&table);
}

SUITE(WITH_FIXTURE(only_code_and_debug_files_are_handed_over));
