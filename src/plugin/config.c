// SPDX-License-Identifier: MIT
#include "plugin/config.h"

#include "plugin/options.h"

#include <strings.h>

/* Each new cgroup is tried against all of them. */
#define MAX_BLOCKS 1024
#define MAX_PATTERNS 1024 /* in a block */

/* <Group> */

static int read_event(struct context *context, const oconfig_item_t *item) {
  const char *event = string_at(item, 0), *name = string_at(item, 1);

  if (!event || item->values_num != (name ? 2 : 1))
    return fail(context->error, EINVAL,
                "takes an event and, optionally, its name in values");
  return group_add_event(context->group, event, name, true, context->error);
}

static int read_formula(struct context *context, const oconfig_item_t *item) {
  const char *name = string_at(item, 0), *formula = string_at(item, 1);
  bool gauge = strcasecmp(item->key, "Gauge") == 0;

  if (!name || !formula || item->values_num != 2)
    return fail(context->error, EINVAL,
                "takes a name and a formula, in quotes");
  return group_add_formula(context->group,
                           gauge ? SERIES_GAUGE : SERIES_PERCENT, name, formula,
                           context->error);
}

static int read_group(struct context *context, const oconfig_item_t *item) {
  static const struct option options[] = {
      {"Event", .whole = read_event, .early = true},
      {"Gauge", .whole = read_formula},
      {"Percent", .whole = read_formula},
      {0},
  };
  const char *name = string_at(item, 0);

  if (!name || item->values_num != 1)
    return fail(context->error, EINVAL, "takes one name: <Group \"NAME\">");
  int status =
      group_new(name, SOURCE_COUNTERS, &context->group, context->error);
  if (status < 0)
    return status;
  status = read_options(context, item, options);
  if (status < 0) {
    group_free(context->group);
    return status;
  }
  return catalog_add(&context->settings->catalog, context->group,
                     context->error);
}

/* <Cgroups> */

static int add_selector(struct context *context, selectors_t *selectors,
                        const char *text) {
  const struct block *block = context->block;

  if (block->match.count + block->ignore.count == MAX_PATTERNS)
    return fail(context->error, EINVAL, "a block has at most %d patterns",
                MAX_PATTERNS);
  return block_add_selector(selectors, text, context->error);
}

static int read_match(struct context *context, const char *text) {
  return add_selector(context, &context->block->match, text);
}

static int read_ignore(struct context *context, const char *text) {
  return add_selector(context, &context->block->ignore, text);
}

static int read_kind(struct context *context, const char *text) {
  unsigned kinds = 0;
  int status = kind_parse(text, &kinds, context->error);

  context->block->kinds |= kinds;
  return status;
}

static int read_name(struct context *context, const char *text) {
  return block_set_name(context->block, text, context->error);
}

static int read_collect(struct context *context, const char *text) {
  struct settings *settings = context->settings;

  return settings_collect(
      settings, context->block ? &context->block->collect : &settings->collect,
      text, context->error);
}

static int read_send(struct context *context, const char *text) {
  int status = settings_check_send(context->settings, text, context->error);

  if (status == 0 && strings_add(&context->block->send, text) < 0)
    return fail_errno(context->error, -ENOMEM);
  return status;
}

static int read_cgroups(struct context *context, const oconfig_item_t *item) {
  static const struct option options[] = {
      {"Match", .each_string = read_match},
      {"Ignore", .each_string = read_ignore},
      {"Kind", .each_string = read_kind},
      {"Name", .each_string = read_name, .single = true},
      {"Collect", .each_string = read_collect},
      {"Send", .each_string = read_send},
      {0},
  };
  struct context inner = *context;

  if (context->settings->blocks.count == MAX_BLOCKS)
    return fail(context->error, EINVAL, "more than %d <Cgroups> blocks",
                MAX_BLOCKS);
  inner.block = settings_add_block(context->settings);
  if (!inner.block)
    return fail_errno(context->error, -ENOMEM);

  int status = item->values_num > 0
                   ? fail(context->error, EINVAL,
                          "takes no argument; put Match and Name inside it")
                   : read_options(&inner, item, options);
  if (status == 0)
    status = block_check(inner.block, context->error);
  return status < 0 ? fail_in(context->error, status, "<Cgroups> block %zu",
                              context->settings->blocks.count)
                    : 0;
}

