// SPDX-License-Identifier: MIT
/* The options of <Profile>. */
#include "base/text.h"
#include "plugin/options.h"

#include <unistd.h>

#define LEAST_MEMORY_MIB 64

/* Serving */

static int read_listen(struct context *context, const oconfig_item_t *item) {
  const char *host = string_at(item, 0), *port = string_at(item, 1);
  char number[32];

  if (!host || item->values_num != 2 ||
      item->values[1].type == OCONFIG_TYPE_BOOLEAN)
    return fail(context->error, EINVAL,
                "takes an address and a port: \"127.0.0.1\" \"6060\"");
  if (!port)
    text_format(number, sizeof(number), "%g", item->values[1].value.number);
  return address_parse(host, port ? port : number, &context->profile->address,
                       context->error);
}

static int read_token_file(struct context *context, const char *text) {
  char path[PATH_MAX];
  int status = get_path(context, text, path);

  return status < 0
             ? status
             : token_load(path, &context->profile->token, context->error);
}

static int get_readable(struct context *context, const char *text,
                        char ret[PATH_MAX]) {
  int status = get_path(context, text, ret);

  return status == 0 && access(ret, R_OK) < 0
             ? fail_errno(context->error, -errno)
             : status;
}

static int read_anonymous(struct context *context, const oconfig_item_t *item) {
  return get_boolean(context, item, &context->profile->allow_anonymous);
}

static int read_cert_file(struct context *context, const char *text) {
  return get_readable(context, text, context->profile->cert_file);
}

static int read_key_file(struct context *context, const char *text) {
  return get_readable(context, text, context->profile->key_file);
}

static int read_max_seconds(struct context *context,
                            const oconfig_item_t *item) {
  return get_count_to(context, item, 1, PROFILE_MAX_SECONDS,
                      &context->profile->max_seconds);
}

static int read_connections(struct context *context,
                            const oconfig_item_t *item) {
  return get_count_to(context, item, 1, PROFILE_MAX_CONNECTIONS,
                      &context->profile->max_connections);
}

/* Recordings */

static int read_command(struct context *context, const char *text) {
  return get_path(context, text, context->profile->command);
}

static int read_recordings(struct context *context,
                           const oconfig_item_t *item) {
  return get_count_to(context, item, 1, PROFILE_MAX_RECORDINGS,
                      &context->profile->max_recordings);
}

static int read_memory(struct context *context, const oconfig_item_t *item) {
  return get_count_to(context, item, LEAST_MEMORY_MIB, MAX_COUNT,
                      &context->profile->max_memory_mib);
}

static int read_timeout(struct context *context, const oconfig_item_t *item) {
  return get_count_to(context, item, 1, PROFILE_MAX_SECONDS,
                      &context->profile->timeout);
}

static int read_slowdown(struct context *context, const oconfig_item_t *item) {
  return get_count_to(context, item, 1, 100, &context->profile->max_slowdown);
}

static int read_debuginfod(struct context *context, const char *text) {
  text_format(context->profile->debuginfod,
              sizeof(context->profile->debuginfod), "%s", text);
  return debuginfod_check_urls(text, context->error);
}

/* Recording on a notification */

static int read_triggered(struct context *context, const oconfig_item_t *item) {
  return get_boolean(context, item, &context->profile->on_notification);
}

static int read_directory(struct context *context, const char *text) {
  return get_path(context, text, context->profile->directory);
}

static int read_seconds(struct context *context, const oconfig_item_t *item) {
  return get_count_to(context, item, 1, PROFILE_MAX_SECONDS,
                      &context->profile->record_seconds);
}

static int read_cool_down(struct context *context, const oconfig_item_t *item) {
  return get_count_to(context, item, 1, MAX_COUNT,
                      &context->profile->cool_down);
}

static int read_budget(struct context *context, const oconfig_item_t *item) {
  return get_count_to(context, item, 1, MAX_COUNT,
                      &context->profile->max_directory_mib);
}

/* The history */

static int read_continuous(struct context *context,
                           const oconfig_item_t *item) {
  return get_boolean(context, item, &context->profile->continuous);
}

static int read_frequency(struct context *context, const oconfig_item_t *item) {
  return get_count_to(context, item, 1, PROFILE_MAX_CONTINUOUS_FREQUENCY,
                      &context->profile->continuous_frequency);
}

static int read_history_size(struct context *context,
                             const oconfig_item_t *item) {
  return get_count_to(context, item, 1, MAX_COUNT,
                      &context->profile->max_history_mib);
}

static int check(const struct profile_settings *settings, struct error *error) {
  static const struct option_names names = {
      "Listen",     "TokenFile", "AllowAnonymous true", "CertFile", "KeyFile",
      "Continuous", "Directory"};

  if (!settings->address.size && !settings->on_notification &&
      !settings->continuous)
    return fail(error, EINVAL,
                "does nothing without Listen or OnNotification true or "
                "Continuous true");
  return profile_settings_check(settings, &names, error);
}

int read_profile(struct context *context, const oconfig_item_t *item) {
  static const struct option options[] = {
      {"Listen", .whole = read_listen, .single = true},
      {"TokenFile", .each_string = read_token_file, .single = true},
      {"AllowAnonymous", .whole = read_anonymous, .single = true},
      {"CertFile", .each_string = read_cert_file, .single = true},
      {"KeyFile", .each_string = read_key_file, .single = true},
      {"MaxSeconds", .whole = read_max_seconds, .single = true},
      {"MaxConnections", .whole = read_connections, .single = true},
      {"Command", .each_string = read_command, .single = true},
      {"MaxRecordings", .whole = read_recordings, .single = true},
      {"MaxMemory", .whole = read_memory, .single = true},
      {"Timeout", .whole = read_timeout, .single = true},
      {"MaxSlowdown", .whole = read_slowdown, .single = true},
      {"Debuginfod", .each_string = read_debuginfod, .single = true},
      {"OnNotification", .whole = read_triggered, .single = true},
      {"Directory", .each_string = read_directory, .single = true},
      {"RecordSeconds", .whole = read_seconds, .single = true},
      {"CoolDown", .whole = read_cool_down, .single = true},
      {"MaxDirectorySize", .whole = read_budget, .single = true},
      {"Continuous", .whole = read_continuous, .single = true},
      {"ContinuousFrequency", .whole = read_frequency, .single = true},
      {"MaxHistorySize", .whole = read_history_size, .single = true},
      {0},
  };
  struct profile_settings *settings = context->profile;

  if (settings->enabled)
    return fail(context->error, EINVAL, "may be given only once");
  if (item->values_num > 0)
    return fail(context->error, EINVAL, "is a block, and takes no argument");
  *settings = PROFILE_DEFAULTS;

  int status = read_options(context, item, options);
  return status < 0 ? status : check(settings, context->error);
}
