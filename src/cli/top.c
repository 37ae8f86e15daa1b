// SPDX-License-Identifier: MIT
#include "cli/table.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/choose.h"
#include "cli/session.h"
#include "cli/why.h"
#include "monitor/publisher.h"
#include "why/print.h"

#include <curses.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#define LINES_AROUND_ROWS 3

/* On a screen the first table comes this soon, in seconds. */
#define FIRST_INTERVAL 0.5

struct top {
  struct session session;
  struct table table;
  double interval;
  SCREEN *screen; /* NULL for plain rows */
  const struct options *options;
  open_targets_t open;
  int first_row;
  int cursor; /* the row that is marked */
  char
      marked[NAME_SIZE]; /* its name, as it may move; "" until a key moves it */
  bool measured;
  uint64_t empty_tables;
  uint64_t roster_version;
  char *answer;    /* of the key w, shown in place of the table; or NULL */
  int answer_line; /* the first that is shown */
};

static bool opens_all; /* --processes */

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

static void draw_heading(const struct top *top) {
  const struct table *table = &top->table;
  char line[TABLE_LINE_SIZE];
  int count = 0;

  ARRAY_FOREACH (target, &table->targets)
    count += !name_is_reserved(target->name);
  text_format(line, sizeof(line), "cgperf top: %d targets, every %g s", count,
              top->interval);
  if (!isnan(table->host_cpus))
    text_append(line, sizeof(line), "; the host keeps %.2f CPUs busy",
                table->host_cpus);
  mvaddnstr(0, 0, line, COLS);

  table_line(table, NULL, COLS, line);
  mvaddnstr(1, 0, line, COLS);
  mvchgat(1, 0, -1, A_REVERSE, 0, NULL);
}

/* The text from that line on, or NULL if it has fewer. */
static const char *line_of(const char *text, int line) {
  for (; text && line > 0; line--)
    text = (text = strchr(text, '\n')) && text[1] ? text + 1 : NULL;
  return text;
}

static void draw_answer(const char *text, const char *keys) {
  erase();
  addstr(text);
  move(LINES - 1, 0);
  clrtoeol();
  addnstr(keys, COLS - 1);
  refresh();
}

static void draw_table(struct top *top) {
  const struct table *table = &top->table;
  int count = (int)table->rows.count, room = LINES - LINES_AROUND_ROWS;
  char line[TABLE_LINE_SIZE];

  top->first_row =
      MAX(MIN(top->first_row, top->cursor), top->cursor - room + 1);
  top->first_row = MAX(0, MIN(top->first_row, count - room));
  erase();
  if (top->measured)
    draw_heading(top);
  else
    mvaddnstr(0, 0, "cgperf top: measuring...", COLS);
  for (int i = 0; i < room && top->first_row + i < count; i++) {
    table_line(table, &table->rows.items[top->first_row + i], COLS, line);
    mvaddnstr(2 + i, 0, line, COLS);
    if (top->first_row + i == top->cursor)
      mvchgat(2 + i, 0, -1, A_BOLD | A_UNDERLINE, 0, NULL);
  }
  mvaddnstr(LINES - 1, 0,
            *last_message ? last_message
                          : "q quit  left/right sort  r reverse  up/down "
                            "choose  enter processes  w why",
            COLS - 1);
  refresh();
}

static void move_cursor(struct top *top, int row) {
  top->cursor = MAX(0, MIN(row, (int)top->table.rows.count - 1));
  if (top->table.rows.count)
    memcpy(top->marked, top->table.rows.items[top->cursor].name, NAME_SIZE);
}

/* The mark stays on its row, wherever that goes. */
static int arrange(struct top *top) {
  int status = table_arrange(&top->table, &top->open);

  top->cursor = MAX(0, MIN(top->cursor, (int)top->table.rows.count - 1));
  for (size_t i = 0; i < top->table.rows.count; i++)
    if (strcmp(top->table.rows.items[i].name, top->marked) == 0)
      top->cursor = (int)i;
  return status;
}

static int look_into(struct top *top, const char *name) {
  struct open_target *target = open_targets_add(&top->open, name);

  return target ? open_target_look(target, top->session.monitor,
                                   &top->options->host)
                : -ENOMEM;
}

/* The marked target, or that of the marked process. The mark moves to it. */
static const char *choose_target(struct top *top) {
  int row = top->cursor;

  while (top->table.rows.items[row].pid)
    row--;
  move_cursor(top, row);
  return top->marked;
}

