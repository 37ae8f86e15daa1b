// SPDX-License-Identifier: MIT
#include "report/comparison.h"

#include "base/text.h"
#include "unit.h"

#define DEPTH 2000
#define STACKS 4400 /* over half of PROFILE_MAX_BYTES */

/* All its stacks end in "leaf", and none is in a digest with another root. */
static struct digest *digest_with_root(const char *root) {
  struct digest *digest = calloc(1, sizeof(*digest));
  struct track *track = &digest->tracks[0][KIND_CPU];
  struct profile *summary = track->summary = summary_new("nanoseconds", 0);
  uint32_t stack[DEPTH];

  digest->run.nr_sources = 1;
  text_format(track->unit, sizeof(track->unit), "nanoseconds");
  assert_int_equal(array_push(&track->windows, (struct stored_window){0}), 0);
  for (size_t i = 0; i < DEPTH; i++)
    stack[i] = profile_add_frame(summary, 0, i ? root : "leaf");
  for (size_t i = 0; i < STACKS; i++) {
    char name[16];

    text_format(name, sizeof(name), "caller%zu", i);
    stack[1] = profile_add_frame(summary, 0, name);
    profile_add_sample(
        summary,
        &(struct profile_sample){.stack = stack,
                                 .depth = DEPTH,
                                 .values = (int64_t[NR_SIDES]){[AFTER] = 1}});
  }
  assert_false(summary->full);
  return digest;
}

TEST(two_large_runs_both_count_in_full) {
  struct digest *before = digest_with_root("a"), *after = digest_with_root("b");
  const struct side_runs sides[] = {
      [BEFORE] = {.count = 1, .digests = {before}},
      [AFTER] = {.count = 1, .digests = {after}}};
  struct comparison comparison;
  struct error error;

  assert_int_equal(
      comparison_init(&comparison, sides, (struct criteria){0}, &error), 0);
  const struct change *change = &(*comparison.sources.items)->changes[KIND_CPU];
  assert_true(profile_total(change->summary, BEFORE) == STACKS);
  assert_true(profile_total(change->summary, AFTER) == STACKS);
  ARRAY_FOREACH (function, &change->ranked)
    assert_true(growth((*function)->flat.values) == 0);
  comparison_done(&comparison);
  digest_free(before);
  digest_free(after);
}

SUITE(PLAIN(two_large_runs_both_count_in_full));