/* <Plugin cgperf> */

static int read_engine(struct context *context, const char *text) {
  return engine_kind_parse(text, &context->settings->engine, context->error);
}

static int read_host_root(struct context *context, const char *text) {
  return get_path(context, text, context->settings->host_root);
}

static int read_group_file(struct context *context, const char *text) {
  int status = settings_load_groups(context->settings, text, context->error);

  return status < 0 ? fail_in(context->error, status, "%s", text) : 0;
}

static int read_event_file(struct context *context, const char *text) {
  return strings_add(&context->settings->event_files, text) < 0
             ? fail_errno(context->error, -ENOMEM)
             : 0;
}

static int read_cadvisor_file(struct context *context, const char *text) {
  int status = settings_load_cadvisor(context->settings, text, context->error);

  return status < 0 ? fail_in(context->error, status, "%s", text) : 0;
}

static int read_ignore_cpus(struct context *context, const char *text) {
  return settings_ignore_cpus(context->settings, text, context->error);
}

static int read_pause_file(struct context *context, const char *text) {
  return get_path(context, text, context->settings->pause_file);
}

static int read_max_targets(struct context *context,
                            const oconfig_item_t *item) {
  return get_count(context, item, 1, &context->settings->max_targets);
}

static int read_max_rmids(struct context *context, const oconfig_item_t *item) {
  return get_count(context, item, 0, &context->settings->max_rmids);
}

static int read_skip_idle(struct context *context, const oconfig_item_t *item) {
  return get_boolean(context, item, &context->settings->skip_idle);
}

static int read_by_domain(struct context *context, const oconfig_item_t *item) {
  return get_boolean(context, item, &context->settings->by_domain);
}

static int read_by_cpu(struct context *context, const oconfig_item_t *item) {
  return get_boolean(context, item, &context->settings->by_cpu);
}

int config_read(struct config *config, const oconfig_item_t *plugin,
                struct error *error) {
  static const struct option options[] = {
      {"Engine", .each_string = read_engine, .single = true},
      {"Collect", .each_string = read_collect},
      {"MaxTargets", .whole = read_max_targets, .single = true},
      {"SkipIdle", .whole = read_skip_idle, .single = true},
      {"HostRoot", .each_string = read_host_root, .single = true},
      {"MaxRMIDs", .whole = read_max_rmids, .single = true},
      {"ReportByDomain", .whole = read_by_domain, .single = true},
      {"ReportByCPU", .whole = read_by_cpu, .single = true},
      {"EventFile", .each_string = read_event_file},
      {"IgnoreCPUs", .each_string = read_ignore_cpus},
      {"PauseFile", .each_string = read_pause_file, .single = true},
      {"CadvisorFile", .each_string = read_cadvisor_file, .single = true,
       .early = true, .names_place = true},
      {"GroupFile", .each_string = read_group_file, .early = true,
       .names_place = true},
      {"Group", .whole = read_group, .early = true, .is_block = true},
      {"Cgroups", .whole = read_cgroups, .is_block = true, .names_place = true},
      {"Contention", .whole = read_contention, .is_block = true,
       .single = true},
      {"Profile", .whole = read_profile, .is_block = true, .single = true},
      {0},
  };
  struct context context = {.settings = &config->settings,
                            .contention = &config->settings.contention,
                            .profile = &config->profile,
                            .error = error};

  int status = read_options(&context, plugin, options);
  if (status == 0 &&
      (status = settings_load_events(&config->settings, error)) < 0)
    fail_in(error, status, "EventFile");
  return status < 0 ? fail_in(error, status, "<Plugin cgperf>") : 0;
}
