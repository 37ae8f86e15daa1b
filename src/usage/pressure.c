// SPDX-License-Identifier: MIT
#include "usage/pressure.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "metrics/group.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

static void learn(struct pressure *pressure, int which, uint64_t total) {
  pressure->totals[which] = total;
  pressure->known |= 1U << which;
}

/* Lines such as "some avg10=0.00 avg60=0.00 avg300=0.00 total=1234". */
static int read_stalls(int dir, const char *file, int first,
                       struct pressure *pressure) {
  char text[512];

  int status = file_read_short(dir, file, text, sizeof(text));
  for (char *rest = text; status == 0 && rest;) {
    const char *line = strsep(&rest, "\n"), *total = strstr(line, " total=");
    bool full = text_after(line, "full ");
    uint64_t number;

    if (total && (full || text_after(line, "some ")) &&
        (status = text_to_u64(total + strlen(" total="), &number)) == 0)
      learn(pressure, first + full, number);
  }
  return usage_is_absent(status) ? 0 : status;
}

static int read_throttling(int dir, int version, struct pressure *pressure) {
  uint64_t periods, throttled, time;
  char text[1024];

  int status = file_read_short(dir, "cpu.stat", text, sizeof(text));
  if (status == 0 && text_keyed(text, "nr_periods", &periods) == 0 &&
      text_keyed(text, "nr_throttled", &throttled) == 0 &&
      text_keyed(text, version == 2 ? "throttled_usec" : "throttled_time",
                 &time) == 0) {
    learn(pressure, TOTAL_PERIODS, periods);
    learn(pressure, TOTAL_THROTTLED_PERIODS, throttled);
    learn(pressure, TOTAL_THROTTLED_US, version == 2 ? time : time / NS_PER_US);
  }
  return status;
}

static int read_all_stalls(int dir, unsigned wanted,
                           struct pressure *pressure) {
  static const char *const files[NR_STALLS / 2] = {
      "cpu.pressure", "memory.pressure", "io.pressure"};
  int status = 0;

  for (int i = 0; i < NR_STALLS / 2 && status == 0; i++)
    if (wanted >> 2 * i & 3)
      status = read_stalls(dir, files[i], 2 * i, pressure);
  return status;
}

int pressure_read(const struct hierarchies *hierarchies,
                  const struct cgroup *cgroup, unsigned wanted,
                  struct pressure *ret) {
  int dir = wanted & ((1U << NR_STALLS) - 1)
                ? hierarchies_open(hierarchies, FACET_PRESSURE, cgroup)
                : -ENOENT;

  *ret = (struct pressure){0};
  int status = dir < 0 ? dir : read_all_stalls(dir, wanted, ret);
  /* The kernel leaves this undefined for the whole host, and writes 0. */
  if (cgroup_is_root(cgroup))
    ret->known &= ~(1U << PRESSURE_CPU_FULL);

  if ((status == 0 || usage_is_absent(status)) && wanted >> NR_STALLS) {
    int version = hierarchies->of[FACET_CPU].version;

    /* On cgroup v2 it is the same folder. */
    if (dir < 0 || version != 2) {
      if (dir >= 0)
        close(dir);
      dir = hierarchies_open(hierarchies, FACET_CPU, cgroup);
    }
    status = dir < 0 ? dir : read_throttling(dir, version, ret);
  }
  if (dir >= 0)
    close(dir);
  return usage_is_absent(status) ? 0 : status;
}

/* cpu.max is "50000 100000", or "max 100000". On cgroup v1, none is -1. */
double pressure_read_limit(const struct hierarchies *hierarchies,
                           const struct cgroup *cgroup) {
  int dir = hierarchies_open(hierarchies, FACET_CPU, cgroup);
  uint64_t quota = 0, period = 0;
  char text[64], *rest = text;

  if (dir < 0)
    return NAN;
  if (hierarchies->of[FACET_CPU].version == 1) {
    file_read_u64(dir, "cpu.cfs_quota_us", &quota);
    file_read_u64(dir, "cpu.cfs_period_us", &period);
  } else if (file_read_short(dir, "cpu.max", text, sizeof(text)) == 0 &&
             text_to_u64(strsep(&rest, " "), &quota) == 0 && rest) {
    text_to_u64(rest, &period);
  }
  close(dir);
  return quota && period ? (double)quota / (double)period : NAN;
}
