// SPDX-License-Identifier: MIT
#include "counters/cpus.h"
#include "unit.h"

#define DEVICES "sys/bus/event_source/devices/"

TEST(follows_the_online_cpus_and_their_pmus) {
  bool ignored[CPUS_MAX] = {0};
  struct cpus cpus;

  fixture_file("sys/devices/system/cpu/online", "0-1,4\n");
  fixture_file(DEVICES "cpu_core/type", "4\n");
  fixture_file(DEVICES "cpu_core/cpus", "0-1\n");
  fixture_file(DEVICES "cpu_atom/type", "10\n");
  fixture_file(DEVICES "cpu_atom/cpus", "4\n");
  fixture_file(DEVICES "uncore_imc/type", "11\n");
  fixture_file(DEVICES "uncore_imc/cpumask", "0\n");
  assert_int_equal(cpus_init(&cpus, &fixture, ignored, &(struct error){0}), 0);
  assert_int_equal(cpus.nr_pmus, 2);
  assert_int_equal(cpus.online.count, 3);
  assert_int_equal(cpus.pmus[cpus.online.items[1].pmu].type, 4);
  assert_int_equal(cpus.pmus[cpus.online.items[2].pmu].type, 10);

  assert_int_equal(cpus_refresh(&cpus), 0);
  fixture_folder("sys/devices/system/cpu/cpu4/topology");
  assert_int_equal(cpus_refresh(&cpus), 1);
  ignored[1] = true;
  assert_int_equal(cpus_refresh(&cpus), 1);
  assert_int_equal(cpus.online.items[1].id, 4);
  fixture_file("sys/devices/system/cpu/online", "0-99999\n");
  assert_int_equal(cpus_refresh(&cpus), -ERANGE);
  assert_int_equal(cpus.online.count, 2);
  cpus_done(&cpus);
}

SUITE(WITH_FIXTURE(follows_the_online_cpus_and_their_pmus));
