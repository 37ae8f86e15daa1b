// SPDX-License-Identifier: MIT
#include "cli/publish.h"

#include "base/json_members.h"
#include "base/text.h"
#include "report/comparison.h"

#include <string.h>
#include <unistd.h>

#define MAX_WORK_RATIO 10000

static void put_page(const void *comparison, struct page *page) {
  comparison_put_page(comparison, page);
}

static void put_json(const void *comparison, yajl_gen json) {
  comparison_put_json(comparison, json);
}

/* A script that reads the JSON gets a verdict even if there is no report. */
static enum exit_status refuse(const struct error *error,
                               enum printing printing) {
  yajl_gen json = printing == PRINT_JSON ? json_writer(stdout) : NULL;

  if (json) {
    yajl_gen_map_open(json);
    put_bool(json, "regressed", false);
    put_bool(json, "incomplete", true);
    put_string(json, "summary", error->text);
    yajl_gen_map_close(json);
    yajl_gen_free(json);
  }
  return complain(EXIT_FAILED, "%s", error->text);
}

static enum exit_status judge(const struct comparison *comparison,
                              enum printing printing) {
  struct sentence headline = sentence_plain(&comparison->headline);
  char name[2 * RUN_NAME_SIZE];

  text_format(name, sizeof(name), RUN_COMPARISON_PREFIX "%s",
              comparison_run(comparison, BEFORE)->name);

  enum exit_status result =
      publish(&(struct publication){comparison->sides[AFTER].digests[0], name,
                                    comparison, put_page, put_json},
              printing);
  if (comparison->regressed)
    return complain(EXIT_REGRESSION, "%s", headline.text);
  /* What was not measured has not passed. */
  if (comparison->is_empty ||
      (comparison->incomplete && !isnan(comparison->criteria.percent)))
    return complain(EXIT_FAILED, "%s", headline.text);
  return result;
}

/* "main-1,main-2" is two runs, unless a file or a folder has that very name. */
static int split_side(char *argument, char *ret[MAX_RUNS_OF_A_SIDE],
                      size_t *ret_count, struct error *error) {
  const char *separators = access(argument, F_OK) == 0 ? "" : ",";

  while (argument) {
    char *name = strsep(&argument, separators);

    if (*ret_count == MAX_RUNS_OF_A_SIDE)
      return fail(error, EINVAL, "A and B may each name at most %d runs",
                  MAX_RUNS_OF_A_SIDE);
    for (size_t i = 0; i < *ret_count; i++)
      if (strcmp(ret[i], name) == 0)
        return fail(
            error, EINVAL,
            "\"%s\" is named twice on one side, which would hide the noise",
            name);
    if (*name) /* as in the output of printf '%s,' */
      ret[(*ret_count)++] = name;
  }
  return *ret_count ? 0 : fail(error, EINVAL, "A or B names no run");
}

/* It has a number for each side, or one for each run. */
static int parse_work(const char *text, struct side_runs sides[NR_SIDES],
                      struct error *error) {
  size_t before = sides[BEFORE].count, runs = before + sides[AFTER].count;
  double numbers[NR_SIDES * MAX_RUNS_OF_A_SIDE];
  size_t count = 0;
  bool is_valid;

  do
    is_valid = count < COUNT_OF(numbers) &&
               text_to_double(text, &text, &numbers[count]) == 0 &&
               numbers[count++] > 0;
  while (is_valid && *text == ',' && *++text);
  if (!is_valid || *text || (count != NR_SIDES && count != runs))
    return fail(error, EINVAL,
                "--work takes a number above 0 for each side, as in "
                "52000,48000, or one for each run");
  for (size_t i = 1; i < count; i++)
    if (fmax(numbers[i] / *numbers, *numbers / numbers[i]) > MAX_WORK_RATIO)
      return fail(error, EINVAL,
                  "the numbers of --work differ by more than %d times; they "
                  "must be in the same unit",
                  MAX_WORK_RATIO);
  for (size_t i = 0; i < runs; i++) {
    double work = numbers[count == runs ? i : i >= before];

    *(i < before ? &sides[BEFORE].work[i] : &sides[AFTER].work[i - before]) =
        work;
  }
  return 0;
}

