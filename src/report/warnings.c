// SPDX-License-Identifier: MIT
#include "report/warnings.h"

#include "base/json_members.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

/*
 * A shell gives these for a command that it could not run, or that was killed.
 */
#define STATUS_CANNOT_RUN 126
#define STATUS_SIGNALLED 128

/* timeout(1) gives this, and is the usual way to run a server for a while. */
#define STATUS_TIMED_OUT 124

/* Without counters, a total that lacks more of its samples cannot pass. */
#define HARMLESS_LOSS 0.02

/*
 * Taking the last profiles can delay the note of a command's end by this much.
 */
#define STOPPED_EARLY_SECONDS 1

struct sentence *warnings_add(struct run_warnings *warnings, enum harm harm) {
  static struct sentence unkept;

  if (array_push(&warnings->all, (struct warning){.harm = harm}) < 0) {
    warnings->failed = true;
    return &unkept;
  }
  return &warnings->all.items[warnings->all.count - 1].sentence;
}

static struct sentence *warn_about(struct run_warnings *warnings,
                                   enum harm harm, const struct run *run) {
  struct sentence *sentence = warnings_add(warnings, harm);

  sentence_add_name(sentence, "", run->name);
  return sentence;
}

static void warn_of_command(struct run_warnings *warnings,
                            const struct run *run) {
  const struct run_command *command = &run->command;
  const char *signal = command->status > STATUS_SIGNALLED
                           ? sigabbrev_np(command->status - STATUS_SIGNALLED)
                           : NULL;

  if (run->finished && command->is_on_record && !command->has_ended)
    sentence_add(warn_about(warnings, HARM_NO_VERDICT, run),
                 " was stopped before its command had ended");
  if (command->is_source &&
      command->seconds > run->seconds + STOPPED_EARLY_SECONDS)
    sentence_add(warn_about(warnings, HARM_NO_VERDICT, run),
                 " stopped collecting after %.1f s of its command's %.1f s",
                 run->seconds, command->seconds);
  if (command->status == 0)
    return;

  struct sentence *sentence = warnings_add(
      warnings, command->status >= STATUS_CANNOT_RUN  ? HARM_NO_VERDICT
                : command->status == STATUS_TIMED_OUT ? HARM_NONE
                                                      : HARM_NO_PASS);
  sentence_add_name(sentence, "the command of ", run->name);
  if (signal)
    sentence_add(sentence, " died of SIG%s (status %d)", signal,
                 command->status);
  else
    sentence_add(sentence, " exited with %d", command->status);
}

static void warn_of_failures(struct run_warnings *warnings,
                             const struct run *run,
                             const struct run_source *source) {
  bool has_gaps = source->failures || source->state == SOURCE_AWAITED;

  if (source->state == SOURCE_UP && !has_gaps)
    return;

  /* What is left is only some phases of the work, and may lack the peak. */
  enum harm harm = source->failures ? HARM_NO_VERDICT
                   : has_gaps       ? HARM_NO_PASS
                                    : HARM_NONE;
  struct sentence *sentence = warn_about(warnings, harm, run);
  sentence_add_name(sentence,
                    source->state == SOURCE_GIVEN_UP  ? " gave up on "
                    : source->state == SOURCE_AWAITED ? " never reached "
                                                      : " has gaps in ",
                    source->label);
  if (source->failures)
    sentence_add(sentence, " after %" PRIu64 " failure%s", source->failures,
                 plural(source->failures));
  if (*source->problem.text)
    sentence_add_name(sentence, ": ", source->problem.text);
}

static struct sentence *warn_about_source(struct run_warnings *warnings,
                                          const struct run *run,
                                          const struct run_source *source) {
  struct sentence *sentence = warnings_add(warnings, HARM_NONE);

  sentence_add_name(sentence, "in ", run->name);
  sentence_add_name(sentence, ", ", source->label);
  return sentence;
}

