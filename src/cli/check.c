// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "base/json.h"
#include "base/signals.h"
#include "base/text.h"
#include "cli/survey.h"
#include "measure/measure.h"

#include <string.h>
#include <unistd.h>

enum colour { RED = 31, GREEN, YELLOW };

/* The parser's callback has no argument for it. */
static bool measuring;

static void print_verdict(enum colour colour, int width, const char *word) {
  if (isatty(STDOUT_FILENO) && !getenv("NO_COLOR"))
    printf("\033[%dm%-*s\033[m", colour, width, word);
  else
    printf("%-*s", width, word);
}

static void print_result(enum result result) {
  static const enum colour colours[] = {
      [RESULT_ABSENT] = YELLOW, [RESULT_RIGHT] = GREEN, [RESULT_WRONG] = RED};

  print_verdict(colours[result], 8, result_name(result));
}

static void print_survey(const struct survey *survey) {
  ARRAY_FOREACH (line, &survey->lines) {
    print_verdict(line->good ? GREEN : YELLOW, 4, line->good ? "ok" : "no");
    printf("%-16s %s\n", line->topic, line->text);
  }
}

static void print_number(double number, const char *after) {
  printf(fabs(number) < 1000 ? "%.3g%s" : "%.0f%s", number, after);
}

/* The survey has said why a group is not run at all. */
static void print_check(const struct check *check) {
  if (!check->engine)
    return;
  print_result(check->result);
  printf("%-4s%-27s", check->engine, check->name);
  if (isfinite(check->measured + check->low)) {
    print_number(check->measured, " (expected ");
    if (check->low == check->high)
      print_number(check->low, "): ");
    else if (isinf(check->high))
      print_number(check->low, " or more): ");
    else {
      print_number(check->low, " to ");
      print_number(check->high, "): ");
    }
  }
  puts(check->note);
  fflush(stdout);
}

static void print_summary(const struct measurement *measurement) {
  static const enum result order[] = {RESULT_RIGHT, RESULT_WRONG,
                                      RESULT_ABSENT};

  putchar('\n');
  ARRAY_FOREACH (cost, &measurement->costs) {
    printf("Collecting %s, the %s engine adds ", cost->groups, cost->engine);
    if (isnan(cost->added_ns))
      printf("less than this host's noise");
    else
      printf("%.0f ns", cost->added_ns);
    printf(" to a switch of %.0f ns between two targets.\n", cost->base_ns);
  }
  putchar('\n');
  for (size_t i = 0; i < COUNT_OF(order); i++) {
    char names[4096] = "";

    ARRAY_FOREACH (group, &measurement->settings->catalog.groups)
      if (measurement_result(measurement, *group) == order[i])
        text_list(names, sizeof(names), (*group)->name);
    if (*names) {
      print_result(order[i]);
      puts(names);
    }
  }
}

static void put_text(yajl_gen json, const char *key, const char *text) {
  json_put_string(json, key);
  if (text)
    json_put_string(json, text);
  else
    yajl_gen_null(json);
}

static void put_number(yajl_gen json, const char *key, double number) {
  json_put_string(json, key);
  if (isfinite(number))
    json_put_number(json, number);
  else
    yajl_gen_null(json);
}

static void put_survey(yajl_gen json, const struct survey *survey) {
  put_text(json, "version", CGPERF_VERSION);
  put_text(json, "cpu", survey->cpus.model.name);
  put_text(json, "kernel", survey->kernel);
  json_put_string(json, "findings");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (line, &survey->lines) {
    yajl_gen_map_open(json);
    put_text(json, "topic", line->topic);
    json_put_string(json, "ok");
    yajl_gen_bool(json, line->good);
    put_text(json, "text", line->text);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);

  json_put_string(json, "variants");
  yajl_gen_map_open(json);
  ARRAY_FOREACH (line, &survey->lines) {
    if (!line->variant)
      continue;
    json_put_string(json, line->group->name);
    yajl_gen_array_open(json);
    for (size_t e = 0; e < line->variant->nr_events; e++)
      json_put_string(json, line->variant->events[e].event);
    yajl_gen_array_close(json);
  }
  yajl_gen_map_close(json);
}

