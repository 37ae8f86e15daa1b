// SPDX-License-Identifier: MIT
/*
 * What users write in collectd.conf, in the files that it names, and in URLs.
 */
#include "fuzz.h"

#include "base/text.h"
#include "cgroup/lasting.h"
#include "cgroup/template.h"
#include "counters/event.h"
#include "counters/event_list.h"
#include "counters/event_table.h"
#include "http/request.h"
#include "metrics/cadvisor.h"
#include "metrics/formula.h"
#include "metrics/group_file.h"
#include "metrics/variant.h"
#include "service/access.h"

#include <math.h>
#include <string.h>

#define DEVICES "sys/bus/event_source/devices/"

static struct error error;

static void formula(char *input, size_t size) {
  static const char *const names[] = {"a", "zero", "huge"};
  struct formula *parsed;

  (void)size;
  if (formula_parse(input, names, COUNT_OF(names), &parsed, &error) < 0)
    return;
  HOLDS(!isinf(formula_evaluate(parsed, (double[]){3, 0, 1e300})));
  free(parsed);
}

/* The name, and then what sysfs says of a field and of an alias. */
static void event(char *input, size_t size) {
  static struct cpus cpus;
  struct event resolved;

  (void)size;
  if (!cpus.host) {
    setenv("LIBPFM_FORCE_PMU", "spr", 1);
    fake_file("sys/devices/system/cpu/online", "0");
    fake_file(DEVICES "cpu/type", "4");
    fake_file(DEVICES "cpu/format/event", "config:0-7");
    fake_file(DEVICES "uncore_imc_0/type", "11");
    fake_file(DEVICES "uncore_imc_0/cpumask", "0");
    fake_file(DEVICES "uncore_imc_0/events/reads", "config=4");
    fake_file("sys/kernel/tracing/events/a/b/id", "7");
    HOLDS(cpus_init(&cpus, &fake, NULL, &(struct error){0}) == 0);
  }
  const char *name = next_part(&input);
  fake_file(DEVICES "cpu/format/f", next_part(&input));
  fake_file(DEVICES "cpu/events/x", next_part(&input));
  fake_file(DEVICES "cpu/events/x.scale", next_part(&input));
  if (event_resolve(&cpus, name, &resolved, &error) < 0)
    return;
  HOLDS(resolved.pmus == 1 && isfinite(resolved.scale));
  HOLDS(!resolved.attrs[0].pinned && !resolved.attrs[0].sample_period);
}

static void pattern(char *input, size_t size) {
  const char *text = next_part(&input), *path = next_part(&input);
  struct pattern *parsed, *literal;
  struct captures captures;

  (void)size;
  if (!could_be_cgroup_path(path) || pattern_parse(text, &parsed, &error) < 0)
    return;
  if (pattern_match(parsed, path, &captures)) {
    HOLDS(captures.count == pattern_wildcards(parsed));
    for (size_t i = 0; i < captures.count; i++)
      HOLDS(captures.piece[i].start >= path &&
            captures.piece[i].start + captures.piece[i].length <=
                path + strlen(path));
  }
  literal = pattern_literal(path);
  HOLDS(literal && pattern_match(literal, path, &captures));
  free(literal);
  free(parsed);
}

static void template(char *input, size_t size) {
  const char *text = next_part(&input), *path = next_part(&input);
  struct captures captures = {1, {{path, strlen(path)}}};
  struct identity identity = {0};
  struct template_needs needs;
  char name[NAME_SIZE];

  (void)size;
  if (!could_be_cgroup_path(path) || template_check(text, &needs, &error) < 0)
    return;
  name_from_path(path, identity.name);
  check_target_name(identity.name);
  text_format(identity.metadata.pod, RUNTIME_TEXT_SIZE, "%s",
              next_part(&input));
  lasting_workload(identity.metadata.pod, identity.workload);
  if (template_expand(text, path, &captures, &identity, name))
    check_target_name(name);
}

static void evaluate_all(const struct catalog *catalog) {
  const struct counts counts = {1, 1, {1, 2}, {1, 2}};
  double values[GROUP_MAX_SERIES];

  ARRAY_FOREACH (group, &catalog->groups) {
    ARRAY_FOREACH (variant, &(*group)->variants) {
      variant_suits(*variant, "GenuineIntel-6-55-7", true);
      variant_evaluate(*variant, &counts, values);
      for (size_t i = 0; i < GROUP_MAX_SERIES; i++)
        HOLDS(isnan(values[i]) ||
              (isfinite(values[i]) && i < (*group)->nr_series));
    }
  }
}

