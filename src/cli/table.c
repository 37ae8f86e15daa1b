// SPDX-License-Identifier: MIT
#include "cli/table.h"

#include "base/text.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define CELL_WIDTH 10
#define MIN_NAME_WIDTH 20
#define NEIGHBOUR_TITLE "NEIGHBOUR"

static const struct column {
  const char *title, *group, *label;
  int base; /* of the prefixes; 0 for a plain number */
} columns[] = {
    {"CPUS", "os", "os-cpus", 0},
    {"WAITING", "sched", "sched-waiting", 0},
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
    {"DELAYING", "sched", "sched-delaying", 0},
    {"LLC", "rdt", "rdt-llc_occupancy", 1024},
    {"MEM/S", "rdt", "rdt-bandwidth", 1024},
    {"COVERED%", "rdt", "rdt-coverage", 1000},
    {"DRAM/S", "dram", "dram-bandwidth", 1024},
    {"MEMORY", "memory", "memory-working_set", 1024},
    {"THROTTL%", "pressure", "pressure-throttled", 1000},
    {"READ/S", "io", "io-read_bytes", 1024},
    {"WRITE/S", "io", "io-write_bytes", 1024},
    {"SWITCH/S", "os", "os-context_switches", 1000},
    {"FAULT/S", "os", "os-page_faults", 1000},
    {"MEMWAIT%", "pressure", "pressure-memory_some", 1000},
    {"IOWAIT%", "pressure", "pressure-io_some", 1000},
    {"SWAP", "memory", "memory-swap", 1024},
};

#define NR_COLUMNS ((int)COUNT_OF(columns))
_Static_assert(NR_COLUMNS <= TABLE_MAX_COLUMNS, "a row must hold them");

