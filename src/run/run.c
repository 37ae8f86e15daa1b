// SPDX-License-Identifier: MIT
#include "run/run.h"

#include "base/file.h"
#include "base/json_members.h"
#include "base/text.h"
#include "profile/draft.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

const char *const kind_names[NR_KINDS] = {"cpu", "heap", "offcpu", "allocs"};

static const char *const state_names[] = {"awaited", "up", "given_up"};

int run_check_name(const char *name, const char *what, struct error *error) {
  if (!text_is_made_of(name, TEXT_ALPHANUMERIC "._-") || strchr(".-", *name) ||
      strlen(name) >= RUN_NAME_SIZE)
    return fail(error, EINVAL,
                "%s has 1 to %d letters, digits, \".\", \"_\" and \"-\", and "
                "does not begin with \".\" or \"-\"",
                what, RUN_NAME_SIZE - 1);
  return 0;
}

struct run_path run_file(const struct run *run, const char *name) {
  struct run_path path;

  text_format(path.text, sizeof(path.text), "%s/%s", run->path, name);
  return path;
}

struct run_path run_folder(const struct run *run,
                           const struct run_source *source) {
  struct run_path path = run_file(run, "sources/");

  text_append(path.text, sizeof(path.text), "%s", source->label);
  return path;
}

struct run_path run_profile(const struct run *run,
                            const struct run_source *source,
                            enum profile_kind kind, uint64_t ms) {
  struct run_path path = run_folder(run, source);

  text_append(path.text, sizeof(path.text), "/%s-%09" PRIu64 ".pb.gz",
              kind_names[kind], ms);
  return path;
}

void run_put_source(const struct run_source *source, yajl_gen json) {
  put_string(json, "label", source->label);
  put_string(json, "origin", source->origin);
  put_string(json, "state", state_names[source->state]);
  put_number(json, "failures", (double)source->failures);
  put_number(json, "lost_samples", (double)source->lost_samples);
  put_string(json, "problem", source->problem.text);
  if (source->restarts)
    put_number(json, "restarts", (double)source->restarts);
  if (source->ended > 0)
    put_number(json, "ended", source->ended);
  if (source->memory_is_slow)
    put_bool(json, "memory_is_slow", true);
}

void run_put_context(const struct run *run, yajl_gen json) {
  const struct run_command *command = &run->command;

  if (command->is_on_record) {
    open_object(json, "command");
    put_bool(json, "is_source", command->is_source);
    put_number(json, "status",
               command->has_ended ? (double)command->status : NAN);
    put_number(json, "seconds", command->has_ended ? command->seconds : NAN);
    yajl_gen_map_close(json);
  }
  if (run->host.is_known) {
    open_object(json, "host");
    put_bool(json, "may_be_vm", run->host.may_be_vm);
    put_number(json, "busy", run->host.busy);
    put_number(json, "stolen", run->host.stolen);
    yajl_gen_map_close(json);
  }
  alerts_put_json(&run->alerts, json);
}

