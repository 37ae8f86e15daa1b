// SPDX-License-Identifier: MIT
/*
 * Usage: windows CGROUP SAMPLERS WINDOWS
 * Records with one sampler after another, and some short windows with each.
 * After each it prints its samples, and our resident pages and descriptors.
 */
#include "base/clock.h"
#include "base/file.h"

#include "sampler/sampler.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define WINDOW (10 * NS_PER_MS)

static void report(const struct window *window) {
  DIR *descriptors = dir_open(AT_FDCWD, "/proc/self/fd");
  char statm[256];
  int count = 0;

  if (!descriptors ||
      file_read_short(AT_FDCWD, "/proc/self/statm", statm, sizeof(statm)) < 0)
    errx(1, "cannot read /proc/self");
  while (dir_next(descriptors))
    count++;
  closedir(descriptors);
  printf("%ld %ld %d\n", (long)window->samples,
         strtol(statm + strcspn(statm, " "), NULL, 10), count);
}

/* Slower, the whole host is sampled, and others' brief programs are opened. */
static const struct sampling own_cgroup_only = {.frequency = 1001,
                                                .stack_bytes = 8192};

int main(int argc, char **argv) {
  struct scope scope = {.cgroups = &(strings_t){.items = argv + 1, .count = 1}};
  struct error error;
  struct host host;

  sampler_become_helper(argv[0]);
  if (argc != 4)
    errx(2, "usage: windows CGROUP SAMPLERS WINDOWS");
  if (host_open(&host, "/", &error) < 0)
    errx(1, "%s", error.text);
  for (long i = strtol(argv[2], NULL, 10); i > 0; i--) {
    struct sampler *sampler;
    struct window *window;

    if (sampler_new(&host, &scope, &own_cgroup_only, &sampler, &error) < 0)
      errx(1, "%s", error.text);
    for (long j = strtol(argv[3], NULL, 10); j > 0; j--) {
      sampler_run(sampler, clock_now() + WINDOW, -1);
      if (sampler_take(sampler, &window, &error) < 0)
        errx(1, "%s", error.text);
      report(window);
      window_free(window);
    }
    sampler_free(sampler);
  }
  host_close(&host);
  return 0;
}
