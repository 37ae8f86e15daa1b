// SPDX-License-Identifier: MIT
#include "counters/event_table.h"
#include "counters/set.h"
#include "unit.h"

#define DEVICES "sys/bus/event_source/devices/"

static struct cpus cpus;
static struct error error;

/* A hybrid CPU whose large cores have slots, and a memory controller. */
static void make_host(void) {
  fixture_file("sys/devices/system/cpu/online", "0-1\n");
  fixture_file(DEVICES "cpu_atom/type", "10\n");
  fixture_file(DEVICES "cpu_atom/cpus", "1\n");
  fixture_file(DEVICES "cpu_atom/format/event", "config:0-7\n");
  fixture_file(DEVICES "cpu_atom/events/topdown-retiring", "event=0xc2\n");
  fixture_file(DEVICES "cpu_core/type", "4\n");
  fixture_file(DEVICES "cpu_core/cpus", "0\n");
  fixture_file(DEVICES "cpu_core/format/event", "config:0-7,32-35\n");
  fixture_file(DEVICES "cpu_core/format/umask", "config:8-15\n");
  fixture_file(DEVICES "cpu_core/format/edge", "config:18\n");
  fixture_file(DEVICES "cpu_core/format/cmask", "config:24-31\n");
  fixture_file(DEVICES "cpu_core/format/ldlat", "config1:0-15\n");
  fixture_file(DEVICES "cpu_core/events/mem-loads", "event=0xcd,ldlat=3\n");
  fixture_file(DEVICES "cpu_core/events/slots", "event=0,umask=0x4\n");
  fixture_file(DEVICES "cpu_core/events/topdown-retiring", "umask=0x80\n");
  fixture_file(DEVICES "uncore_imc_0/type", "11\n");
  fixture_file(DEVICES "uncore_imc_0/cpumask", "0\n");
  fixture_file(DEVICES "uncore_imc_0/format/event", "config:0-7\n");
  fixture_file(DEVICES "uncore_imc_0/events/reads", "event=4\n");
  fixture_file(DEVICES "uncore_imc_0/events/reads.scale", "6.103515625e-5\n");
  fixture_file(DEVICES "uncore_imc_0/events/reads.unit", "MiB\n");
  fixture_file("sys/kernel/tracing/events/sched/sched_switch/id", "321\n");
  assert_int_equal(cpus_init(&cpus, &fixture, NULL, &(struct error){0}), 0);
}

enum { ATOM, CORE };

static struct event resolved(const char *name) {
  struct event event = {0};

  if (event_resolve(&cpus, name, &event, &error) < 0)
    assert_string_equal(error.text, name);
  return event;
}

static struct perf_event_attr on_core(const char *name) {
  return resolved(name).attrs[CORE];
}

TEST(takes_generic_names_and_raw_codes) {
  make_host();
  assert_int_equal(on_core("branch-misses").config,
                   PERF_COUNT_HW_BRANCH_MISSES);
  assert_int_equal(resolved("faults").kind, PMU_KERNEL);
  assert_int_equal(on_core("LLC-store-misses").type, PERF_TYPE_HW_CACHE);
  assert_int_equal(on_core("LLC-store-misses").config, 0x10102);
  assert_int_equal(on_core("node-prefetches").config, 0x206);
  assert_int_equal(on_core("r01c2").config, 0x1c2);
  assert_int_equal(resolved("r01c2").attrs[ATOM].type, 10);
  assert_true(on_core("cycles:upp").exclude_kernel);
  assert_false(on_core("cycles:u").exclude_user);
  assert_true(on_core("r3c:H").exclude_guest);
  assert_int_equal(on_core("sched:sched_switch:k").type, PERF_TYPE_TRACEPOINT);
  assert_int_equal(on_core("sched:sched_switch").config, 321);
  cpus_done(&cpus);
}

