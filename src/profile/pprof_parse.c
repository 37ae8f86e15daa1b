// SPDX-License-Identifier: MIT
#include "profile/pprof.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "profile/gunzip.h"
#include "profile/profile.pb-c.h"
#include "profile/store.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* Two bytes on the wire can ask for a hundred. */
#define MAX_DECODED_BYTES ((size_t)512 << 20)

struct pprof_parser {
  struct arena arena;
  size_t decoded_bytes;
  bool out_of_memory;
  const Pprof__Profile *wire;
  const char **strings;
  bool bad_string;
  int64_t factors[PROFILE_MAX_TYPES];        /* from their units to ours */
  struct map mappings, functions, locations; /* their ids to ours */
  struct profile *profile;
  struct error *error;
};

static int too_large(struct error *error, size_t limit, const char *when) {
  return fail(error, EFBIG, "the profile is too large: over %zu MiB %s",
              limit >> 20, when);
}

static void *take(void *context, size_t size) {
  struct pprof_parser *parser = context;

  parser->decoded_bytes += size + sizeof(uint64_t);
  if (parser->decoded_bytes > MAX_DECODED_BYTES)
    return NULL;

  void *memory = arena_take(&parser->arena, size);
  parser->out_of_memory |= !memory;
  return memory;
}

static void keep(void *context, void *memory) {
  (void)context;
  (void)memory;
}

static int why_not(struct pprof_parser *parser) {
  if (parser->out_of_memory)
    return fail_errno(parser->error, -ENOMEM);
  if (parser->decoded_bytes > MAX_DECODED_BYTES)
    return too_large(parser->error, MAX_DECODED_BYTES, "once decoded");
  return fail(parser->error, EINVAL, "not a pprof profile");
}

static int decode(struct pprof_parser *parser, const void *data, size_t size) {
  ProtobufCAllocator allocator = {take, keep, parser};
  const Pprof__Profile *wire = pprof__profile__unpack(&allocator, size, data);

  if (!wire || !wire->n_types || !wire->n_strings || wire->strings[0].len)
    return why_not(parser);
  parser->wire = wire;
  parser->strings = take(parser, wire->n_strings * sizeof(char *));
  if (!parser->strings)
    return why_not(parser);
  for (size_t i = 0; i < wire->n_strings; i++) {
    size_t length = MIN(wire->strings[i].len, PROFILE_MAX_STRING);
    char *text = take(parser, length + 1);

    if (!text)
      return why_not(parser);
    /* A NUL must not end the name: make it a byte that will be repaired. */
    for (size_t j = 0; j < length; j++)
      text[j] =
          (char)(wire->strings[i].data[j] ? wire->strings[i].data[j] : 0xff);
    parser->strings[i] = text;
  }
  return 0;
}

static const char *text_at(struct pprof_parser *parser, int64_t index) {
  if (index >= 0 && (uint64_t)index < parser->wire->n_strings)
    return parser->strings[index];
  parser->bad_string = true;
  return "";
}

static int define(struct pprof_parser *parser, struct map *ids,
                  const char *kind, uint64_t theirs, uint32_t ours) {
  if (theirs == 0 || map_get(ids, theirs))
    return fail(parser->error, EINVAL,
                "corrupt profile: %s id %" PRIu64 " is 0 or used twice", kind,
                theirs);

  uint32_t *id = arena_copy(&parser->arena, &ours, sizeof(ours));
  if (!id || map_put(ids, theirs, id) < 0)
    return fail_errno(parser->error, -ENOMEM);
  return 0;
}

static int resolve(struct pprof_parser *parser, const struct map *ids,
                   const char *kind, uint64_t theirs, uint32_t *ret) {
  const uint32_t *id = map_get(ids, theirs);

  if (!id)
    return fail(parser->error, EINVAL,
                "corrupt profile: there is no %s %" PRIu64, kind, theirs);
  *ret = *id;
  return 0;
}

static int check_count(struct pprof_parser *parser, size_t count, size_t limit,
                       const char *what) {
  if (count > limit)
    return fail(parser->error, EFBIG,
                "the profile is too large: it has over %zu %s", limit, what);
  return 0;
}

/*
 * Replaces a unit of time by nanoseconds, and one of size by bytes. Returns
 * what its values must be multiplied by.
 */