/* Shows or hides a target's processes. */
static int toggle(struct top *top, const char *name) {
  struct open_target *target = open_targets_find(&top->open, name);
  if (!target)
    return look_into(top, name);
  open_targets_remove(&top->open, target);
  return 0;
}

/* Any key or signal ends the watching early. */
static int ask_why(struct top *top, const char *name) {
  struct evidence *evidence = NULL;
  struct roster targets = {0};
  char heading[TABLE_LINE_SIZE];
  struct error error;
  struct why_request request = {.host = &top->options->host,
                                .others = &targets,
                                .seconds = WHY_DEFAULT_SECONDS,
                                .engine = top->options->settings.engine,
                                .stop = {top->session.signals, STDIN_FILENO}};

  text_format(heading, sizeof(heading), "Watching %s for %d s...", name,
              WHY_DEFAULT_SECONDS);
  draw_answer(heading, "any key goes back");

  int status = monitor_roster(top->session.monitor, &targets);
  const struct roster_entry *target = request.target =
      roster_find(&targets, name);

  /* A name that only this table uses would mean nothing to another command. */
  if (target && target->cgroups.count == 1 && top->options->nr_arguments)
    request.argument = *target->cgroups.items;
  if (status == 0 && !target)
    log_message(LOG_NOTICE, "%s is not a running target; choose another row",
                name);
  else if (status == 0 && why_watch(request, &evidence, &error) < 0)
    log_message(LOG_WARNING, "%s", error.text);
  else if (status == 0 && !(top->answer = why_text(evidence)))
    status = -ENOMEM;
  free(evidence);
  roster_done(&targets);
  return status;
}

static void take_key_in_answer(struct top *top, int key, int step) {
  if (step) {
    top->answer_line = MAX(0, top->answer_line + step);
    while (!line_of(top->answer, top->answer_line))
      top->answer_line--;
  } else if (key != KEY_RESIZE) {
    free(top->answer);
    top->answer = NULL;
    top->answer_line = 0;
  }
}

/* Returns false to quit. */
static bool read_keys(struct top *top) {
  int page = LINES - LINES_AROUND_ROWS;

  last_message[0] = '\0';
  for (int key; (key = getch()) != ERR;) {
    int step = (key == KEY_DOWN) - (key == KEY_UP) +
               page * ((key == KEY_NPAGE) - (key == KEY_PPAGE));
    bool enters = key == '\n' || key == KEY_ENTER || key == ' ';

    if (key == 'q')
      return false;
    if (top->answer) {
      take_key_in_answer(top, key, step);
      continue;
    }
    if (key == KEY_LEFT || key == '<')
      table_step_sort(&top->table, -1);
    if (key == KEY_RIGHT || key == '>')
      table_step_sort(&top->table, 1);
    top->table.reversed ^= key == 'r';
    if (step)
      move_cursor(top, top->cursor + step);

    int status = 0;
    if ((enters || key == 'w') && top->table.rows.count)
      status = (enters ? toggle : ask_why)(top, choose_target(top));
    if (status < 0 || arrange(top) < 0)
      log_message(LOG_WARNING, "%s", strerror(ENOMEM));
  }
  return true;
}

