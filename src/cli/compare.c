// SPDX-License-Identifier: MIT
#include "cli/publish.h"

#include "base/text.h"
#include "report/comparison.h"

static void put_page(const void *comparison, struct page *page) {
  comparison_put_page(comparison, page);
}

static void put_json(const void *comparison, yajl_gen json) {
  comparison_put_json(comparison, json);
}

static enum exit_status judge(const struct comparison *comparison,
                              enum printing printing) {
  const struct digest *const *digests = comparison->digests;
  char name[2 * RUN_NAME_SIZE];

  text_format(name, sizeof(name), COMPARISON_PREFIX "%s",
              digests[BEFORE]->run.name);

  enum exit_status result =
      publish(&(struct publication){digests[AFTER], name, comparison, put_page,
                                    put_json},
              printing);
  if (comparison->regressed)
    return complain(EXIT_REGRESSION, "%s is worse than %s by more than %g%%",
                    digests[AFTER]->run.name, digests[BEFORE]->run.name,
                    comparison->criteria.percent);
  /* What was not measured has not passed. */
  if (comparison->incomplete && !isnan(comparison->criteria.percent))
    return complain(EXIT_FAILED, "%s lacks profiles that %s has",
                    digests[AFTER]->run.name, digests[BEFORE]->run.name);
  return result;
}

static enum exit_status run(struct options *options) {
  struct criteria criteria = {run_options.fail_over, run_options.fixed_work};
  struct digest *before = NULL, *after = NULL;
  struct comparison comparison = {0};
  enum exit_status result;
  struct error error;

  if (options->nr_arguments != 2)
    return complain(EXIT_USAGE, "name two runs or two files; see \"cgperf "
                                "profile compare --help\"");
  if (digest_arguments(&options->arguments[0], 1, &before, &error) < 0 ||
      digest_arguments(&options->arguments[1], 1, &after, &error) < 0 ||
      comparison_init(&comparison, before, after, criteria, &error) < 0)
    result = complain(EXIT_FAILED, "%s", error.text);
  else
    result = judge(&comparison, printing_for(options));
  comparison_done(&comparison);
  digest_free(before);
  digest_free(after);
  return result;
}

const struct command compare_command = {
    .name = "compare",
    .summary = "what changed from one run to another; can fail a CI job",
    .help =
        "Usage: cgperf profile compare [OPTION]... A B\n"
        "Prints what changed from A to B, which are runs or pprof files. "
        "Writes that\n"
        "to compare-A.md in B's folder, and to compare-A.html with flame "
        "graphs.\n\n"
        "  --fail-over N      exit with 3 if a total or a function grew by "
        "more than\n"
        "                     N percent of A's total, and by more than noise\n"
        "  --fixed-work       both did the same work: do not allow for their "
        "lengths\n" HELP_DIR HELP_OUTPUT HELP_JSON "\nExamples:\n"
        "  cgperf profile compare --fail-over 5 main branch\n"
        "  cgperf profile compare old.pb.gz new.pb.gz\n",
    .options = "json",
    .own_options =
        (const struct option[]){
            {"fail-over", required_argument, NULL, RUN_FAIL_OVER},
            {"fixed-work", no_argument, NULL, RUN_FIXED_WORK},
            OPTION_DIR,
            OPTION_OUTPUT,
            {0}},
    .own_option = run_option,
    .max_arguments = 2,
    .run = run,
};