static enum exit_status compare(struct options *options,
                                struct side_runs sides[NR_SIDES]) {
  struct criteria criteria = {run_options.fail_over, run_options.basis,
                              run_options.by_instructions};
  char *names[NR_SIDES][MAX_RUNS_OF_A_SIDE];
  struct comparison comparison;
  struct error error;

  if (split_side(options->arguments[0], names[BEFORE], &sides[BEFORE].count,
                 &error) < 0 ||
      split_side(options->arguments[1], names[AFTER], &sides[AFTER].count,
                 &error) < 0 ||
      (run_options.work && parse_work(run_options.work, sides, &error) < 0))
    return complain(EXIT_USAGE, "%s", error.text);
  for (enum side side = NR_SIDES; side-- > 0;)
    for (size_t i = 0; i < sides[side].count; i++)
      if (digest_arguments(&names[side][i], 1, &sides[side].digests[i],
                           &error) < 0)
        return refuse(&error, printing_for(options));

  enum exit_status result =
      comparison_init(&comparison, sides, criteria, &error) < 0
          ? refuse(&error, printing_for(options))
          : judge(&comparison, printing_for(options));
  comparison_done(&comparison);
  return result;
}

static enum exit_status run(struct options *options) {
  struct side_runs sides[NR_SIDES] = {0};

  if (options->nr_arguments != 2)
    return complain(EXIT_USAGE, "name two runs or two files; see \"cgperf "
                                "profile compare --help\"");

  enum exit_status result = compare(options, sides);
  for (enum side side = 0; side < NR_SIDES; side++)
    for (size_t i = 0; i < sides[side].count; i++)
      digest_free(sides[side].digests[i]);
  return result;
}

const struct command compare_command = {
    .name = "compare",
    .summary = "what changed from one run to another; can fail a CI job",
    .help =
        "Usage: cgperf profile compare [OPTION]... A B\n"
        "Prints what changed from A to B, and names the cause. Each is a run "
        "or a\n"
        "profile. Give several on each side, with commas, to measure the "
        "noise.\n"
        "Writes compare-A.md in B's folder, and compare-A.html with flame "
        "graphs.\n\n"
        "  --fail-over N      exit with 3 if a total or a function grew by "
        "more than\n"
        "                     N percent of A's total, and by more than noise; "
        "exit\n"
        "                     with 1 if a run is damaged, or shows too little\n"
        "  --fixed-work       both did the same work, so compare their totals "
        "and\n"
        "                     wall times; the default for a profiled command\n"
        "  --steady-load      both had the same load, so scale A to B's "
        "length; the\n"
        "                     default for cgroups, endpoints and files\n"
        "  --work A,B         how much work each did, such as requests; "
        "compare the\n"
        "                     cost of each unit\n"
        "  --instructions     judge by instructions in place of CPU time; "
        "needs a PMU\n" HELP_DIR HELP_OUTPUT HELP_JSON "\nExamples:\n"
        "  cgperf profile compare --fail-over 5 main branch\n"
        "  cgperf profile compare --fail-over 5 --work 52000,48000 main "
        "branch\n"
        "  cgperf profile compare --fail-over 3 main1,main2,main3 "
        "new1,new2,new3\n"
        "  cgperf profile compare old.pb.gz new.pb.gz\n",
    .options = "json",
    .own_options =
        (const struct option[]){
            {"fail-over", required_argument, NULL, RUN_FAIL_OVER},
            {"fixed-work", no_argument, NULL, RUN_FIXED_WORK},
            {"instructions", no_argument, NULL, RUN_INSTRUCTIONS},
            {"steady-load", no_argument, NULL, RUN_STEADY_LOAD},
            {"work", required_argument, NULL, RUN_WORK},
            OPTION_DIR,
            OPTION_OUTPUT,
            {0}},
    .own_option = run_option,
    .max_arguments = 2,
    .run = run,
};
