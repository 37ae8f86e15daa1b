// SPDX-License-Identifier: MIT
#include "cli/publish.h"

#include "report/analysis.h"

static void put_page(const void *analysis, struct page *page) {
  analysis_put_page(analysis, page);
}

static void put_json(const void *analysis, yajl_gen json) {
  analysis_put_json(analysis, json);
}

enum exit_status analyze(char *const *arguments, size_t count,
                         enum printing printing) {
  struct analysis analysis;
  struct digest *digest;
  struct error error;

  if (digest_arguments(arguments, count, &digest, &error) < 0)
    return complain(EXIT_FAILED, "%s", error.text);

  enum exit_status result =
      analysis_init(&analysis, digest, &error) < 0
          ? complain(EXIT_FAILED, "%s", error.text)
          : publish(&(struct publication){digest, RUN_REPORT, &analysis,
                                          put_page, put_json},
                    printing);
  analysis_done(&analysis);
  digest_free(digest);
  return result;
}

static enum exit_status run(struct options *options) {
  if (options->nr_arguments == 0)
    return complain(EXIT_USAGE, "name a run or some files; see \"cgperf "
                                "profile analyze --help\"");
  return analyze(options->arguments, (size_t)options->nr_arguments,
                 printing_for(options));
}

const struct command analyze_command = {
    .name = "analyze",
    .summary = "write the report on a run, or on pprof files",
    .help = "Usage: cgperf profile analyze [OPTION]... NAME\n"
            "       cgperf profile analyze [OPTION]... FILE...\n"
            "Prints the peak and growth of memory, the CPU's hot spots and the "
            "counters.\n"
            "Writes that to report.md in the run's folder, and to report.html "
            "with plots\n"
            "and flame graphs. A FILE is pprof or folded text, under any "
            "name.\n\n" HELP_DIR HELP_OUTPUT HELP_JSON "\nExamples:\n"
            "  cgperf profile analyze nightly\n"
            "  cgperf profile analyze -o leak heap1.pb.gz heap2.pb.gz\n",
    .options = "json",
    .own_options = (const struct option[]){OPTION_DIR, OPTION_OUTPUT, {0}},
    .own_option = run_option,
    .max_arguments = INT_MAX,
    .run = run,
};
