// SPDX-License-Identifier: MIT
#include "cli/outputs.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/text.h"
#include "monitor/finder.h"

#include "sampler/extract.h"
#include "sampler/heap.h"
#include "sampler/maps.h"
#include "sampler/sampler.h"
#include "service/settings.h"

#include <inttypes.h>
#include <poll.h>

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define PROGRESS_INTERVAL (250 * NS_PER_MS)

enum {
  DEBUGINFOD = OPTION_AFTER_OUTPUTS,
  EVENT,
  FREQUENCY,
  IGNORE_CPUS,
  MAX_SLOWDOWN,
  PERIOD,
  PID,
  STACK_BYTES,
  TYPE
};

/* What the options of this command ask for. */
static struct request {
  struct sampling sampling;
  bool ignored_cpus[CPUS_MAX];
  uint64_t pid;
  struct outputs outputs;
} request;

static int take_option(int val, const char *value, struct error *error) {
  struct sampling *sampling = &request.sampling;

  if (val < OPTION_AFTER_OUTPUTS)
    return outputs_take_option(&request.outputs, val, value, error);
  switch (val) {
  case DEBUGINFOD:
    sampling->debuginfod = value;
    return debuginfod_check_urls(value, error);
  case MAX_SLOWDOWN:
    return parse_count("--max-slowdown", value, 100, &sampling->max_slowdown,
                       error);
  case EVENT:
    sampling->event = value;
    return 0;
  case FREQUENCY:
    return parse_count("--frequency", value, SAMPLER_MAX_FREQUENCY,
                       &sampling->frequency, error);
  case IGNORE_CPUS:
    sampling->ignored_cpus = request.ignored_cpus;
    if (text_mark_list(value, request.ignored_cpus, CPUS_MAX) < 0)
      return fail(error, EINVAL,
                  "--ignore-cpus takes a list of CPUs below %d, such as 2-5,8",
                  CPUS_MAX);
    return 0;
  case PERIOD:
    return parse_count("--period", value, SAMPLER_MAX_PERIOD, &sampling->period,
                       error);
  case PID:
    return parse_count("--pid", value, INT_MAX, &request.pid, error);
  case STACK_BYTES:
    return parse_count("--stack-bytes", value, SAMPLER_MAX_STACK_BYTES,
                       &sampling->stack_bytes, error);
  default:
    sampling->type = type_named(value);
    if (sampling->type == NR_TYPES)
      return fail(error, EINVAL, "--type is " TYPE_CHOICES ", not \"%s\"",
                  value);
    return 0;
  }
}

static int check_usage(const struct options *options, struct error *error) {
  const struct sampling *sampling = &request.sampling;

  if (!options->nr_arguments == !request.pid)
    return fail(error, EINVAL, "name a TARGET or give --pid%s",
                request.pid ? ", not both" : "");
  if (sampling->event && sampling->type != TYPE_CPU)
    return fail(error, EINVAL, "--event goes with --type cpu only");
  if (sampling->frequency && sampling->period)
    return fail(error, EINVAL, "give --frequency or --period, not both");
  if (sampling->max_slowdown && sampling->type != TYPE_ALLOCS)
    return fail(error, EINVAL, "--max-slowdown goes with --type allocs only");
  if (type_is_tracked(sampling->type) &&
      (sampling->frequency || sampling->ignored_cpus ||
       (sampling->period && sampling->type == TYPE_OFFCPU)))
    return fail(error, EINVAL,
                "--type %s sets its own rate, on all CPUs; leave out %s",
                type_names[sampling->type],
                sampling->frequency      ? "--frequency"
                : sampling->ignored_cpus ? "--ignore-cpus"
                                         : "--period");
  if (sampling->type == TYPE_HEAP &&
      (sampling->frequency || sampling->period || sampling->stack_bytes))
    return fail(error, EINVAL,
                "--type heap takes no samples; leave out --frequency, --period "
                "and --stack-bytes");
  return outputs_choose_formats(&request.outputs, error);
}

/*
 * Of several paths, some may have gone: the containers of a target come and go.
 */
