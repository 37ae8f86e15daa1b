// SPDX-License-Identifier: MIT
/* What must hold for any counts and any names, on seeded random ones. */
#include "base/text.h"
#include "cgroup/name.h"
#include "counters/tally.h"
#include "unit.h"

#define CASES 2000
#define MAX_PARTS 8

static unsigned short seed[3] = {1, 2, 3};

static uint64_t below(uint64_t limit) {
  return (uint64_t)nrand48(seed) % limit;
}

/* Two events at steady rates per ns, multiplexed at random. */
static struct reading random_reading(const uint64_t rates[2]) {
  struct reading reading = {.enabled = 1 + below(1000000000)};

  reading.running = below(4) ? below(reading.enabled + 1) : 0;
  for (int e = 0; e < 2; e++)
    reading.counts[e] = rates[e] * reading.running;
  return reading;
}

TEST(scaling_gives_a_steady_rate_back_or_nothing) {
  size_t usable = 0;

  for (int c = 0; c < CASES; c++) {
    const uint64_t rates[2] = {1 + below(9), below(9)};
    struct tally tallies[2] = {0};
    struct estimate estimate;
    double enabled = 0;

    for (uint64_t parts = 1 + below(MAX_PARTS); parts > 0; parts--) {
      struct reading reading = random_reading(rates);

      tally_add(&tallies[below(2)], &reading, 2);
      enabled += (double)reading.enabled;
    }
    tally_estimate(tallies, 2, 2, &estimate);
    assert_true(estimate.running >= 0 && estimate.running <= 1);
    for (int e = 0; estimate.usable && e < 2; e++)
      assert_near(estimate.counts[e], (double)rates[e] * enabled);
    usable += estimate.usable;
  }
  assert_in_range(usable, CASES / 2, CASES - CASES / 20);
}

TEST(merging_does_not_depend_on_how_the_parts_are_grouped) {
  for (int c = 0; c < CASES; c++) {
    struct tally whole = {0}, merged = {0}, cgroups[3] = {0};

    for (uint64_t parts = 1 + below(MAX_PARTS); parts > 0; parts--) {
      struct reading reading = random_reading((uint64_t[]){below(9), below(9)});

      tally_add(&whole, &reading, 2);
      tally_add(&cgroups[below(3)], &reading, 2);
    }
    for (uint64_t i = 0, first = below(3); i < 3; i++)
      tally_merge(&merged, &cgroups[(first + i) % 3], 2);
    assert_memory_equal(&merged, &whole, offsetof(struct tally, counts));
    for (int e = 0; e < 2; e++)
      assert_near(merged.counts[e], whole.counts[e]);
  }
}

/* Few letters, and most of them cleaned alike, so that near misses abound. */
static void random_path(char *path, size_t prefix) {
  static const char letters[] = "a_-. /\xff";
  size_t length = 1 + prefix;

  memset(path, 'p', length);
  *path = '/';
  for (uint64_t more = 1 + below(4); more > 0; more--) {
    char letter = letters[below(sizeof(letters) - 1)];
    bool would_be_empty =
        letter == '/' && (more == 1 || path[length - 1] == '/');

    if (!would_be_empty)
      path[length++] = letter;
  }
  if (path[length - 1] == '/')
    path[length++] = 'a';
  path[length] = '\0';
}

TEST(different_paths_get_different_names_that_are_all_safe) {
  static char paths[CASES][2 * NAME_SIZE], names[CASES][NAME_SIZE];

  for (size_t i = 0; i < CASES; i++) {
    random_path(paths[i], i % 2 ? 0 : NAME_SIZE - 3);
    name_from_path(paths[i], names[i]);
    assert_true(text_is_made_of(names[i], NAME_CHARACTERS));
    for (size_t j = 0; j < i; j++)
      if ((strcmp(paths[i], paths[j]) == 0) !=
          (strcmp(names[i], names[j]) == 0))
        assert_string_equal(paths[i], paths[j]);
  }
}

SUITE(PLAIN(scaling_gives_a_steady_rate_back_or_nothing),
      PLAIN(merging_does_not_depend_on_how_the_parts_are_grouped),
      PLAIN(different_paths_get_different_names_that_are_all_safe));