TEST(takes_terms_and_aliases_from_sysfs) {
  make_host();
  assert_int_equal(
      on_core("cpu_core/event=0x1a0,umask=30,cmask=1,edge/").config,
      0x101041ea0);
  assert_true(on_core("cpu/event=0x3c,period=2000003,name=x/u").exclude_kernel);
  assert_int_equal(resolved("cpu/event=0x3c/").pmus, 3);
  assert_int_equal(resolved("cpu_core/cycles/").pmus, 1 << CORE);
  assert_int_equal(on_core("cpu_core/cmask=1,r1a8/").config, 0x10001a8);
  assert_int_equal(on_core("cpu_core/mem-loads/").config1, 3);
  assert_int_equal(on_core("cpu_core/mem-loads,ldlat=30/P").config1, 30);
  assert_int_equal(resolved("topdown-retiring").attrs[ATOM].config, 0xc2);
  assert_int_equal(on_core("4/config=0x5300c0,config2=1/").config2, 1);

  static const char *const spellings[] = {"reads", "imc/reads/",
                                          "uncore_imc/reads/",
                                          "uncore_imc_0/reads/", "11/reads/"};
  for (size_t i = 0; i < COUNT_OF(spellings); i++) {
    struct event event = resolved(spellings[i]);

    assert_int_equal(event.kind, PMU_UNCORE);
    assert_near(event.scale, 64.0 / (1 << 20));
    assert_string_equal(event.unit, "MiB");
  }
  cpus_done(&cpus);
}

TEST(counts_time_in_guests_unless_told_otherwise) {
  make_host();
  assert_false(on_core("cycles").exclude_guest);
  assert_false(on_core("PERF_COUNT_HW_CPU_CYCLES").exclude_guest);
  assert_false(on_core("PERF_COUNT_HW_CPU_CYCLES").exclude_host);
  assert_false(on_core("PERF_COUNT_HW_CPU_CYCLES").exclude_kernel);
  assert_true(on_core("PERF_COUNT_HW_CPU_CYCLES:u").exclude_kernel);
  assert_true(on_core("PERF_COUNT_HW_CPU_CYCLES:uH").exclude_guest);
  assert_true(on_core("PERF_COUNT_HW_CPU_CYCLES:mg=1").exclude_host);
  cpus_done(&cpus);
}

TEST(says_what_is_wrong) {
  static const char *const cases[][2] = {
      {"nonsense", "has no event \"nonsense\""},
      {"r12345678901234567", "has no event"},
      {"cycles,instructions", "not the name of one event"},
      {"cycles:x", "has no event"},
      {"cycles:D", "from other tools"},
      {"cpu/event=0x3c", "not of the form"},
      {"cpu//", "not of the form"},
      {"cpu/event=0x3c/x", "the modifiers may be"},
      {"cpu/event=3x/", "event is not a number"},
      {"cpu/event=three/", "has no event or field \"three\""},
      {"cpu/event=0x100/", "event is too large"},
      {"cpu/umask=1/", "cpu_atom has no event or field \"umask\""},
      {"slots", "write cpu_core/slots/"},
      {"cpu_core/cycles,cmask=1/", "no event or field \"cycles\""},
      {"amd_l3/event=4/", "has no PMU \"amd_l3\""},
      {"cycles/cmask=1/", "needs the form PMU/TERMS/"},
      {"LLC-misses-", "has no event"},
      {"sched:*", "is a pattern"},
      {"imc/../type/", "has no event or field"},
  };
  struct event event;

  make_host();
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    assert_true(event_resolve(&cpus, cases[i][0], &event, &error) < 0);
    assert_contains(error.text, cases[i][1]);
  }
  cpus_done(&cpus);
}

TEST(slots_leads_the_shares_whether_it_is_listed_or_not) {
  struct event_set set;

  make_host();
  const struct event events[] = {
      resolved("cycles"), resolved("topdown-retiring:u"), resolved("r400")};
  assert_int_equal(set_init(&set, &cpus, events, 7, 3), 0);
  assert_memory_equal(set.events, ((int[]){2, 0, 1}), 3 * sizeof(int));

  assert_int_equal(set_init(&set, &cpus, events, 3, 3), 0);
  assert_memory_equal(set.events, ((int[]){SET_LEADER_ONLY, 0, 1}),
                      3 * sizeof(int));
  assert_int_equal(set.attrs[CORE][0].config, 0x400);
  assert_true(set.attrs[CORE][0].exclude_kernel);
  assert_int_equal(set.attrs[ATOM][0].type, PERF_TYPE_SOFTWARE);
  cpus_done(&cpus);
}