int table_sort_by(struct table *table, const char *title, struct error *error) {
  struct guess guess = {.word = title};
  char known[320] = "";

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

static struct row empty_row(void) {
  struct row row = {0};

  for (int c = 0; c < NR_COLUMNS; c++)
    row.cells[c] = NAN;
  return row;
}

static void set_cell(struct row *row, const char *label, double number) {
  for (int c = 0; c < NR_COLUMNS; c++)
    if (strcmp(label, columns[c].label) == 0)
      row->cells[c] = number;
}

/* Of the values that the table shows, those of one target are adjacent. */
static struct row *row_for(struct table *table, const char *name) {
  size_t count = table->targets.count;

  if (count && strcmp(table->targets.items[count - 1].name, name) == 0)
    return &table->targets.items[count - 1];

  struct row row = empty_row();
  text_format(row.name, sizeof(row.name), "%s", name);
  return array_push(&table->targets, row) < 0 ? NULL
                                              : &table->targets.items[count];
}

/* The summaries are in the order of the rows. */
static void add_neighbours(struct table *table,
                           const struct snapshot *snapshot) {
  bool available = snapshot_value(snapshot, NAME_SELF, "sched-available") > 0;
  size_t next = 0;

  table->longest_neighbour = available ? (int)strlen(NEIGHBOUR_TITLE) : 0;
  ARRAY_FOREACH (row, &table->targets) {
    if (next == snapshot->waits.count)
      return;

    const struct wait_summary *waits = &snapshot->waits.items[next];
    if (strcmp(row->name, snapshot_name(snapshot, waits->target)) != 0)
      continue;
    next++;
    if (waits->nr_neighbours && is_worth_naming(waits, waits->neighbours))
      row->neighbour = describe_neighbour(snapshot, waits->neighbours);
    table->longest_neighbour =
        MAX(table->longest_neighbour, (int)strlen(row->neighbour.text));
  }
}

int table_fill(struct table *table, const struct snapshot *snapshot) {
  int shown = 0;

  table->targets.count = 0;
  table->host_cpus = snapshot_value(snapshot, NAME_HOST, "os-cpus");
  ARRAY_FOREACH (value, &snapshot->values) {
    const char *name = value_target(snapshot, value);

    if (strcmp(name, NAME_SELF) == 0 || value->domain != NO_DOMAIN ||
        text_after(value->series->label, "contention-") ||
        (strcmp(name, NAME_HOST) == 0 &&
         text_after(value->series->label, "os-")))
      continue;
    struct row *row = row_for(table, name);
    if (!row)
      return -ENOMEM;
    set_cell(row, value->series->label, value->number);
  }
  add_neighbours(table, snapshot);
  for (int c = 0; c < NR_COLUMNS; c++) {
    char label[VALUE_LABEL_SIZE];

    text_format(label, sizeof(label), "%s-available", columns[c].group);
    table->shown[c] = snapshot_value(snapshot, NAME_SELF, label) > 0;
    shown += table->shown[c];
  }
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

static void sort(struct table *table, struct row *rows, size_t count) {
  if (count > 1)
    qsort_r(rows, count, sizeof(*rows), compare_rows, table);
}

/* A process chooses its own name, so only plain ASCII of it is shown. */
static struct row row_of_process(const struct process_use *process) {
  struct row row = empty_row();

  row.pid = process->pid;
  text_format(row.name, sizeof(row.name), "  %d %s", process->pid,
              process->state.name);
  for (char *c = row.name; *c; c++)
    if (*c < ' ' || *c > '~')
      *c = '?';
  set_cell(&row, "os-cpus", process->cpus);
  set_cell(&row, "os-page_faults", process->faults);
  set_cell(&row, "memory-working_set", (double)process->state.resident);
  return row;
}

int table_arrange(struct table *table, const open_targets_t *open) {
  table->rows.count = 0;
  sort(table, table->targets.items, table->targets.count);
  ARRAY_FOREACH (target, &table->targets) {
    const struct open_target *opened = open_targets_find(open, target->name);
    size_t count = opened ? opened->processes.count : 0;

    if (array_reserve(&table->rows, 1 + count) < 0)
      return -ENOMEM;
    struct row *rows = table->rows.items + table->rows.count;
    rows[0] = *target;
    for (size_t i = 0; i < count; i++)
      rows[1 + i] = row_of_process(&opened->processes.items[i]);
    sort(table, rows + 1, count);
    table->rows.count += 1 + count;
  }

  table->longest_name = MIN_NAME_WIDTH;
  ARRAY_FOREACH (row, &table->rows)
    table->longest_name = MAX(table->longest_name, (int)strlen(row->name));
  return 0;
}

void table_done(struct table *table) {
  free(table->targets.items);
  free(table->rows.items);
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

/* A text that does not fit ends in "+". */
static void append_cut(char *line, const char *text, int width) {
  text_append(line, TABLE_LINE_SIZE, "%-*.*s", width, width, text);
  if ((int)strlen(text) > width)
    line[strlen(line) - 1] = '+';
}

/* The neighbour comes last, and keeps its place on a narrow screen. */
void table_line(const struct table *table, const struct row *row, int width,
                char ret[TABLE_LINE_SIZE]) {
  const char *mark = table->reversed == (table->sort < 0) ? "v" : "^";
  int name_width = table->longest_name, cells = 0;
  int last_width = MIN(table->longest_neighbour, MIN_NAME_WIDTH);
  int room = width - (last_width ? last_width + 2 : 0);
  char cell[32];

  for (int c = 0; c < NR_COLUMNS; c++)
    cells += table->shown[c];
  if (width)
    name_width =
        MAX(MIN(name_width, room - cells * CELL_WIDTH), MIN_NAME_WIDTH);

  text_format(cell, sizeof(cell), "TARGET%s",
              width && table->sort < 0 ? mark : "");
  *ret = '\0';
  append_cut(ret, row ? row->name : cell, name_width);

  for (int c = 0; c < NR_COLUMNS; c++) {
    if (!table->shown[c] || (width && (int)strlen(ret) + CELL_WIDTH > room))
      continue;
    if (row)
      format_cell(row->cells[c], columns[c].base, cell, sizeof(cell));
    else
      text_format(cell, sizeof(cell), "%s%s",
                  width && table->sort == c ? mark : "", columns[c].title);
    text_append(ret, TABLE_LINE_SIZE, " %*s", CELL_WIDTH - 1, cell);
  }
  if (!last_width)
    return;

  const char *last = row ? row->neighbour.text : NEIGHBOUR_TITLE;
  last = *last ? last : "-";
  text_append(ret, TABLE_LINE_SIZE, "  ");
  room = width ? MAX(width - (int)strlen(ret), 1) : INT_MAX;
  append_cut(ret, last, MIN((int)strlen(last), room));
}