static void put_measurement(yajl_gen json,
                            const struct measurement *measurement) {
  json_put_string(json, "checks");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (check, &measurement->checks) {
    yajl_gen_map_open(json);
    put_text(json, "name", check->name);
    put_text(json, "group", check->group->name);
    put_text(json, "engine", check->engine);
    put_text(json, "result", result_name(check->result));
    put_number(json, "expected", check->expected);
    put_number(json, "low", check->low);
    put_number(json, "high", check->high);
    put_number(json, "measured", check->measured);
    put_text(json, "note", check->note);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);

  json_put_string(json, "groups");
  yajl_gen_map_open(json);
  ARRAY_FOREACH (group, &measurement->settings->catalog.groups)
    put_text(json, (*group)->name,
             result_name(measurement_result(measurement, *group)));
  yajl_gen_map_close(json);

  json_put_string(json, "switch_costs");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (cost, &measurement->costs) {
    yajl_gen_map_open(json);
    put_text(json, "engine", cost->engine);
    put_text(json, "groups", cost->groups);
    put_number(json, "base_ns", round(cost->base_ns));
    put_number(json, "added_ns", round(cost->added_ns));
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
}

/* `measurement` may be NULL. */
static int print_json(const struct survey *survey,
                      const struct measurement *measurement) {
  yajl_gen json = json_writer(stdout);
  if (!json)
    return -ENOMEM;

  yajl_gen_map_open(json);
  put_survey(json, survey);
  if (measurement)
    put_measurement(json, measurement);
  yajl_gen_map_close(json);
  yajl_gen_free(json);
  return 0;
}

/* Each group is either to be measured, or absent for the survey's reason. */
static int offer_groups(const struct survey *survey,
                        struct measurement *measurement) {
  int status = 0;

  ARRAY_FOREACH (line, &survey->lines) {
    struct check absent = {.group = line->group,
                           .measured = NAN,
                           .expected = NAN,
                           .low = NAN,
                           .high = NAN};

    if (status < 0 || !line->group)
      continue;
    text_format(absent.name, sizeof(absent.name), "%s", line->group->name);
    text_format(absent.note, sizeof(absent.note), "%s", line->text);
    status = line->good ? array_push(&measurement->groups, line->group)
                        : measurement_add(measurement, &absent);
  }
  return status;
}

/* Each round would repeat the warnings. Notices are about the workloads. */
static strings_t logged;

static void log_without_repeats(int level, const char *message) {
  if (level > LOG_WARNING)
    return;
  ARRAY_FOREACH (earlier, &logged)
    if (strcmp(*earlier, message) == 0)
      return;
  strings_add(&logged, message);
  log_to_stderr(level, message);
}

static enum exit_status run_workloads(struct options *options,
                                      const struct survey *survey) {
  struct measurement measurement = {
      .settings = &options->settings,
      .host = &options->host,
      .tree = survey->tree,
      .has_bpf = survey->bpf,
      .stop = signals_catch((const int[]){SIGQUIT, SIGPIPE, 0}, NULL),
      .on_check = options->json ? NULL : print_check};
  enum exit_status result = EXIT_DONE;
  struct error error;

  log_set_sink(log_without_repeats);
  if (!options->json)
    puts("\nRunning workloads with known answers, on one CPU:");
  fflush(stdout);

  int status =
      measurement.stop < 0 ? -errno : offer_groups(survey, &measurement);
  status =
      status < 0 ? fail_errno(&error, status) : measure(&measurement, &error);
  if (status == 0 && !options->json)
    print_summary(&measurement);
  else if (status == 0 && (status = print_json(survey, &measurement)) < 0)
    fail_errno(&error, status);
  ARRAY_FOREACH (check, &measurement.checks)
    result = check->result == RESULT_WRONG ? EXIT_FAILED : result;

  log_set_sink(log_to_stderr);
  strings_done(&logged);
  free(measurement.groups.items);
  free(measurement.checks.items);
  free(measurement.costs.items);
  if (measurement.stop >= 0)
    close(measurement.stop);
  return status < 0 ? complain(EXIT_FAILED, "%s", error.text) : result;
}

static enum exit_status run(struct options *options) {
  struct survey survey = {.options = options};

  survey_take(&survey);
  if (!options->json)
    print_survey(&survey);

  enum exit_status result = survey.any_group ? EXIT_DONE : EXIT_FAILED;
  if (measuring && survey.any_group && !survey.incomplete)
    result = run_workloads(options, &survey);
  else if (survey.incomplete ||
           (options->json && print_json(&survey, NULL) < 0))
    result = complain(EXIT_FAILED, "%s", strerror(ENOMEM));
  survey_done(&survey);
  return result;
}

static int own_option(int val, const char *value, struct error *error) {
  (void)value;
  (void)error;
  measuring = val == OPTION_LONG;
  return 0;
}

const struct command check_command = {
    .name = "check",
    .summary = "what this host can measure, and whether its numbers are right",
    .help = "Usage: cgperf check [OPTION]...\n"
            "Tries everything that the plugin needs, and gives a remedy for "
            "what is\nmissing. It fails if no group works, or if a number is "
            "wrong.\n\n"
            "  --measure          also run workloads with known answers, and "
            "say for each\n"
            "                     group whether it is right, wrong or absent. "
            "That keeps\n"
            "                     one CPU busy for about 30 seconds\n"
            "  --json             print JSON\n" HELP_GROUP_FILE HELP_EVENT_FILE
                HELP_HOST_ROOT "\nExamples:\n  sudo cgperf check\n"
            "  sudo cgperf check --measure >report.txt\n",
    .options = "json group-file event-file",
    .own_options =
        (const struct option[]){{"measure", no_argument, NULL, OPTION_LONG},
                                {0}},
    .own_option = own_option,
    .run = run,
};
