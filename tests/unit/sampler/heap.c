// SPDX-License-Identifier: MIT
#include "sampler/heap.h"
#include "base/text.h"
#include "profile/profile.h"
#include "unit.h"

#include <unistd.h>

TEST(private_huge_pages_count_beside_pss) {
  struct profile *profile = NULL;
  struct error error;
  char self[16];

  fixture_file(
      "proc/7/task/7/stat",
      "7 (db) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 77 0 0 0 0 0 0\n");
  fixture_file("proc/7/status", "Tgid:\t7\n");
  fixture_file(
      "proc/7/smaps",
      "200000-400000 rw-p 00000000 00:10 5 /anon_hugepage (deleted)\n"
      "Pss:  0 kB\nShared_Hugetlb:  0 kB\nPrivate_Hugetlb:  2048 kB\n");
  text_format(self, sizeof(self), "%d", getpid());
  assert_int_equal(symlinkat(self, fixture.root, "proc/self"), 0);
  assert_int_equal(
      heap_snapshot(&fixture, &(struct scope){.pid = 7}, &profile, &error), 0);
  assert_int_equal(profile_total(profile, 0), 2 << 20);
  profile_free(profile);
}

SUITE(WITH_FIXTURE(private_huge_pages_count_beside_pss));
