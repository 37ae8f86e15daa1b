// SPDX-License-Identifier: MIT
/* The table of `cgperf top`, as lines of text. */
#ifndef CGPERF_CLI_TABLE_H
#define CGPERF_CLI_TABLE_H

#include "cli/processes.h"
#include "cli/session.h"

#define TABLE_LINE_SIZE 640
#define TABLE_MAX_COLUMNS 29

/* A target, or a process of the target above it. */
struct row {
  char name[NAME_SIZE];
  pid_t pid;                       /* 0 for a target */
  struct neighbour_text neighbour; /* that delayed it most, or "" */
  double cells[TABLE_MAX_COLUMNS];
};

struct table {
  bool shown[TABLE_MAX_COLUMNS]; /* those that this host measures */
  int sort;                      /* a column, or -1 for the name */
  bool reversed;
  ARRAY(struct row) targets; /* as the last read gave them */
  ARRAY(struct row) rows;    /* as they are shown */
  double host_cpus;
  int longest_name, longest_neighbour; /* the second is 0 without `sched` */
};

/* Sets table->sort from a column's title. */
int table_sort_by(struct table *table, const char *title, struct error *error);

/* Moves the sorting to the next column that is shown: `step` is 1 or -1. */
void table_step_sort(struct table *table, int step);

/* Returns how many columns this host measures, or -ENOMEM. */
int table_fill(struct table *table, const struct snapshot *snapshot);

/* Makes the rows: the targets in order, each open one with its processes. */
int table_arrange(struct table *table, const open_targets_t *open);
void table_done(struct table *table);

/*
 * One row or, with NULL, the titles. With a `width`, names are cut and columns
 * left out to fit it, and the title that sorts is marked.
 */
void table_line(const struct table *table, const struct row *row, int width,
                char ret[TABLE_LINE_SIZE]);

#endif
