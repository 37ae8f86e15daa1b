// SPDX-License-Identifier: MIT
#include "cli/table.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/choose.h"
#include "cli/session.h"
#include "monitor/publisher.h"

#include <curses.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#define LINES_AROUND_ROWS 3

struct top {
  struct session session;
  struct table table;
  double interval;
  SCREEN *screen; /* NULL for plain rows */
  int first_row;
  bool measured;
  uint64_t roster_version;
};

/* The log's sink has no argument. */
static char last_message[TABLE_LINE_SIZE];

static void log_to_screen(int level, const char *message) {
  if (level < LOG_INFO)
    text_format(last_message, sizeof(last_message), "%s", message);
}

static void print_rows(const struct table *table) {
  char line[TABLE_LINE_SIZE];

  table_line(table, NULL, 0, line);
  puts(line);
  ARRAY_FOREACH (row, &table->rows) {
    table_line(table, row, 0, line);
    puts(line);
  }
  puts("");
  /* A reader that has seen enough is no failure; SIGPIPE ends the wait. */
  if (fflush(stdout) != 0 && errno == EPIPE)
    clearerr(stdout);
}

static void draw(struct top *top) {
  const struct table *table = &top->table;
  int count = (int)table->rows.count, room = LINES - LINES_AROUND_ROWS;
  char line[TABLE_LINE_SIZE];

  top->first_row = MAX(0, MIN(top->first_row, count - room));
  erase();
  if (top->measured)
    text_format(line, sizeof(line), "cgperf top: %d targets, every %g s", count,
                top->interval);
  else
    text_format(line, sizeof(line), "cgperf top: measuring...");
  mvaddnstr(0, 0, line, COLS);

  table_line(table, NULL, COLS, line);
  mvaddnstr(1, 0, line, COLS);
  mvchgat(1, 0, -1, A_REVERSE, 0, NULL);
  for (int i = 0; i < room && top->first_row + i < count; i++) {
    table_line(table, &table->rows.items[top->first_row + i], COLS, line);
    mvaddnstr(2 + i, 0, line, COLS);
  }
  mvaddnstr(LINES - 1, 0,
            *last_message
                ? last_message
                : "q quit   left/right sort   r reverse   up/down scroll",
            COLS - 1);
  refresh();
}

/* Returns false to quit. */
static bool read_keys(struct top *top) {
  int page = LINES - LINES_AROUND_ROWS;

  last_message[0] = '\0';
  for (int key; (key = getch()) != ERR;) {
    if (key == 'q')
      return false;
    if (key == KEY_LEFT || key == '<')
      table_step_sort(&top->table, -1);
    if (key == KEY_RIGHT || key == '>')
      table_step_sort(&top->table, 1);
    top->table.reversed ^= key == 'r';
    top->first_row += (key == KEY_DOWN) - (key == KEY_UP) +
                      page * ((key == KEY_NPAGE) - (key == KEY_PPAGE));
  }
  table_sort(&top->table);
  return true;
}

/* Returns false to quit. */
static bool wait_for_read(struct top *top, uint64_t deadline) {
  for (;;) {
    struct winsize size;

    if (top->screen)
      draw(top);
    enum wake wake =
        session_wait(&top->session, deadline, top->screen ? STDIN_FILENO : -1);
    if (wake == WAKE_DEADLINE)
      return true;
    if (wake == WAKE_STOP || (wake == WAKE_INPUT && !read_keys(top)))
      return false;
    if (wake == WAKE_RESIZE && top->screen &&
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
      resizeterm(size.ws_row, size.ws_col);
  }
}

static void open_screen(struct top *top) {
  if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
    top->screen = newterm(NULL, stdout, stdin);
  if (!top->screen)
    return;
  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, TRUE);
  nodelay(stdscr, TRUE);
  log_set_sink(log_to_screen);
}

static void close_screen(struct top *top) {
  if (!top->screen)
    return;
  log_set_sink(log_to_stderr);
  endwin();
  delscreen(top->screen);
}