static int64_t convert_unit(const char **unit) {
  static const struct {
    const char *names, *ours;
    int64_t factor;
  } units[] = {
      {"nanoseconds nanosecond ns", "nanoseconds", 1},
      {"microseconds microsecond us µs μs", "nanoseconds", NS_PER_US},
      {"milliseconds millisecond ms", "nanoseconds", NS_PER_MS},
      {"seconds second sec s", "nanoseconds", NS_PER_SECOND},
      {"minutes minute", "nanoseconds", 60 * NS_PER_SECOND},
      {"hours hour hr", "nanoseconds", 3600 * NS_PER_SECOND},
      {"bytes byte b", "bytes", 1},
      {"kilobytes kilobyte kbyte kb", "bytes", 1 << 10},
      {"megabytes megabyte mbyte mb", "bytes", 1 << 20},
      {"gigabytes gigabyte gbyte gb", "bytes", 1 << 30},
  };
  char lower[32];

  text_format(lower, sizeof(lower), "%s", *unit);
  text_lower(lower);
  for (size_t i = 0; i < COUNT_OF(units); i++) {
    if (text_has_word(units[i].names, " ", lower)) {
      *unit = units[i].ours;
      return units[i].factor;
    }
  }
  return 1;
}

static int read_types(struct pprof_parser *parser) {
  const Pprof__Profile *wire = parser->wire;
  struct profile *profile = parser->profile;
  int status = 0;

  for (size_t i = 0; status == 0 && i < wire->n_types; i++) {
    const char *unit = text_at(parser, wire->types[i]->unit);

    parser->factors[i] = convert_unit(&unit);
    status =
        profile_add_type(profile, text_at(parser, wire->types[i]->name), unit);
  }
  profile->period = wire->period;
  if (status < 0 || !wire->period_type)
    return status;

  const char *unit = text_at(parser, wire->period_type->unit);
  if (__builtin_mul_overflow(wire->period, convert_unit(&unit),
                             &profile->period))
    profile->period = 0;
  return profile_set_period_type(
      profile, text_at(parser, wire->period_type->name), unit);
}

static int read_header(struct pprof_parser *parser) {
  const Pprof__Profile *wire = parser->wire;
  struct profile *profile = parser->profile;

  int status =
      check_count(parser, wire->n_types, PROFILE_MAX_TYPES, "sample types");
  if (status < 0)
    return status;
  if (wire->duration < 0)
    return fail(parser->error, EINVAL, "corrupt profile: a negative duration");
  status = read_types(parser);
  for (size_t i = 0;
       status == 0 && i < MIN(wire->n_comments, PROFILE_MAX_COMMENTS); i++)
    status = profile_comment(profile, "%s", text_at(parser, wire->comments[i]));

  int chosen = profile_find_type(profile, text_at(parser, wire->default_type));
  if (chosen >= 0)
    profile->default_type = (size_t)chosen;
  profile->time = wire->time;
  profile->duration = wire->duration;
  return status < 0 ? fail_errno(parser->error, status) : 0;
}

static int read_mapping(struct pprof_parser *parser,
                        const Pprof__Mapping *wire) {
  struct profile_mapping mapping = {wire->start, wire->limit, wire->offset,
                                    text_at(parser, wire->file),
                                    text_at(parser, wire->build_id)};

  return define(parser, &parser->mappings, "mapping", wire->id,
                profile_add_mapping(parser->profile, &mapping));
}

static int read_function(struct pprof_parser *parser,
                         const Pprof__Function *wire) {
  struct profile_function function = {
      text_at(parser, wire->name), text_at(parser, wire->system_name),
      text_at(parser, wire->file), wire->start_line};

  return define(parser, &parser->functions, "function", wire->id,
                profile_add_function(parser->profile, &function));
}

static int read_location(struct pprof_parser *parser,
                         const Pprof__Location *wire) {
  struct profile_line lines[PROFILE_MAX_LINES];
  struct profile_location location = {.address = wire->address,
                                      .nr_lines = (uint32_t)wire->n_lines,
                                      .lines = lines};

  int status = check_count(parser, wire->n_lines, PROFILE_MAX_LINES,
                           "functions inlined in one place");
  if (status == 0 && wire->mapping)
    status = resolve(parser, &parser->mappings, "mapping", wire->mapping,
                     &location.mapping);
  for (size_t i = 0; status == 0 && i < wire->n_lines; i++) {
    int64_t line = wire->lines[i]->line;

    lines[i].line = line > 0 && line <= UINT32_MAX ? (uint32_t)line : 0;
    status = resolve(parser, &parser->functions, "function",
                     wire->lines[i]->function, &lines[i].function);
  }
  if (status < 0)
    return status;
  return define(parser, &parser->locations, "location", wire->id,
                profile_add_location(parser->profile, &location));
}

