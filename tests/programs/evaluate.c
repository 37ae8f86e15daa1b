// SPDX-License-Identifier: MIT
/*
 * Usage: evaluate GROUP VARIANT
 *
 * Computes a built-in group's values with its variant of that number, from 0.
 * Each line of input has the counts of one second, and gets a line of
 * NAME=VALUE words.
 */
#include "metrics/catalog.h"
#include "metrics/variant.h"

#include <stdio.h>

static void evaluate(const struct group *group, const struct variant *variant,
                     char *line) {
  struct counts counts = {.seconds = 1, .units = 1};
  double values[GROUP_MAX_SERIES];

  for (size_t e = 0; e < variant->nr_events; e++)
    counts.of[e] = counts.aligned[e] = strtod(line, &line);
  variant_evaluate(variant, &counts, values);
  for (size_t i = 0; i < group->nr_series; i++)
    printf("%s=%.17g ", group->series[i].name, values[i]);
  putchar('\n');
}

int main(int argc, char **argv) {
  struct error error = {"usage: evaluate GROUP VARIANT"};
  struct catalog catalog = {0};
  const struct group *group = NULL;
  char line[1024];

  if (argc == 3 && catalog_init(&catalog, &error) == 0)
    group = catalog_find(&catalog, argv[1], &error);

  size_t index = group ? strtoul(argv[2], NULL, 10) : 0;
  bool found = group && index < group->variants.count;
  while (found && fgets(line, sizeof(line), stdin))
    evaluate(group, group->variants.items[index], line);
  if (!found)
    fprintf(stderr, "%s\n", error.text);
  catalog_done(&catalog);
  return !found;
}