TEST(takes_cache_events_as_perf_abbreviates_them) {
  static const struct {
    const char *name;
    uint64_t config;
  } cases[] = {{"L1-icache-misses", 0x10001},
               {"iTLB-misses", 0x10004},
               {"LLC", 0x2},
               {"l1d-miss-write", 0x10100},
               {"L1-data-speculative-read", 0x200},
               {"Data-TLB-loads-misses", 0x10003},
               {"branch-loads", 0x5},
               {"node-refs:u", 0x6}};

  make_host();
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    assert_int_equal(on_core(cases[i].name).type, PERF_TYPE_HW_CACHE);
    assert_int_equal(on_core(cases[i].name).config, cases[i].config);
  }
  assert_int_equal(on_core("branch-misses").type, PERF_TYPE_HARDWARE);
  cpus_done(&cpus);
}

TEST(takes_terms_after_an_events_name) {
  make_host();
  assert_int_equal(on_core("cycles/name=c/").type, PERF_TYPE_HARDWARE);
  assert_true(on_core("instructions/period=1000,name='a,b'/u").exclude_kernel);
  assert_true(on_core("cycles//k").exclude_user);
  assert_int_equal(on_core("cpu/instructions,name=i/").config,
                   PERF_COUNT_HW_INSTRUCTIONS);
  assert_int_equal(on_core("sched:sched_switch/name=s/").config, 321);
  assert_int_equal(on_core(" cpu_core/ event = 0x3c , cmask=1 / ").config,
                   0x100003c);
  assert_int_equal(resolved("uncore_imc_*/reads/").kind, PMU_UNCORE);
  assert_int_equal(resolved("uncore_imc/event=READS/").attrs->config,
                   resolved("uncore_imc/reads/").attrs->config);
  assert_int_equal(on_core("cpu_core/event=010,percore=1/").config, 10);
  cpus_done(&cpus);
}

TEST(takes_the_names_of_an_event_table) {
  static const char perfs[] =
      "[{\"EventName\": \"A.B\", \"EventCode\": \"0x1\", \"Unit\": "
      "\"cpu_atom\"},"
      "{\"EventName\": \"A.B\", \"EventCode\": \"0x2,0x3\", \"UMask\": \"0x4\","
      " \"MSRIndex\": \"0x1a6\", \"MSRValue\": \"0x10001\", \"Unit\": "
      "\"cpu_core\"},"
      "{\"MetricName\": \"m\"}, {\"EventName\": \"L3\", \"EventCode\": \"4\","
      " \"Unit\": \"L3PMC\"}, {\"EventName\": \"CAS\", \"EventCode\": \"5\","
      " \"Unit\": \"iMC\", \"ScaleUnit\": \"64Bytes\"}]";
  struct event_table table = {0};
  struct event event;

  make_host();
  cpus.event_table = &table;
  fixture_file("a.json", "%s", perfs);
  fixture_file(
      "b.json",
      "{\"Events\": [{\"EventName\": \"CPU_CLK_UNHALTED.X\", \"EventCode\": "
      "\"0x00\", \"UMask\": \"0x02\", \"Invert\": \"0\"}]}");
  assert_int_equal(
      event_table_load(&table, fixture.prefix, &cpus.model, &error), 0);

  assert_int_equal(resolved("a.b:u").attrs[ATOM].config, 0x1);
  assert_int_equal(on_core("a.b").config, 0x402);
  assert_int_equal(on_core("cpu_core/A.B,cmask=1/").config1, 0x10001);
  assert_int_equal(on_core("cpu_clk_unhalted.x/event=0x3d/").config, 0x3d);
  assert_int_equal(on_core("cpu_clk_unhalted.x").config, 0x3c);
  assert_near(resolved("cas").scale, 64);
  assert_int_equal(event_resolve(&cpus, "l3", &event, &error), -ENOENT);
  assert_contains(error.text, "modprobe amd-uncore");
  event_table_done(&table);
  cpus_done(&cpus);
}

SUITE(WITH_FIXTURE(takes_generic_names_and_raw_codes),
      WITH_FIXTURE(takes_terms_and_aliases_from_sysfs),
      WITH_FIXTURE(counts_time_in_guests_unless_told_otherwise),
      WITH_FIXTURE(says_what_is_wrong),
      WITH_FIXTURE(slots_leads_the_shares_whether_it_is_listed_or_not),
      WITH_FIXTURE(takes_cache_events_as_perf_abbreviates_them),
      WITH_FIXTURE(takes_terms_after_an_events_name),
      WITH_FIXTURE(takes_the_names_of_an_event_table));