/* Returns false to quit. */
static bool wait_for_read(struct top *top, uint64_t deadline) {
  for (;;) {
    struct winsize size;

    if (top->answer)
      draw_answer(line_of(top->answer, top->answer_line),
                  "q quit  up/down scroll  any other key goes back");
    else if (top->screen)
      draw_table(top);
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

static int begin(struct top *top, struct options *options,
                 struct error *error) {
  struct roster chosen = {0};

  top->roster_version = roster_version(&options->host);
  settings_drop_blocks(&options->settings);
  options->settings.whole_host = true;

  int status = options->nr_arguments ? select_arguments(options, &chosen, error)
                                     : select_usual_targets(options, error);
  roster_done(&chosen);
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

/* --processes opens every target, before it has a row. */
static int look_at_processes(struct top *top) {
  struct roster roster = {0};

  int status = opens_all ? monitor_roster(top->session.monitor, &roster) : 0;
  if (status == 0 && opens_all && !roster_add(&roster, NAME_OTHER))
    status = -ENOMEM;
  ARRAY_FOREACH (entry, &roster.entries)
    if (status == 0 && !open_targets_add(&top->open, entry->name))
      status = -ENOMEM;
  roster_done(&roster);
  ARRAY_FOREACH (target, &top->open)
    if (status == 0)
      status =
          open_target_look(target, top->session.monitor, &top->options->host);
  return status;
}

static int update(struct top *top, struct options *options,
                  struct error *error) {
  monitor_read(top->session.monitor, &top->session.snapshot);
  if (table_fill(&top->table, &top->session.snapshot) < 0 ||
      look_at_processes(top) < 0 || arrange(top) < 0)
    return fail_errno(error, -ENOMEM);
  top->measured = top->table.rows.count > 0;
  top->empty_tables += !top->measured;
  if (!top->measured)
    log_message(LOG_NOTICE, "no target has values in this interval");
  else if (!top->screen)
    print_rows(&top->table);
  announce(top->session.monitor);
  return options->nr_arguments ||
                 roster_version(&options->host) == top->roster_version
             ? 0
             : begin_again(top, options, error);
}

/* With --count, each table covers a whole interval. */
static uint64_t next_interval(const struct top *top,
                              const struct options *options, uint64_t done) {
  bool hurries = top->screen && done == 0 && !options->count;

  return ns_of(hurries ? fmin(FIRST_INTERVAL, top->interval) : top->interval);
}

static int show(struct top *top, struct options *options, struct error *error) {
  int status = 0;

  if (table_fill(&top->table, &top->session.snapshot) <= 0)
    return fail(error, ENODEV, "nothing can be measured; see \"cgperf check\"");
  if (look_at_processes(top) < 0)
    return fail_errno(error, -ENOMEM);
  open_screen(top);
  for (uint64_t done = 0;
       status == 0 && !ferror(stdout) &&
       (!options->count || done < options->count) &&
       wait_for_read(top, clock_now() + next_interval(top, options, done));
       done++)
    status = update(top, options, error);
  close_screen(top);
  if (top->screen && options->count && top->measured)
    print_rows(&top->table); /* the screen is gone */
  if (status == 0 && top->empty_tables && top->empty_tables == options->count)
    return fail(error, ENODATA, "nothing could be measured");
  return status;
}

static enum exit_status run(struct options *options) {
  struct top top = {
      .session.signals = -1, .interval = options->seconds, .options = options};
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
  free(top.answer);
  table_done(&top.table);
  open_targets_done(&top.open);
  return status < 0 ? complain(EXIT_FAILED, "%s", error.text) : EXIT_DONE;
}

static int take_option(int val, const char *value, struct error *error) {
  (void)val, (void)value, (void)error;
  opens_all = true;
  return 0;
}

const struct command top_command = {
    .name = "top",
    .summary = "a live table of the targets",
    .help =
        "Usage: cgperf top [OPTION]... [TARGET]...\n"
        "Shows these targets, or else the running plugin's, or else the "
        "default ones.\n"
        "The row _other is everything else on the host. If its output is a "
        "pipe, it\n"
        "prints plain rows.\n"
        "NEIGHBOUR is who kept a target waiting for a CPU the most. With the "
        "default\n"
        "groups, a lasting slowdown also gets a warning, as with \"Contention "
        "true\".\n\n" HELP_TARGET "\n"
        "  --collect GROUPS   comma-separated (default "
        "os,sched,core,cache,rdt,pressure,\n"
        "                     memory,io); most other groups have columns too\n"
        "  --interval N       seconds between updates (default 2)\n"
        "  --count N          end after N updates\n"
        "  --processes        list each target's processes under it\n"
        "  --sort COLUMN      the column to sort by (default "
        "CPUS)\n" HELP_ENGINE HELP_HOST_ROOT
        "\nKeys: q quits, left and right choose the column to sort by, and r "
        "reverses.\n"
        "Up and down choose a target. Enter shows or hides its processes, and "
        "w says why\n"
        "it is slow, as \"cgperf why\" does.\n\nExamples:\n"
        "  sudo cgperf top --sort cpi\n"
        "  sudo cgperf top --count 1 --processes postgresql.service | head\n",
    .options = "interval count sort engine collect",
    .own_options =
        (const struct option[]){{"processes", no_argument, NULL, OPTION_LONG},
                                {0}},
    .own_option = take_option,
    .seconds = 2,
    .max_arguments = INT_MAX,
    .run = run,
};