static int read_sample(struct pprof_parser *parser, const Pprof__Sample *wire) {
  struct profile_label labels[PROFILE_MAX_LABELS];
  uint32_t stack[PROFILE_MAX_DEPTH];
  int64_t values[PROFILE_MAX_TYPES];

  if (wire->n_values != parser->profile->nr_types)
    return fail(parser->error, EINVAL,
                "corrupt profile: a sample has %zu values for %zu types",
                wire->n_values, parser->profile->nr_types);

  int status = check_count(parser, wire->n_stack, PROFILE_MAX_DEPTH,
                           "frames in one stack");
  if (status == 0)
    status = check_count(parser, wire->n_labels, PROFILE_MAX_LABELS,
                         "labels on one sample");
  for (size_t i = 0; status == 0 && i < wire->n_stack; i++)
    status = resolve(parser, &parser->locations, "location", wire->stack[i],
                     &stack[i]);
  if (status < 0)
    return status;
  for (size_t i = 0; i < wire->n_labels; i++) {
    const Pprof__Label *label = wire->labels[i];

    labels[i] = (struct profile_label){
        text_at(parser, label->key), text_at(parser, label->text),
        text_at(parser, label->unit), label->number};
  }
  for (size_t i = 0; i < wire->n_values; i++)
    if (__builtin_mul_overflow(wire->values[i], parser->factors[i], &values[i]))
      status = -ERANGE;
  if (status == 0)
    status = profile_add_sample(
        parser->profile,
        &(struct profile_sample){stack, labels, values, (uint32_t)wire->n_stack,
                                 (uint32_t)wire->n_labels});
  if (status == -ERANGE)
    return fail(parser->error, EINVAL, "corrupt profile: its values overflow");
  return status < 0 ? fail_errno(parser->error, status) : 0;
}

static int read_all(struct pprof_parser *parser) {
  const Pprof__Profile *wire = parser->wire;

  parser->profile = profile_new();
  if (!parser->profile)
    return fail_errno(parser->error, -ENOMEM);
  parser->profile->max_bytes = PROFILE_MAX_READ_BYTES;

  int status = read_header(parser);
  for (size_t i = 0; status == 0 && i < wire->n_mappings; i++)
    status = read_mapping(parser, wire->mappings[i]);
  for (size_t i = 0; status == 0 && i < wire->n_functions; i++)
    status = read_function(parser, wire->functions[i]);
  for (size_t i = 0; status == 0 && i < wire->n_locations; i++)
    status = read_location(parser, wire->locations[i]);
  for (size_t i = 0; status == 0 && i < wire->n_samples; i++)
    status = read_sample(parser, wire->samples[i]);
  if (status == 0 && parser->bad_string)
    return fail(parser->error, EINVAL,
                "corrupt profile: a name is not in the string table");
  if (status == 0 && parser->profile->full)
    return too_large(parser->error, parser->profile->max_bytes, "in memory");
  return status;
}

int pprof_parse(const void *data, size_t size, struct profile **ret,
                struct error *error) {
  struct pprof_parser parser = {.error = error};
  bytes_t plain = {0};
  int status;

  if (size == 0)
    return fail(error, EINVAL, "empty, and so not a profile");
  if (size > PPROF_MAX_BYTES)
    return too_large(error, PPROF_MAX_BYTES, "as a file");
  if (is_gzip(data, size)) {
    status = gunzip(data, size, PPROF_MAX_BYTES, &plain, error);
    if (status == 0)
      status = decode(&parser, plain.items, plain.count);
    free(plain.items);
  } else {
    status = decode(&parser, data, size);
  }
  if (status == 0)
    status = read_all(&parser);
  map_done(&parser.mappings);
  map_done(&parser.functions);
  map_done(&parser.locations);
  arena_done(&parser.arena);
  if (status < 0)
    profile_free(parser.profile);
  else
    *ret = parser.profile;
  return status;
}
