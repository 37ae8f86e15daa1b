// SPDX-License-Identifier: MIT
#include "plugin/options.h"

#include "base/text.h"

#include <strings.h>

const char *string_at(const oconfig_item_t *item, int index) {
  return index < item->values_num &&
                 item->values[index].type == OCONFIG_TYPE_STRING
             ? item->values[index].value.string
             : NULL;
}

int get_boolean(struct context *context, const oconfig_item_t *item,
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

static double number_of(const oconfig_item_t *item) {
  return item->values_num == 1 && item->values[0].type == OCONFIG_TYPE_NUMBER
             ? item->values[0].value.number
             : -1;
}

int get_count_to(struct context *context, const oconfig_item_t *item, int least,
                 int most, size_t *ret) {
  double number = number_of(item);

  if (number < least || number > most || number > floor(number))
    return fail(context->error, EINVAL,
                "takes a whole number from %d to %d, without quotes", least,
                most);
  *ret = (size_t)number;
  return 0;
}

int get_count(struct context *context, const oconfig_item_t *item, int least,
              size_t *ret) {
  return get_count_to(context, item, least, MAX_COUNT, ret);
}

int get_number(struct context *context, const oconfig_item_t *item,
               double least, double most, double *ret) {
  double number = number_of(item);

  if (number < least || number > most)
    return fail(context->error, EINVAL,
                "takes a number from %g to %g, without quotes", least, most);
  *ret = number;
  return 0;
}

int get_path(struct context *context, const char *text, char ret[PATH_MAX]) {
  if (*text != '/' || !text_format(ret, PATH_MAX, "%s", text))
    return fail(context->error, EINVAL, "takes an absolute path");
  if (strchr(" \t\r", text[strlen(text) - 1]))
    return fail(context->error, EINVAL, "the path ends with a space");
  for (size_t length = strlen(ret); length > 1 && ret[length - 1] == '/';)
    ret[--length] = '\0';
  return 0;
}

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

  if (option->is_block && option->names_place)
    return status;
  if (option->is_block && option->single)
    return fail_in(context->error, status, "<%s>", option->name);
  if (option->is_block)
    return fail_in(context->error, status, "<%s \"%s\">", option->name,
                   first ? first : "");
  if (!first || option->names_place ||
      (option->each_string && item->values_num > 1))
    return fail_in(context->error, status, "%s", option->name);
  return fail_in(context->error, status, "%s \"%s\"", option->name, first);
}

int read_options(struct context *context, const oconfig_item_t *block,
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
