// SPDX-License-Identifier: MIT
#include "run/readings.h"

#include "unit.h"

#include <math.h>

enum { CPUS, CPI = 3, INSTRUCTIONS, BANDWIDTH = 9 };

static void add(readings_t *readings, double seconds, double cpus, double cpi,
                double instructions) {
  struct readout reading = {.seconds = seconds};

  reading.values[CPUS] = cpus;
  reading.values[CPI] = cpi;
  reading.values[INSTRUCTIONS] = instructions;
  reading.values[BANDWIDTH] = NAN;
  assert_int_equal(readings_add(readings, &reading), 0);
}

TEST(a_long_run_keeps_its_means_in_bounded_room) {
  readings_t readings = {0};

  for (int i = 0; i < 1000; i++) {
    add(&readings, 10, 1, 1, 300);
    add(&readings, 30, 3, 5, 100);
  }
  assert_int_equal(readings.count, MAX_READINGS);
  assert_near(readings_mean(&readings, CPUS), 2.5);
  assert_near(readings_mean(&readings, CPI), 3); /* cycles / instructions */
  assert_true(isnan(readings_mean(&readings, BANDWIDTH)));
  free(readings.items);
}

TEST(a_very_short_reading_joins_the_one_before) {
  readings_t readings = {0};

  add(&readings, 9.99, 1, NAN, 0);
  add(&readings, 0.01, 2, NAN, 0);
  assert_int_equal(readings.count, 1);
  assert_near(readings.items->values[CPUS], 1.001);
  assert_true(isnan(readings.items->values[CPI]));
  free(readings.items);
}

SUITE(PLAIN(a_long_run_keeps_its_means_in_bounded_room),
      PLAIN(a_very_short_reading_joins_the_one_before));
