// SPDX-License-Identifier: MIT
#include "cli/table.h"

#include "base/text.h"
#include "cli/session.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define CELL_WIDTH 10
#define MIN_NAME_WIDTH 20

static const struct column {
  const char *title, *group, *label;
  int base; /* of the prefixes; 0 for a plain number */
} columns[] = {
    {"CPUS", "os", "os-cpus", 0},
    {"CPI", "core", "core-cpi", 0},
    {"MPKI", "cache", "cache-mpki", 0},
    {"MISS%", "cache", "cache-miss", 0},
    {"RETIRE%", "topdown", "topdown-retiring", 1000},
    {"BADSPEC%", "topdown", "topdown-bad_speculation", 1000},
    {"FRONT%", "topdown", "topdown-frontend_bound", 1000},
    {"BACK%", "topdown", "topdown-backend_bound", 1000},
    {"BRMISS%", "branch", "branch-miss", 0},
    {"STALL%", "stalls", "stalls-memory", 1000},
    {"TLBMPKI", "tlb", "tlb-data_mpki", 0},
    {"REMOTE%", "numa", "numa-remote_share", 1000},
    {"REFCPI", "ref", "ref-cpi", 0},
    {"CPUWAIT%", "pressure", "pressure-cpu_some", 1000},
    {"LLC", "rdt", "rdt-llc_occupancy", 1024},
    {"MEM/S", "rdt", "rdt-bandwidth", 1024},
    {"COVERED%", "rdt", "rdt-coverage", 1000},
    {"DRAM/S", "dram", "dram-bandwidth", 1024},
    {"MEMORY", "memory", "memory-working_set", 1024},
    {"THROTTL%", "pressure", "pressure-throttled", 1000},
    {"SWITCH/S", "os", "os-context_switches", 1000},
    {"FAULT/S", "os", "os-page_faults", 1000},
    {"MEMWAIT%", "pressure", "pressure-memory_some", 1000},
    {"IOWAIT%", "pressure", "pressure-io_some", 1000},
};

#define NR_COLUMNS ((int)COUNT_OF(columns))
_Static_assert(NR_COLUMNS <= TABLE_MAX_COLUMNS, "a row must hold them");

int table_sort_by(struct table *table, const char *title, struct error *error) {
  struct guess guess = {.word = title};
  char known[256] = "";

  for (int c = -1; c < NR_COLUMNS; c++) {
    const char *candidate = c < 0 ? "TARGET" : columns[c].title;

    if (strcasecmp(title, candidate) == 0) {
      table->sort = c;
      return 0;
    }
    guess_consider(&guess, candidate);
    text_list(known, sizeof(known), candidate);
  }
  return fail(error, EINVAL, "unknown column \"%s\"%s; allowed: %s", title,
              guess_hint(&guess), known);
}

void table_step_sort(struct table *table, int step) {
  for (int c = table->sort + step; c >= -1 && c < NR_COLUMNS; c += step) {
    if (c < 0 || table->shown[c]) {
      table->sort = c;
      return;
    }
  }
}

static int add_value(struct table *table, const char *name,
                     const struct value *value) {
  if (!table->rows.count ||
      strcmp(table->rows.items[table->rows.count - 1].name, name) != 0) {
    struct row row;

    text_format(row.name, sizeof(row.name), "%s", name);
    for (int c = 0; c < NR_COLUMNS; c++)
      row.cells[c] = NAN;
    if (array_push(&table->rows, row) < 0)
      return -ENOMEM;
    table->longest_name = MAX(table->longest_name, (int)strlen(name));
  }
  for (int c = 0; c < NR_COLUMNS; c++)
    if (strcmp(value->series->label, columns[c].label) == 0)
      table->rows.items[table->rows.count - 1].cells[c] = value->number;
  return 0;
}

int table_fill(struct table *table, const struct snapshot *snapshot) {
  int shown = 0;

  table->rows.count = 0;
  table->longest_name = MIN_NAME_WIDTH;
  ARRAY_FOREACH (value, &snapshot->values) {
    const char *name = value_target(snapshot, value);

    if (strcmp(name, NAME_SELF) != 0 && value->domain == NO_DOMAIN &&
        add_value(table, name, value) < 0)
      return -ENOMEM;
  }
  for (int c = 0; c < NR_COLUMNS; c++) {
    char label[VALUE_LABEL_SIZE];

    text_format(label, sizeof(label), "%s-available", columns[c].group);
    table->shown[c] = snapshot_value(snapshot, NAME_SELF, label) > 0;
    shown += table->shown[c];
  }
  table_sort(table);
  return shown;
}

static int compare_rows(const void *a, const void *b, void *data) {
  const struct row *x = a, *y = b;
  const struct table *table = data;
  int order = 0;

  if (table->sort >= 0) {
    double p = x->cells[table->sort], q = y->cells[table->sort];
    if (isnan(p) != isnan(q))
      return isnan(p) ? 1 : -1;
    order = ORDER(q, p);
  }
  if (order == 0)
    order = strcmp(x->name, y->name);
  return table->reversed ? -order : order;
}

void table_sort(struct table *table) {
  if (table->rows.count > 1)
    qsort_r(table->rows.items, table->rows.count, sizeof(struct row),
            compare_rows, table);
}

static void format_cell(double number, int base, char *cell, size_t size) {
  const char *prefix = " kMGTP";

  for (; base && number >= 1000 && prefix[1]; prefix++)
    number /= base;
  if (isnan(number))
    text_format(cell, size, "-");
  else if (*prefix == ' ')
    text_format(cell, size, "%.*f", base ? 0 : 2, number);
  else
    text_format(cell, size, "%.1f%c%s", number,
                base == 1024 && *prefix == 'k' ? 'K' : *prefix,
                base == 1024 ? "iB" : "");
}

void table_line(const struct table *table, const struct row *row, int width,
                char ret[TABLE_LINE_SIZE]) {
  const char *mark = table->reversed == (table->sort < 0) ? "v" : "^";
  int name_width = table->longest_name, cells = 0;
  char cell[32];

  for (int c = 0; c < NR_COLUMNS; c++)
    cells += table->shown[c];
  if (width)
    name_width =
        MAX(MIN(name_width, width - cells * CELL_WIDTH), MIN_NAME_WIDTH);

  text_format(cell, sizeof(cell), "TARGET%s",
              width && table->sort < 0 ? mark : "");
  text_format(ret, TABLE_LINE_SIZE, "%-*.*s", name_width, name_width,
              row ? row->name : cell);
  if (row && (int)strlen(row->name) > name_width)
    ret[name_width - 1] = '+';

  for (int c = 0; c < NR_COLUMNS; c++) {
    if (!table->shown[c] || (width && (int)strlen(ret) + CELL_WIDTH > width))
      continue;
    if (row)
      format_cell(row->cells[c], columns[c].base, cell, sizeof(cell));
    else
      text_format(cell, sizeof(cell), "%s%s",
                  width && table->sort == c ? mark : "", columns[c].title);
    text_append(ret, TABLE_LINE_SIZE, " %*s", CELL_WIDTH - 1, cell);
  }
}