int run_save(const struct run *run, struct error *error) {
  struct file_draft draft;

  int status = draft_open(&draft, run_file(run, RUN_MANIFEST).text, error);
  if (status < 0)
    return status;

  yajl_gen json = json_writer(draft.out);
  if (!json)
    return draft_close(&draft, -ENOMEM, error);
  yajl_gen_map_open(json);
  put_number(json, "format", RUN_FORMAT);
  put_string(json, "cgperf", CGPERF_VERSION);
  put_string(json, "started", run->started);
  put_number(json, "interval", run->interval);
  put_number(json, "seconds", run->seconds);
  put_bool(json, "finished", run->finished);
  run_put_context(run, json);
  open_array(json, "sources");
  for (size_t i = 0; i < run->nr_sources; i++) {
    yajl_gen_map_open(json);
    run_put_source(&run->sources[i], json);
    json_put_string(json, "counters");
    readings_put_json(&run->sources[i].readings, json);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
  yajl_gen_free(json);
  return draft_close(&draft, 0, error);
}

static uint64_t member_count(yajl_val object, const char *key) {
  double number = member_number(object, key);

  return number > 0 && number < (double)INT64_MAX ? (uint64_t)number : 0;
}

static int parse_source(struct run_source *source, yajl_val object,
                        struct error *error) {
  const char *label = member_text(object, "label");

  int status = run_check_name(label, "a label", error);
  if (status < 0)
    return status;
  text_format(source->label, sizeof(source->label), "%s", label);
  text_format(source->origin, sizeof(source->origin), "%s",
              member_text(object, "origin"));
  text_format(source->problem.text, sizeof(source->problem.text), "%s",
              member_text(object, "problem"));
  source->failures = member_count(object, "failures");
  source->lost_samples = member_count(object, "lost_samples");
  source->restarts = member_count(object, "restarts");
  source->ended = fmax(member_number(object, "ended"), 0);
  source->memory_is_slow = member_is_true(object, "memory_is_slow");
  source->state = SOURCE_UP;
  for (size_t i = 0; i < COUNT_OF(state_names); i++)
    if (strcmp(member_text(object, "state"), state_names[i]) == 0)
      source->state = (enum source_state)i;
  status = readings_from_json(&source->readings, json_get(object, "counters"));
  if (status == -EINVAL)
    return fail(error, EINVAL, "counters need \"at\" and \"seconds\"");
  return status < 0 ? fail_errno(error, status) : 0;
}

/* Call it after the sources. */
static int parse_surroundings(struct run *run, yajl_val tree,
                              struct error *error) {
  yajl_val command = json_get(tree, "command"), host = json_get(tree, "host");
  double status = member_number(command, "status");

  run->command = (struct run_command){
      .is_on_record = command != NULL,
      .is_source = member_is_true(command, "is_source"),
      .has_ended = status >= 0 && status <= UINT8_MAX,
      .seconds = fmax(member_number(command, "seconds"), 0)};
  run->command.status = run->command.has_ended ? (int)status : 0;
  /* cgperf 0.1.0 does not write "command", but names its cgroup like this. */
  if (!command && run->nr_sources == 1)
    run->command.is_source =
        strcmp(run->sources->label, "command") == 0 &&
        text_after(basename(run->sources->origin), "cgperf-run-");
  run->host =
      (struct run_host){.is_known = host != NULL,
                        .may_be_vm = member_is_true(host, "may_be_vm"),
                        .busy = fmax(member_number(host, "busy"), 0),
                        .stolen = fmax(member_number(host, "stolen"), 0)};

  int result = alerts_from_json(&run->alerts, tree);
  if (result == -E2BIG)
    return fail(error, E2BIG, "more than %d alerts", MAX_ALERTS);
  return result < 0 ? fail_errno(error, result) : 0;
}

static int parse_tree(struct run *run, yajl_val tree, struct error *error) {
  yajl_val sources = json_get(tree, "sources");
  double format = member_number(tree, "format");
  int status = 0;

  if (format > RUN_FORMAT)
    return fail(error, ENOTSUP,
                "format %g needs a newer cgperf; this one reads up to %d",
                format, RUN_FORMAT);
  run->interval = member_number(tree, "interval");
  run->seconds = member_number(tree, "seconds");
  if (!(format >= 1 && run->interval > 0 && run->seconds >= 0) ||
      !YAJL_IS_ARRAY(sources))
    return fail(error, EINVAL, "not the manifest of a run");
  if (json_length(sources) > RUN_MAX_SOURCES)
    return fail(error, E2BIG, "more than %d sources", RUN_MAX_SOURCES);
  run->finished = member_is_true(tree, "finished");
  text_format(run->started, sizeof(run->started), "%s",
              member_text(tree, "started"));
  for (size_t i = 0; status == 0 && i < json_length(sources); i++)
    status = parse_source(&run->sources[run->nr_sources++],
                          sources->u.array.values[i], error);
  return status < 0 ? status : parse_surroundings(run, tree, error);
}

int run_parse(struct run *run, const char *manifest, struct error *error) {
  yajl_val tree;

  int status = json_parse(manifest, &tree, error);
  if (status == 0) {
    status = parse_tree(run, tree, error);
    yajl_tree_free(tree);
  }
  return status;
}

int run_load(struct run *run, const char *path, struct error *error) {
  char real[PATH_MAX], *text;

  if (!realpath(path, real))
    return fail(error, errno, "%s: %s", path, strerror(errno));
  text_format(run->name, sizeof(run->name), "%s", basename(real));
  text_format(run->path, sizeof(run->path), "%s", path);

  struct run_path manifest = run_file(run, RUN_MANIFEST);
  int status =
      file_read_text(AT_FDCWD, manifest.text, JSON_MAX_BYTES, &text, error);
  if (status == 0) {
    status = run_parse(run, text, error);
    free(text);
  }
  return status < 0 ? fail_in(error, status, "%s", manifest.text) : 0;
}

void run_done(struct run *run) {
  for (size_t i = 0; i < run->nr_sources; i++)
    free(run->sources[i].readings.items);
  run->nr_sources = 0;
  alerts_done(&run->alerts);
}

static int compare_times(const void *a, const void *b) {
  return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

int run_list(const struct run *run, const struct run_source *source,
             enum profile_kind kind, times_t *ret) {
  int status = 0;

  /* Archives drop empty folders. */
  DIR *dir = dir_open(AT_FDCWD, run_folder(run, source).text);
  if (!dir)
    return errno == ENOENT ? 0 : -errno;
  for (struct dirent *entry; status == 0 && (entry = readdir(dir));) {
    const char *rest = text_after(entry->d_name, kind_names[kind]);
    uint64_t ms = rest && *rest ? strtoull(rest + 1, NULL, 10) : 0;

    if (strcmp(basename(run_profile(run, source, kind, ms).text),
               entry->d_name) == 0)
      status = array_push(ret, ms);
  }
  closedir(dir);
  array_sort(ret, compare_times);
  return status;
}
