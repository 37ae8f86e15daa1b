// SPDX-License-Identifier: MIT
#include "base/map.h"
#include "unit.h"

TEST(agrees_with_an_array_under_random_changes) {
  enum { KEYS = 500 };
  static char values[KEYS];
  bool present[KEYS] = {false};
  struct map map = {0};
  unsigned seed = 1;

  for (int step = 0; step < 20000; step++) {
    size_t key = (size_t)rand_r(&seed) % KEYS, count = 0;

    present[key] = rand_r(&seed) % 2;
    if (present[key])
      assert_int_equal(map_put(&map, key << 20, &values[key]), 0);
    else
      map_remove(&map, key << 20);
    for (size_t k = 0; step % 50 == 0 && k < KEYS; k++) {
      assert_ptr_equal(map_get(&map, k << 20), present[k] ? &values[k] : NULL);
      count += present[k];
    }
    assert_true(step % 50 || count == map.count);
  }
  map_done(&map);
}

SUITE(PLAIN(agrees_with_an_array_under_random_changes));
