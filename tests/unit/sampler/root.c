// SPDX-License-Identifier: MIT
#include "sampler/root.h"

#include "base/fd.h"
#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

TEST(a_link_stays_inside_the_root) {
  fixture_file("file", "inside");
  assert_int_equal(symlinkat("/../../file", fixture.root, "link"), 0);

  int fd = open_inside(fixture.root, "/link");
  assert_int_equal(lseek(fd, 0, SEEK_END), 6);
  fd_drop(&fd);
}

TEST(the_kernels_own_files_are_not_opened) {
  int proc = open("/proc", O_PATH | O_CLOEXEC);

  assert_int_equal(open_inside(proc, "/self/stat"), -EINVAL);
  close(proc);
}

SUITE(WITH_FIXTURE(a_link_stays_inside_the_root),
      PLAIN(the_kernels_own_files_are_not_opened));
