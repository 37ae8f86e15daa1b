// SPDX-License-Identifier: MIT
#include "metrics/group_file.h"
#include "metrics/variant.h"
#include "unit.h"

#include <math.h>

static struct catalog catalog;
static struct error error;

static int load(const char *text) {
  yajl_val file;

  catalog_done(&catalog);
  assert_int_equal(catalog_init(&catalog, &error), 0);
  int status = json_parse(text, &file, &error);
  if (status == 0) {
    status = group_file_read(&catalog, file, &error);
    yajl_tree_free(file);
  }
  return status;
}

#define COUNTS(...)                                                            \
  (struct counts) {                                                            \
    2, 1, {__VA_ARGS__}, {                                                     \
      __VA_ARGS__                                                              \
    }                                                                          \
  }

/* By the first variant; -1 if the group has no such value. */
static double value_of(const char *name, const char *label,
                       struct counts counts) {
  const struct group *group = catalog_find(&catalog, name, &error);
  double values[GROUP_MAX_SERIES];

  variant_evaluate(group->variants.items[0], &counts, values);
  for (size_t i = 0; i < group->nr_series; i++)
    if (strcmp(group->series[i].label, label) == 0)
      return values[i];
  return -1;
}

static void refused(const char *text, const char *message) {
  assert_int_equal(load(text), -EINVAL);
  assert_contains(error.text, message);
}

TEST(built_in_groups_compute_their_values) {
  assert_int_equal(load("{\"groups\": []}"), 0);
  assert_near(value_of("core", "core-cpi", COUNTS(200, 100)), 2);
  assert_near(value_of("core", "core-cycles", COUNTS(200, 100)), 100);
  assert_near(value_of("os", "os-cpus", COUNTS(3e9, 0, 0, 0)), 1.5);
  assert_near(value_of("cache", "cache-mpki", COUNTS(10, 2000, 40)), 5);
  assert_near(value_of("cache", "cache-instructions", COUNTS(1, 1, 1)), -1);
  assert_true(isnan(value_of("core", "core-cpi", COUNTS(0, 0))));
}

/* Files of this form exist on users' disks: it must load for ever. */
TEST(reads_version_1) {
  assert_int_equal(
      load("\xef\xbb\xbf{\"version\": 1, \"groups\": [{\"name\": \"core\",\r\n"
           "\"description\": \"d\", \"events\": [\"UOPS_ISSUED:ANY\", "
           "{\"event\": \"r3c\", \"name\": \"c\", \"send\": false}], "
           "\"gauges\": {\"g\": \"uops_issued_any / c\"}, "
           "\"percents\": {\"p\": \"c / seconds\"}}]}"),
      0);
  assert_near(value_of("core", "core-g", COUNTS(8, 4)), 2);
  assert_near(value_of("core", "core-p", COUNTS(8, 4)), 2);
  assert_near(value_of("core", "core-cpi", COUNTS(8, 4)), -1);
}

TEST(a_file_can_add_a_variant_before_the_built_in_ones) {
  assert_int_equal(
      load("{\"groups\": [{\"name\": \"stalls\", \"extend\": true, "
           "\"variants\": "
           "[{\"cpu\": \"Acme-1-(2|3)\", \"smt\": true, \"events\": "
           "[\"cycles\", \"r1\"], "
           "\"terms\": {\"twice\": \"2 * r1\"}}], "
           "\"percents\": {\"memory\": \"100 * twice / cycles\"}}]}"),
      0);
  assert_near(value_of("stalls", "stalls-memory", COUNTS(8, 1)), 25);
  assert_near(value_of("stalls", "stalls-twice", COUNTS(8, 1)), -1);

  const struct group *group = catalog_find(&catalog, "stalls", &error);
  const struct variant *ours = group->variants.items[0];
  assert_true(variant_suits(ours, "Acme-1-3-7", true));
  assert_false(variant_suits(ours, "Acme-1-3-7", false));
  assert_false(variant_suits(ours, "Acme-1-3F-7", true));
  assert_true(
      variant_suits(group->variants.items[1], "GenuineIntel-6-4F-1", true));
}

TEST(names_the_mistake_in_a_file) {
  refused("", "line 1");
  refused("{\n\"groups\": [\n}", "line 3");
  refused("[]", "expected an object with the keys version, groups");
  refused("{\"version\": 2, \"more\": 1}", "reads only \"version\": 1");
  refused("{\"groups\": [], \"groups\": []}", "given twice");
  refused("{\"groups\": [{\"events\": []}]}",
          "group 1: \"name\" must be given");
  refused("{\"groups\": [{\"name\": \"g\", \"event\": []}]}",
          "group \"g\": unknown key \"event\"");
  refused("{\"groups\": [{\"name\": \"g\", \"events\": [\"4k\"]}]}",
          "give the event a name of its own");
  refused("{\"groups\": [{\"name\": \"g\", \"events\": [\"a\"], "
          "\"gauges\": {\"a\": \"1\"}}]}",
          "gauges \"a\": the name \"a\" is used twice");
  refused("{\"groups\": [{\"name\": \"g\", \"variants\": [{\"cpu\": \"(\"}]}]}",
          "variant 1: cpu \"(\": not a regular expression");
  refused("{\"groups\": [{\"name\": \"g\", \"cpu\": \"a+++++++++\"}]}",
          "may have up to 256 letters");
  refused("{\"groups\": [{\"name\": \"g\", \"variants\": []}]}",
          "at least one event");
  refused("{\"groups\": [{\"name\": \"g\", \"events\": [\"a\"], "
          "\"checks\": [\"a < 1\"]}]}",
          "check 1: expected \"FORMULA = FORMULA\"");
  refused("{\"groups\": [{\"name\": \"g\", \"events\": [\"a\"], "
          "\"checks\": [\"a = b\"]}]}",
          "check 1: formula \" b\"");
  refused("{\"groups\": [{\"name\": \"rdt\", \"extend\": true}]}",
          "only a group of events");
  refused("{\"groups\": [{\"name\": \"core\", \"extend\": true, \"events\": "
          "[\"cpi\"]}]}",
          "\"cpi\" is a gauge in another variant");
}

SUITE(PLAIN(built_in_groups_compute_their_values), PLAIN(reads_version_1),
      PLAIN(a_file_can_add_a_variant_before_the_built_in_ones),
      PLAIN(names_the_mistake_in_a_file));
