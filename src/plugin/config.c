// SPDX-License-Identifier: MIT
#include "plugin/config.h"

#include "base/text.h"
#include "plugin/collectd.h"

#include <strings.h>

#define MAX_COUNT 1000000

/* What the options of the block in hand apply to. */
struct context {
  struct settings *settings;
  struct block *block;
  struct group *group;
  struct error *error;
};

/*
 * An option has one of the two functions. A block is read in two passes, the
 * `early` options first, so that a name may be used above its definition.
 */
struct option {
  const char *name;
  int (*each_string)(struct context *context, const char *text);
  int (*whole)(struct context *context, const oconfig_item_t *item);
  bool single, early, is_block;
};

static int read_options(struct context *context, const oconfig_item_t *block,
                        const struct option *options);

static const char *string_at(const oconfig_item_t *item, int index) {
  return index < item->values_num &&
                 item->values[index].type == OCONFIG_TYPE_STRING
             ? item->values[index].value.string
             : NULL;
}

static int get_boolean(struct context *context, const oconfig_item_t *item,
                       bool *ret) {
  const char *text = string_at(item, 0);

  if (item->values_num == 1 && item->values[0].type == OCONFIG_TYPE_BOOLEAN)
    *ret = item->values[0].value.boolean;
  else if (item->values_num == 1 && text && strcasecmp(text, "true") == 0)
    *ret = true;
  else if (item->values_num == 1 && text && strcasecmp(text, "false") == 0)
    *ret = false;
  else
    return fail(context->error, EINVAL, "takes true or false");
  return 0;
}

static int get_count(struct context *context, const oconfig_item_t *item,
                     int least, size_t *ret) {
  double number =
      item->values_num == 1 && item->values[0].type == OCONFIG_TYPE_NUMBER
          ? item->values[0].value.number
          : -1;

  if (number < least || number > MAX_COUNT || number > floor(number))
    return fail(context->error, EINVAL,
                "takes a whole number from %d to %d, without quotes", least,
                MAX_COUNT);
  *ret = (size_t)number;
  return 0;
}

static int add_string(struct context *context, strings_t *strings,
                      const char *text) {
  return strings_add(strings, text) < 0 ? fail_errno(context->error, -ENOMEM)
                                        : 0;
}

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

static int read_match(struct context *context, const char *text) {
  return block_add_pattern(&context->block->match, text, context->error);
}

static int read_ignore(struct context *context, const char *text) {
  return block_add_pattern(&context->block->ignore, text, context->error);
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
  if (!catalog_find(&context->settings->catalog, text, context->error))
    return -EINVAL;
  return add_string(context,
                    context->block ? &context->block->collect
                                   : &context->settings->collect,
                    text);
}

static int read_send(struct context *context, const char *text) {
  int status = settings_check_send(context->settings, text, context->error);

  return status < 0 ? status : add_string(context, &context->block->send, text);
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

  inner.block = settings_add_block(context->settings);
  if (!inner.block)
    return fail_errno(context->error, -ENOMEM);
  if (item->values_num > 0)
    return fail(context->error, EINVAL,
                "takes no argument; put Match and Name inside it");
  int status = read_options(&inner, item, options);
  return status < 0 ? status : block_check(inner.block, context->error);
}

/* <Plugin cgperf> */

static int read_engine(struct context *context, const char *text) {
  return engine_kind_parse(text, &context->settings->engine, context->error);
}

static int read_host_root(struct context *context, const char *text) {
  struct settings *settings = context->settings;

  if (*text != '/' || !text_format(settings->host_root,
                                   sizeof(settings->host_root), "%s", text))
    return fail(context->error, EINVAL, "takes an absolute path");
  return 0;
}

static int read_group_file(struct context *context, const char *text) {
  int status = settings_load_groups(context->settings, text, context->error);

  return status < 0 ? fail_in(context->error, status, "%s", text) : 0;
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

int config_read(struct settings *settings, const oconfig_item_t *plugin,
                struct error *error) {
  static const struct option options[] = {
      {"Engine", .each_string = read_engine, .single = true},
      {"Collect", .each_string = read_collect},
      {"MaxTargets", .whole = read_max_targets, .single = true},
      {"SkipIdle", .whole = read_skip_idle, .single = true},
      {"HostRoot", .each_string = read_host_root, .single = true},
      {"MaxRMIDs", .whole = read_max_rmids, .single = true},
      {"ReportByDomain", .whole = read_by_domain, .single = true},
      {"GroupFile", .each_string = read_group_file, .early = true},
      {"Group", .whole = read_group, .early = true, .is_block = true},
      {"Cgroups", .whole = read_cgroups, .is_block = true},
      {0},
  };
  struct context context = {.settings = settings, .error = error};

  int status = read_options(&context, plugin, options);
  return status < 0 ? fail_in(error, status, "<Plugin cgperf>") : 0;
}

/* Any block */

static const struct option *find_option(const struct option *options,
                                        const char *key, struct error *error) {
  struct guess guess = {.word = key};
  char allowed[256] = "";

  for (const struct option *option = options; option->name; option++) {
    if (strcasecmp(key, option->name) == 0)
      return option;
    guess_consider(&guess, option->name);
    text_list(allowed, sizeof(allowed), option->name);
  }
  fail(error, EINVAL, "unknown option \"%s\"%s; allowed: %s", key,
       guess_hint(&guess), allowed);
  return NULL;
}

static int apply(struct context *context, const struct option *option,
                 const oconfig_item_t *item) {
  if (!option->is_block && item->children_num > 0)
    return fail(context->error, EINVAL, "is an option, not a block");
  if (option->whole)
    return option->whole(context, item);

  bool strings = item->values_num > 0;
  for (int i = 0; i < item->values_num; i++)
    strings &= string_at(item, i) != NULL;
  if (!strings || (option->single && item->values_num > 1))
    return fail(context->error, EINVAL, "takes %s in quotes",
                option->single ? "one string" : "one or more strings");

  int status = 0;
  for (int i = 0; i < item->values_num && status == 0; i++)
    status = option->each_string(context, string_at(item, i));
  return status;
}

/* collectd keeps no line numbers, so a place is told by name or by number. */
static int fail_at(struct context *context, int status,
                   const struct option *option, const oconfig_item_t *item) {
  const char *first = string_at(item, 0);

  if (option->whole == read_cgroups)
    return fail_in(context->error, status, "<Cgroups> block %zu",
                   context->settings->blocks.count);
  if (option->is_block)
    return fail_in(context->error, status, "<%s \"%s\">", option->name,
                   first ? first : "");
  if (!first || option->each_string == read_group_file ||
      (option->each_string && item->values_num > 1))
    return fail_in(context->error, status, "%s", option->name);
  return fail_in(context->error, status, "%s \"%s\"", option->name, first);
}

static int read_options(struct context *context, const oconfig_item_t *block,
                        const struct option *options) {
  uint64_t seen = 0;

  for (int pass = 0; pass < 2; pass++) {
    for (int i = 0; i < block->children_num; i++) {
      const oconfig_item_t *item = &block->children[i];
      const struct option *option =
          find_option(options, item->key, context->error);

      if (!option)
        return -EINVAL;
      if (option->early != (pass == 0))
        continue;

      int status = option->single && (seen & BIT(option - options))
                       ? fail(context->error, EINVAL, "may be given only once")
                       : apply(context, option, item);
      if (status < 0)
        return fail_at(context, status, option, item);
      seen |= BIT(option - options);
    }
  }
  return 0;
}
