// SPDX-License-Identifier: MIT
/*
 * Writes a week of history for a target that keeps one CPU busy, on a simulated
 * clock. It prints the size in bytes, and the end in seconds since 1970.
 *
 * The samples are those of a real profile, dealt out in random order. None is
 * dealt twice before all others, so a profile with more samples than the
 * longest window gives every window the variety of real stacks.
 */
#include "history/archive.h"
#include "profile/load.h"
#include "profile/merge.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define FREQUENCY 19

static struct error error;
static struct profile *pool;
static ARRAY(uint32_t) deck; /* each of the pool's stacks, once per sample */

static void must(int status) {
  if (status < 0)
    errx(1, "%s", error.text);
}

static const struct profile_sample *deal(void) {
  static size_t left;

  left = (left ? left : deck.count) - 1;

  size_t chosen = (size_t)random() % (left + 1);
  uint32_t sample = deck.items[chosen];
  deck.items[chosen] = deck.items[left];
  deck.items[left] = sample;
  return &pool->samples.items[sample];
}

static void add_window(struct archive *archive, const char *target,
                       struct span span) {
  struct profile *window = profile_new();
  struct merger merger;

  must(profile_add_type(window, "samples", "count"));
  must(profile_add_type(window, "cpu", "nanoseconds"));
  must(merger_init(&merger, window, pool));
  for (int64_t i = span_length(span) / SECOND_MS * FREQUENCY; i > 0; i--) {
    struct profile_sample sample = *deal();

    sample.values = (int64_t[]){1, 1000000000 / FREQUENCY};
    must(merger_add_sample(&merger, &sample));
  }
  must(archive_add(archive, target, span, window, &error));
  must(archive_mark_recorded(archive, span, &error));
  merger_done(&merger);
  profile_free(window);
}

int main(int argc, char **argv) {
  int64_t end = time(NULL) * SECOND_MS / HOUR_MS * HOUR_MS;
  struct archive *archive;

  if (argc != 4)
    errx(2, "usage: week PROFILE DIRECTORY TARGET");
  must(profile_load(argv[1], &pool, &error));
  for (uint32_t i = 0; i < pool->samples.count; i++)
    for (int64_t n = pool->samples.items[i].values[0]; n > 0; n--)
      must(array_push(&deck, i));
  if (deck.count == 0)
    errx(1, "%s has no samples", argv[1]);

  must(archive_open(argv[2], UINT64_MAX, &archive, &error));
  for (struct span span = {.until = end - 7 * DAY_MS}; span.until < end;) {
    /* To save time, old windows start as long as they would have become. */
    int64_t length =
        span.until < end - 2 * HOUR_MS ? 10 * MINUTE_MS : HISTORY_WINDOW_MS;
    int status;

    span = (struct span){span.until, span.until + length};
    add_window(archive, argv[3], span);
    while ((status = archive_tidy(archive, span.until, &error)) != 0)
      must(status);
  }
  printf("%" PRIu64 " %" PRId64 "\n", archive_bytes(archive), end / SECOND_MS);
  archive_close(archive);
  return 0;
}