static int find_targets(const struct options *options, struct roster *ret,
                        strings_t *ret_missing, struct error *error) {
  struct finder finder;
  int status = finder_open(&finder, &options->host, error);

  for (int i = 0; status == 0 && i < options->nr_arguments; i++) {
    const char *argument = options->arguments[i];

    status = finder_find(&finder, argument, ret, NULL, error);
    if (status == -ENOENT && *argument == '/' &&
        (ret->entries.count || i + 1 < options->nr_arguments))
      status = strings_add(ret_missing, argument) < 0
                   ? fail_errno(error, -ENOMEM)
                   : 0;
  }
  finder_close(&finder);
  return status;
}

struct recording {
  struct sampler *sampler;
  struct choice choice;
  struct extract extract;
};

static int take_window(struct recording *recording, struct error *error) {
  struct window *window;
  int status = sampler_take(recording->sampler, &window, error);

  if (status < 0)
    return status;
  status = extract_add(&recording->extract, window, &recording->choice);
  window_free(window);
  return status < 0 ? fail_errno(error, status) : 0;
}

static int wait_for_end(struct recording *recording, double seconds,
                        int signals, struct error *error) {
  uint64_t start = clock_now(), end = start + ns_of(seconds);
  struct pollfd signalled = {.fd = signals, .events = POLLIN};
  bool terminal = isatty(STDERR_FILENO);
  int status = 0;

  /* A cgroup that has gone may come back; a process will not. */
  for (uint64_t now = start;
       status == 0 && now < end && !signalled.revents &&
       !sampler_has_backed_off(recording->sampler) &&
       !(request.pid && sampler_process_has_ended(recording->sampler));
       now = clock_now()) {
    struct timespec pause = clock_timespec(MIN(end - now, PROGRESS_INTERVAL));
    uint64_t count = sampler_count(recording->sampler);

    if (terminal)
      fprintf(stderr,
              "\r\033[Krecording: %.0f of %g s, %" PRIu64
              " samples (Ctrl-C ends it early)",
              clock_seconds(now - start), seconds,
              recording->extract.samples + count);
    if (count >= SAMPLER_WINDOW_SAMPLES)
      status = take_window(recording, error);
    else
      ppoll(&signalled, 1, &pause, NULL);
  }
  if (terminal)
    fputs("\r\033[K", stderr);
  return status;
}

static int record(const struct options *options, const struct scope *scope,
                  const struct roster *targets, struct profile **ret,
                  struct error *error) {
  struct recording recording = {.choice = {.targets = targets->entries.items,
                                           .nr_targets = targets->entries.count,
                                           .process = scope->pid ? "" : NULL,
                                           .is_whole_scope = true}};
  int signals = signals_catch((const int[]){0}, NULL);

  if (signals < 0)
    return fail_errno(error, -errno);

  int status = sampler_new(&options->host, scope, &request.sampling,
                           &recording.sampler, error);
  if (status == 0)
    status = sampler_run_in_background(recording.sampler, error);
  if (status == 0)
    status = wait_for_end(&recording, options->seconds, signals, error);
  if (status == 0)
    status = take_window(&recording, error);
  sampler_free(recording.sampler);
  if (status == 0 && extract_finish(&recording.extract, true, ret) < 0)
    status = fail_errno(error, -ENOMEM);
  extract_done(&recording.extract);
  close(signals);
  return status;
}

static void make_title(const struct options *options, char *title,
                       size_t size) {
  const struct sampling *sampling = &request.sampling;
  char comm[COMM_SIZE];

  text_format(title, size, "%s of ",
              sampling->event ? sampling->event : type_titles[sampling->type]);
  if (request.pid) {
    proc_comm(&options->host, (pid_t)request.pid, comm);
    text_append(title, size, "%s (%" PRIu64 ")", comm, request.pid);
  }
  for (int i = 0; i < options->nr_arguments; i++)
    text_append(title, size, "%s%s", i ? ", " : "", options->arguments[i]);
}