/* Without a plugin there is no block, which selects the default targets. */
static int begin(struct top *top, struct options *options,
                 struct error *error) {
  struct roster roster;
  int status = 0;

  top->roster_version = roster_version(&options->host);
  settings_drop_blocks(&options->settings);
  if (roster_load(&options->host, &roster) == 0)
    status = select_roster(&options->settings, &roster, error);
  roster_done(&roster);
  return status < 0 ? status : session_begin(&top->session, options, error);
}

/* The host's limits were told the first time. */
static int begin_again(struct top *top, struct options *options,
                       struct error *error) {
  session_end(&top->session);
  log_set_sink(NULL);
  int status = begin(top, options, error);
  log_set_sink(top->screen ? log_to_screen : log_to_stderr);
  return status;
}

static void announce(const struct monitor *monitor) {
  char line[TABLE_LINE_SIZE];
  size_t count;
  const struct finding *findings = monitor_findings(monitor, &count);

  for (size_t i = 0; i < count; i++) {
    finding_describe(&findings[i], line, sizeof(line));
    log_message(LOG_NOTICE, "%s", line);
  }
}

static int update(struct top *top, struct options *options,
                  struct error *error) {
  monitor_read(top->session.monitor, &top->session.snapshot);
  if (table_fill(&top->table, &top->session.snapshot) < 0)
    return fail_errno(error, -ENOMEM);
  top->measured = true;
  if (!top->screen)
    print_rows(&top->table);
  announce(top->session.monitor);
  return roster_version(&options->host) == top->roster_version
             ? 0
             : begin_again(top, options, error);
}

static int show(struct top *top, struct options *options, struct error *error) {
  uint64_t step = ns_of(top->interval);
  int status = 0;

  if (table_fill(&top->table, &top->session.snapshot) <= 0)
    return fail(error, ENODEV, "nothing can be measured; see \"cgperf check\"");
  open_screen(top);
  for (uint64_t done = 0; status == 0 && !ferror(stdout) &&
                          (!options->count || done < options->count) &&
                          wait_for_read(top, clock_now() + step);
       done++)
    status = update(top, options, error);
  close_screen(top);
  if (top->screen && options->count && top->measured)
    print_rows(&top->table); /* the screen is gone */
  return status;
}

static enum exit_status run(struct options *options) {
  struct top top = {.session.signals = -1, .interval = options->seconds};
  struct error error;

  if ((options->sort && table_sort_by(&top.table, options->sort, &error) < 0) ||
      options_check_groups(options, &error) < 0)
    return complain(EXIT_USAGE, "%s", error.text);

  /* The search for noisy neighbours would add columns to chosen groups. */
  if (!options->settings.collect.count)
    options->settings.contention = CONTENTION_DEFAULTS;

  int status =
      settings_default_groups(&options->settings, DEFAULT_GROUPS, &error);
  if (status == 0)
    status = begin(&top, options, &error);
  if (status == 0)
    status = show(&top, options, &error);
  session_end(&top.session);
  free(top.table.rows.items);
  return status < 0 ? complain(EXIT_FAILED, "%s", error.text) : EXIT_DONE;
}

const struct command top_command = {
    .name = "top",
    .summary = "a live table of the targets",
    .help =
        "Usage: cgperf top [OPTION]...\n"
        "Shows the running plugin's targets, or else the default ones, "
        "with the\ncolumns that this host measures. Into a pipe it prints "
        "plain rows.\n"
        "NEIGHBOUR is who kept a target waiting for a CPU the most. With the "
        "default\ngroups, a lasting slowdown also gets a warning, as with "
        "\"Contention true\".\n\n"
        "  --collect GROUPS   between commas (default "
        "os,sched,core,cache,rdt,pressure,\n"
        "                     memory); most other groups have columns too\n"
        "  --interval N       seconds between updates (default 2)\n"
        "  --count N          end after N updates\n"
        "  --sort COLUMN      the column to sort by (default "
        "CPUS)\n" HELP_ENGINE HELP_HOST_ROOT
        "\nKeys: q quits, left and right choose the column to sort by, r "
        "reverses,\nup and down scroll.\n\nExamples:\n"
        "  sudo cgperf top --sort cpi\n"
        "  sudo cgperf top --count 1 | head\n",
    .options = "interval count sort engine collect",
    .seconds = 2,
    .run = run,
};
