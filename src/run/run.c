// SPDX-License-Identifier: MIT
#include "run/run.h"

#include "base/file.h"
#include "base/json_members.h"
#include "base/text.h"
#include "profile/draft.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

const char *const kind_names[NR_KINDS] = {"cpu", "heap"};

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

static struct run_path folder_of(const struct run *run,
                                 const struct run_source *source) {
  struct run_path path = run_file(run, "sources/");

  text_append(path.text, sizeof(path.text), "%s", source->label);
  return path;
}

struct run_path run_profile(const struct run *run,
                            const struct run_source *source,
                            enum profile_kind kind, uint64_t ms) {
  struct run_path path = folder_of(run, source);

  text_append(path.text, sizeof(path.text), "/%s-%09" PRIu64 ".pb.gz",
              kind_names[kind], ms);
  return path;
}

static int cannot_make(const char *path, struct error *error) {
  return fail(error, errno, "cannot make %s: %s", path, strerror(errno));
}

int run_make_folder(const char *path, struct error *error) {
  char part[PATH_MAX];

  for (const char *end = path; *end;) {
    end = strchrnul(end + 1, '/');
    if (!text_format(part, sizeof(part), "%.*s", (int)(end - path), path))
      return fail_errno(error, -ENAMETOOLONG);
    if (mkdir(part, 0777) < 0 && errno != EEXIST)
      return cannot_make(part, error);
  }
  return 0;
}

int run_create(struct run *run, const char *dir, const char *name,
               struct error *error) {
  time_t now = time(NULL);

  strftime(run->started, sizeof(run->started), "%FT%TZ",
           gmtime_r(&now, &(struct tm){0}));
  text_format(run->name, sizeof(run->name), "%s", name);
  if (!text_format(run->path, sizeof(run->path), "%s/%s", dir, name))
    return fail_errno(error, -ENAMETOOLONG);

  int status = run_make_folder(dir, error);
  if (status < 0)
    return status;
  if (mkdir(run->path, 0777) < 0)
    return errno != EEXIST ? cannot_make(run->path, error)
                           : fail(error, EEXIST,
                                  "%s exists, and a run is never overwritten: "
                                  "choose another name, or remove it",
                                  run->path);
  for (size_t i = 0; status == 0 && i < run->nr_sources; i++)
    status = run_make_folder(folder_of(run, &run->sources[i]).text, error);
  if (status == 0)
    status = run_save(run, error);
  if (status < 0)
    run_discard(run);
  return status;
}

void run_discard(const struct run *run) {
  for (size_t i = 0; i < run->nr_sources; i++)
    rmdir(folder_of(run, &run->sources[i]).text);
  if (rmdir(run_file(run, "sources").text) == 0 || errno == ENOENT)
    unlink(run_file(run, RUN_MANIFEST).text);
  rmdir(run->path);
}

void run_put_source(const struct run_source *source, yajl_gen json) {
  put_string(json, "label", source->label);
  put_string(json, "origin", source->origin);
  put_string(json, "state", state_names[source->state]);
  put_number(json, "failures", (double)source->failures);
  put_number(json, "lost_samples", (double)source->lost_samples);
  put_string(json, "problem", source->problem.text);
}

int run_save(const struct run *run, struct error *error) {
  struct draft draft;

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

static const char *member_text(yajl_val object, const char *key) {
  const char *text = json_get_string(object, key);

  return text ? text : "";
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
  source->state = SOURCE_UP;
  for (size_t i = 0; i < COUNT_OF(state_names); i++)
    if (strcmp(member_text(object, "state"), state_names[i]) == 0)
      source->state = (enum source_state)i;
  status = readings_from_json(&source->readings, json_get(object, "counters"));
  if (status == -EINVAL)
    return fail(error, EINVAL, "counters need \"at\" and \"seconds\"");
  return status < 0 ? fail_errno(error, status) : 0;
}

static int parse_tree(struct run *run, yajl_val tree, struct error *error) {
  yajl_val sources = json_get(tree, "sources");
  yajl_val finished = json_get(tree, "finished");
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
  run->finished = YAJL_IS_TRUE(finished);
  text_format(run->started, sizeof(run->started), "%s",
              member_text(tree, "started"));
  for (size_t i = 0; status == 0 && i < json_length(sources); i++)
    status = parse_source(&run->sources[run->nr_sources++],
                          sources->u.array.values[i], error);
  return status;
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
}

static int compare_times(const void *a, const void *b) {
  return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

int run_list(const struct run *run, const struct run_source *source,
             enum profile_kind kind, times_t *ret) {
  int status = 0;

  /* Archives drop empty folders. */
  DIR *dir = dir_open(AT_FDCWD, folder_of(run, source).text);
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