static int make_profile(const struct options *options, struct profile **ret,
                        struct error *error) {
  strings_t cgroups = {0}, missing = {0};
  struct scope scope = {&cgroups, (pid_t)request.pid};
  struct roster targets = {0};
  int status = outputs_check(&request.outputs, error);

  if (status == 0)
    status = find_targets(options, &targets, &missing, error);
  if (status == 0 && roster_paths(&targets, &cgroups) < 0)
    status = fail_errno(error, -ENOMEM);
  if (status == 0)
    status = request.sampling.type == TYPE_HEAP
                 ? heap_snapshot(&options->host, &scope, ret, error)
                 : record(options, &scope, &targets, ret, error);
  if (status == 0 && missing.count &&
      profile_comment(*ret, "left out, as there is no such cgroup: %s%s",
                      missing.items[0],
                      missing.count > 1 ? " and others" : "") < 0)
    status = fail_errno(error, -ENOMEM);
  roster_done(&targets);
  strings_done(&cgroups);
  strings_done(&missing);
  return status;
}

static enum exit_status run(struct options *options) {
  struct profile *profile = NULL;
  struct error error;
  char title[256];

  if (check_usage(options, &error) < 0)
    return complain(EXIT_USAGE, "%s; see \"cgperf profile record --help\"",
                    error.text);
  request.sampling.event_table = &options->settings.event_table;
  request.sampling.ends_with_processes = request.pid;
  make_title(options, title, sizeof(title));
  enum exit_status result =
      make_profile(options, &profile, &error) == 0 && profile
          ? outputs_save(&request.outputs, profile, title)
          : complain(EXIT_FAILED, "%s", error.text);
  profile_free(profile);
  return result;
}

const struct command record_command = {
    .name = "record",
    .summary = "profile cgroups or a process, as a flame graph or pprof",
    .help =
        "Usage: cgperf profile record [OPTION]... TARGET...\n"
        "       cgperf profile record [OPTION]... --pid PID\n"
        "Profiles targets, with all the cgroups under them, or the threads of "
        "a process.\n\n" HELP_TARGET "\n"
        "  --type TYPE        cpu (the default): where CPU time goes\n"
        "                     offcpu: where threads are blocked, and for how "
        "long\n"
        "                     allocs: which code allocates memory and keeps "
        "it\n"
        "                     faults: which code touches new memory\n"
        "                     heap: resident memory (PSS) now, by process and "
        "mapping\n"
        "  --seconds N        how long (default 10); Ctrl-C ends it "
        "early\n" HELP_OUTPUTS
        "  --pid PID          a process in place of cgroups\n"
        "  --event EVENT      sample this, such as cache-misses, in place of "
        "time\n"
        "  --frequency N      samples a second on each busy CPU (default 99)\n"
        "  --period N         or one sample in N events (default for faults "
        "127); for\n"
        "                     allocs, in N bytes (default "
        "4096)\n" HELP_MAX_SLOWDOWN HELP_DEBUGINFOD
        "  --ignore-cpus LIST take no samples on these CPUs, such as 2-5,8\n"
        "  --stack-bytes N    the most that is copied of a stack (at most "
        "262144)\n" HELP_EVENT_FILE HELP_HOST_ROOT "\nExamples:\n"
        "  sudo cgperf profile record -o nginx.svg service-nginx\n"
        "  sudo cgperf profile record --type offcpu -o waits.svg "
        "service-postgresql\n"
        "  sudo cgperf profile record --type allocs --seconds 60 -o web.pb.gz "
        "docker-web\n"
        "  sudo cgperf profile record --type heap --format folded --pid 1234\n",
    .options = "seconds event-file",
    .own_options =
        (const struct option[]){
            {"debuginfod", required_argument, NULL, DEBUGINFOD},
            {"event", required_argument, NULL, EVENT},
            {"frequency", required_argument, NULL, FREQUENCY},
            {"ignore-cpus", required_argument, NULL, IGNORE_CPUS},
            {"max-slowdown", required_argument, NULL, MAX_SLOWDOWN},
            OUTPUT_OPTIONS,
            {"period", required_argument, NULL, PERIOD},
            {"pid", required_argument, NULL, PID},
            {"stack-bytes", required_argument, NULL, STACK_BYTES},

            {"type", required_argument, NULL, TYPE},
            {0},
        },
    .own_option = take_option,
    .seconds = 10,
    .max_arguments = INT_MAX,
    .run = run,
};