static void groups(char *input, size_t size) {
  struct catalog catalog = {0};
  strings_t names = {0};
  yajl_val file;

  (void)size;
  if (json_parse(input, &file, &error) < 0)
    return;
  if (group_file_read(&catalog, file, &error) == 0 ||
      cadvisor_read(&catalog, file, &names, &error) == 0)
    evaluate_all(&catalog);
  strings_done(&names);
  catalog_done(&catalog);
  yajl_tree_free(file);
}

static void event_list(char *input, size_t size) {
  struct event_list list = {0};

  (void)size;
  if (event_list_parse(&list, input, &error) == 0)
    ARRAY_FOREACH (listed, &list.events)
      HOLDS(*listed->name && listed->braces <= list.nr_braces);
  event_list_done(&list);
}

/* A map, and then the one file that it can name. */
static void event_table(char *input, size_t size) {
  const struct model model = {.name = "GenuineIntel-6-AD-1"};
  struct event_table table = {0};
  char folder[PATH_MAX];

  (void)size;
  const char *map = next_part(&input);
  if (strchr(map, '/') || strstr(map, ".."))
    return;
  fake_file("tables/mapfile.csv", map);
  fake_file("tables/a.json", next_part(&input));
  text_format(folder, sizeof(folder), "%s/tables", fake.prefix);
  event_table_load(&table, folder, &model, &error);
  ARRAY_FOREACH (entry, &table.entries)
    HOLDS(event_table_next(&table, entry->name, NULL) &&
          isfinite(entry->scale));
  event_table_done(&table);
}

static void request(char *input, size_t size) {
  struct query query = {0};
  struct request parsed;
  struct token token;

  (void)size;
  const char *header = next_part(&input), *path = next_part(&input);
  host_header_is_loopback(header);
  if (token_parse(header, &token, &error) == 0)
    HOLDS(token_matches(&token, token.text) && !token_matches(&token, ""));
  while (input) {
    char *value = next_part(&input);
    const char *name = strsep(&value, "=");
    query_add(&query, name, value);
  }
  request_parse(path, &query, 300, 1769868300000, &parsed, &error);
}

const struct fuzzer text_fuzzers[] = {
    {"formula", formula, .seed = "max(a / zero, -1.5e3) * (huge - min(a, 2))"},
    {"event", event,
     .seed = "cpu/x,f=3,r1,TOPDOWN:SLOTS_P/u\fconfig1:0-3,9\fevent=0x3c\f1e-3"},
    {"event_list", event_list, .seed = "{a:k, cpu/b,name='c,'/}:u,d"},
    {"event_table", event_table,
     .seed =
         "GenuineIntel-6-A[DE],v1,a.json,core\f{\"Events\": [{\"EventName\": "
         "\"A\", \"EventCode\": \"0x2a,0x2b\", \"UMask\": \"1\", \"Unit\": "
         "\"iMC\", \"Filter\": \"a=1\", \"ScaleUnit\": \"64B\"}]}"},
    {"pattern", pattern, .seed = "/a/*.slice/**/x*\f/a/b.slice/c/d/xy"},
    {"template", template,
     .seed = "n-%{1}-%{workload}%{name}%{base}\f/a/b c\fweb-5d78c9869d-x2x4k"},
    {"groups", groups,
     .seed = "{\"version\": 1, \"groups\": [{\"name\": \"g\", \"split\": true, "
             "\"variants\": "
             "[{\"cpu\": \"G.?-(6|[7-9])\", \"smt\": true, \"events\": [\"a\", "
             "{\"event\": \"r1\", \"name\": \"b\", \"send\": false}], "
             "\"terms\": {\"t\": \"a / b\"}}], \"checks\": [\"t <= 1\"], "
             "\"gauges\": {\"v\": \"t\"}}, "
             "{\"name\": \"g\", \"extend\": true, \"events\": [\"c\"]}, "
             "{\"name\": \"m\", \"source\": \"memory\"}]}"},
    {"cadvisor", groups,
     .seed =
         "{\"core\": {\"events\": [[\"a\", \"b\"], \"c\"], \"custom_events\": "
         "[{\"type\": 4, \"config\": [\"0x1\", \"2\"], \"name\": \"b\"}]}, "
         "\"uncore\": {\"events\": [\"imc/x\"]}}"},
    {"request", request,
     .seed = "localhost:6060\f/debug/pprof/"
             "flamegraph\ftarget=service-a\fseconds=3\ftype=heap"},
    {0},
};
