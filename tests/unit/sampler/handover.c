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
  assert_int_equal(hand_over_file(table, ends[1]), 0);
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

  struct image *image =
      images_get(&table.images, 7, processes_get(&table, 7, 7)->root,
                 &(struct area){.device = about.st_dev,
                                .inode = about.st_ino,
                                .path = "/opt/program"});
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
  image_release(image);
  processes_done(&table);
}

SUITE(WITH_FIXTURE(only_code_and_debug_files_are_handed_over));