static void warn_of_source(struct run_warnings *warnings, const struct run *run,
                           const struct run_source *source,
                           const struct track tracks[NR_KINDS]) {
  const struct track *cpu = &tracks[KIND_CPU];

  warn_of_failures(warnings, run, source);
  if (source->ended > 0)
    sentence_add(
        warn_about_source(warnings, run, source),
        " died or was stopped before the end: it was last seen running "
        "after %.1f s of %.1f s",
        source->ended, run->seconds);
  if (source->restarts)
    sentence_add(warn_about_source(warnings, run, source),
                 " was restarted %" PRIu64 " time%s", source->restarts,
                 plural(source->restarts));
  if (source->memory_is_slow)
    sentence_add(
        warn_about_source(warnings, run, source),
        " has %s snapshots of memory, because its processes map so many "
        "pages that reading them would take more than 5%% of a CPU",
        tracks[KIND_HEAP].windows.count ? "fewer" : "no");
  if (source->lost_samples) {
    bool is_harmless =
        (double)source->lost_samples <= HARMLESS_LOSS * cpu->samples ||
        !isnan(readings_sum(&source->readings, COUNTER_CPUS, cpu->seconds));
    struct sentence *sentence =
        warn_about(warnings, is_harmless ? HARM_NONE : HARM_NO_PASS, run);

    sentence_add(sentence, " lost %" PRIu64, source->lost_samples);
    sentence_add_name(sentence, " samples of ", source->label);
    sentence_add(sentence, ", beside the %.0f that it has", cpu->samples);
  }
  if (strcmp(cpu->type, "samples") == 0 && cpu->samples > 0 &&
      fabs(cpu->grain - 1) > 0.01)
    sentence_add(
        warn_about(warnings, HARM_NONE, run),
        " seems to have weights and not counts: it is taken to have about %.0f "
        "samples of %s each",
        cpu->samples, amount_of(cpu->grain, "count").text);
  if (cpu->summary && cpu->summary->full)
    sentence_add_name(warn_about(warnings, HARM_NONE, run),
                      " has too many stacks to keep; some count as ",
                      PROFILE_FULL);
}

void warn_of_run(struct run_warnings *warnings, const struct digest *digest) {
  const struct run *run = &digest->run;
  const strings_t *refused = &digest->refused;

  if (!run->finished)
    sentence_add(warn_about(warnings, HARM_NO_VERDICT, run),
                 " has not ended, or was cut short");
  warn_of_command(warnings, run);
  for (size_t i = 0; i < run->nr_sources; i++)
    warn_of_source(warnings, run, &run->sources[i], digest->tracks[i]);
  for (size_t i = 0; i < MIN(refused->count, REPORT_ROWS); i++)
    sentence_add_name(warn_about(warnings, HARM_NO_PASS, run), " is without ",
                      refused->items[i]);
  if (refused->count > REPORT_ROWS)
    sentence_add(warn_about(warnings, HARM_NO_PASS, run),
                 " is without %zu more files", refused->count - REPORT_ROWS);
  if (*run->alerts.origin && !alerts_are_known(&run->alerts)) {
    struct sentence *sentence = warn_about(warnings, HARM_NONE, run);

    sentence_add_name(sentence, " could not read the alerts from ",
                      run->alerts.origin);
    sentence_add_name(sentence, ": ", run->alerts.problem.text);
  }
}

const struct warning *warnings_worst(const struct run_warnings *warnings) {
  const struct warning *worst = NULL;

  ARRAY_FOREACH (warning, &warnings->all)
    if (warning->harm > (worst ? worst->harm : HARM_NONE))
      worst = warning;
  return worst;
}

void warnings_put_page(const struct run_warnings *warnings, struct page *page) {
  ARRAY_FOREACH (warning, &warnings->all) {
    page_begin(page, PAGE_ITEM);
    page_text(page, "Warning: ");
    page_sentence(page, &warning->sentence);
    page_text(page, ".");
  }
}

void warnings_put_json(const struct run_warnings *warnings, yajl_gen json) {
  open_array(json, "warnings");
  ARRAY_FOREACH (warning, &warnings->all)
    json_put_string(json, sentence_plain(&warning->sentence).text);
  yajl_gen_array_close(json);
}
