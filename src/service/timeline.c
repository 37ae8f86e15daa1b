// SPDX-License-Identifier: MIT
#include "service/timeline.h"

#include <string.h>

struct facts {
  struct roster running; /* the target, if it runs */
  int64_t stop_time;
  bool has_history;
  window_files_t windows;
  spans_t recorded;
  strings_t saved;
};

static int gather(struct facts *facts, const char *directory,
                  struct registry *registry, struct saved *saved,
                  const char *target) {
  struct history_dir history;
  int status = registry_copy(registry, target, &facts->running);

  facts->stop_time = registry_stop_time(registry, target);
  facts->has_history =
      *directory && history_open(&history, directory, &(struct error){0}) == 0;
  if (facts->has_history) {
    if (status == 0)
      status = history_list_recorded(&history, &facts->recorded);
    if (status == 0)
      status = history_list_windows(&history, target, &facts->windows);
    history_close(&history);
  }
  return status < 0 ? status : saved_list(saved, target, &facts->saved);
}

static void put_number(yajl_gen json, const char *key, int64_t number) {
  json_put_string(json, key);
  yajl_gen_integer(json, number);
}

static void put_flag(yajl_gen json, const char *key, bool flag) {
  json_put_string(json, key);
  yajl_gen_bool(json, flag);
}

static void put_texts(yajl_gen json, const char *key, const strings_t *texts) {
  json_put_string(json, key);
  yajl_gen_array_open(json);
  ARRAY_FOREACH (text, texts)
    json_put_string(json, *text);
  yajl_gen_array_close(json);
}

/* As [FROM, UNTIL], or with a third number if `cpu_ms` is not NULL. */
static void put_span(yajl_gen json, struct span span, const int64_t *cpu_ms,
                     struct span wanted) {
  if (span_length(span_common(span, wanted)) <= 0)
    return;
  yajl_gen_array_open(json);
  yajl_gen_integer(json, span.from);
  yajl_gen_integer(json, span.until);
  if (cpu_ms)
    yajl_gen_integer(json, *cpu_ms);
  yajl_gen_array_close(json);
}

static void put_history(yajl_gen json, const struct facts *facts,
                        struct span wanted) {
  struct span shown = wanted;

  /* The rate of a long window depends on the gaps in all of it. */
  ARRAY_FOREACH (window, &facts->windows)
    if (window->span.until > wanted.from && window->span.from < shown.from)
      shown.from = window->span.from;
  json_put_string(json, "recorded");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (span, &facts->recorded)
    put_span(json, *span, NULL, shown);
  yajl_gen_array_close(json);
  json_put_string(json, "windows");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (window, &facts->windows)
    if (!window->is_merged)
      put_span(json, window->span, &window->cpu_ms, wanted);
  yajl_gen_array_close(json);
}

static int put_facts(const struct facts *facts, bool runs,
                     const struct profile_settings *settings,
                     const struct order *order, FILE *out) {
  const struct roster_entry *entry =
      roster_find(&facts->running, order->target);
  const struct window_file *last =
      facts->windows.count ? &facts->windows.items[facts->windows.count - 1]
                           : NULL;
  yajl_gen json = json_compact_writer(out);

  if (!json)
    return -ENOMEM;
  yajl_gen_map_open(json);
  put_number(json, "from", order->span.from);
  put_number(json, "until", order->span.until);
  put_flag(json, "running", runs);
  put_number(json, "stopped", facts->stop_time);
  put_number(json, "last_sampled", last ? last->span.until : 0);
  put_flag(json, "continuous", settings->continuous);
  put_flag(json, "has_history", facts->has_history);
  put_number(json, "max_seconds", (int64_t)settings->max_seconds);
  put_texts(json, "cgroups", entry ? &entry->cgroups : &(strings_t){0});
  put_texts(json, "saved", &facts->saved);
  put_history(json, facts, order->span);
  yajl_gen_map_close(json);
  yajl_gen_free(json);
  return 0;
}

int timeline_write(const struct profile_settings *settings,
                   struct registry *registry, struct saved *saved,
                   const struct order *order, FILE *out, struct error *error) {
  struct facts facts = {0};
  int presence = registry_require(registry, order->target, error);
  int status =
      gather(&facts, settings->directory, registry, saved, order->target);

  if (status == 0 && presence == -ENXIO && !facts.windows.count &&
      !facts.saved.count)
    status = presence;
  else if (status < 0 || (status = put_facts(&facts, presence == 0, settings,
                                             order, out)) < 0)
    fail(error, -status, "cannot list the profiles of %s: %s", order->target,
         strerror(-status));
  roster_done(&facts.running);
  free(facts.windows.items);
  free(facts.recorded.items);
  strings_done(&facts.saved);
  return status;
}
