// SPDX-License-Identifier: MIT
#include "metrics/catalog.h"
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
    status = catalog_add_json(&catalog, file, &error);
    yajl_tree_free(file);
  }
  return status;
}

static double value_of(const char *name, const char *label,
                       const double *counts) {
  const struct group *group = catalog_find(&catalog, name, &error);
  double values[GROUP_MAX_SERIES];

  group_evaluate(group, counts, 2, values);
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
  assert_near(value_of("core", "core-cpi", (double[]){200, 100}), 2);
  assert_near(value_of("core", "core-cycles", (double[]){200, 100}), 100);
  assert_near(value_of("os", "os-cpus", (double[]){3e9, 0, 0, 0}), 1.5);
  assert_near(value_of("cache", "cache-mpki", (double[]){2000, 40, 10}), 5);
  assert_near(value_of("cache", "cache-instructions", (double[]){1, 1, 1}), -1);
  assert_true(isnan(value_of("core", "core-cpi", (double[]){0, 0})));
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
  assert_near(value_of("core", "core-g", (double[]){8, 4}), 2);
  assert_near(value_of("core", "core-p", (double[]){8, 4}), 2);
  assert_near(value_of("core", "core-cpi", (double[]){8, 4}), -1);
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
}

SUITE(PLAIN(built_in_groups_compute_their_values), PLAIN(reads_version_1),
      PLAIN(names_the_mistake_in_a_file));
