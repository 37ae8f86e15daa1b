// SPDX-License-Identifier: MIT
#include "profile/profile.h"

#include "base/text.h"
#include "profile/store.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

struct profile_store {
  struct arena arena;
  struct index strings, mappings, functions, locations, samples;
  size_t bytes;
  bool in_reserve; /* what is being added must fit */

  /* The sum of all values without their signs: no other sum can overflow. */
  int64_t magnitudes[PROFILE_MAX_TYPES];
};

struct string {
  uint32_t index;
  char text[];
};

/* Accounts for a new item, in an array that may be half empty, and its data. */
static bool has_room(struct profile *profile, size_t item, size_t data) {
  struct profile_store *store = profile->store;
  size_t bytes = store->bytes + 2 * item + data + INDEX_BYTES_PER_ID;

  if (bytes > profile->max_bytes && !store->in_reserve)
    return false;
  store->bytes = bytes;
  return true;
}

static uint32_t no_room(struct profile *profile) {
  profile->full = true;
  return 0;
}

/* Appends an item to one of the arrays and to its index. Gives its id, or 0. */
#define enter(profile, kind, hash, item)                                       \
  (array_reserve(&(profile)->kind, 1) == 0 &&                                  \
           index_add(&(profile)->store->kind, hash,                            \
                     (uint32_t)(profile)->kind.count + 1) == 0                 \
       ? ((profile)->kind.items[(profile)->kind.count] = (item),               \
          (uint32_t)++(profile)->kind.count)                                   \
       : no_room(profile))

#define FOREACH_CANDIDATE(id, profile, kind, hash)                             \
  for (size_t cursor = 0, id;                                                  \
       (id = index_next(&(profile)->store->kind, hash, &cursor));)

/* Replaces *text by the profile's own copy. */
static bool intern(struct profile *profile, const char **text) {
  char repaired[PROFILE_MAX_STRING];
  size_t size = utf8_repair(*text ? *text : "", repaired, sizeof(repaired)) + 1;
  uint64_t hash = hash_bytes(0, repaired, size);

  FOREACH_CANDIDATE(id, profile, strings, hash) {
    if (strcmp(profile->strings.items[id - 1], repaired) == 0) {
      *text = profile->strings.items[id - 1];
      return true;
    }
  }

  struct string *string = NULL;
  if (has_room(profile, sizeof(*text), sizeof(*string) + size + 7))
    string = arena_take(&profile->store->arena, sizeof(*string) + size);
  if (!string)
    return no_room(profile);
  string->index = (uint32_t)profile->strings.count;
  *text = memcpy(string->text, repaired, size);
  return enter(profile, strings, hash, *text);
}

static int intern_anyway(struct profile *profile, const char **text) {
  profile->store->in_reserve = true;
  bool done = intern(profile, text);
  profile->store->in_reserve = false;
  return done ? 0 : -ENOMEM;
}

uint32_t profile_string_index(const char *string) {
  return ((const struct string *)(string - offsetof(struct string, text)))
      ->index;
}

struct profile *profile_new(void) {
  struct profile *profile = calloc(1, sizeof(*profile));
  if (!profile)
    return NULL;

  profile->max_bytes = PROFILE_MAX_BYTES;
  profile->divisor = 1;
  profile->store = calloc(1, sizeof(*profile->store));
  /* This also makes "" the first string, as pprof demands. */
  if (!profile->store || profile_set_period_type(profile, "", "") < 0) {
    profile_free(profile);
    return NULL;
  }
  return profile;
}

void profile_free(struct profile *profile) {
  if (!profile)
    return;
  if (profile->store) {
    arena_done(&profile->store->arena);
    index_done(&profile->store->strings);
    index_done(&profile->store->mappings);
    index_done(&profile->store->functions);
    index_done(&profile->store->locations);
    index_done(&profile->store->samples);
  }
  free(profile->store);
  free(profile->strings.items);
  free(profile->comments.items);
  free(profile->mappings.items);
  free(profile->functions.items);
  free(profile->locations.items);
  free(profile->samples.items);
  free(profile);
}

static int set_type(struct profile *profile, struct profile_type *type,
                    const char *name, const char *unit) {
  if (intern_anyway(profile, &name) < 0 || intern_anyway(profile, &unit) < 0)
    return -ENOMEM;
  *type = (struct profile_type){name, unit};
  return 0;
}

int profile_add_type(struct profile *profile, const char *name,
                     const char *unit) {
  if (profile->samples.count)
    return -EBUSY;
  if (profile->nr_types == PROFILE_MAX_TYPES)
    return -E2BIG;

  int status =
      set_type(profile, &profile->types[profile->nr_types], name, unit);
  if (status == 0)
    profile->default_type = profile->nr_types++;
  return status;
}

int profile_set_period_type(struct profile *profile, const char *name,
                            const char *unit) {
  return set_type(profile, &profile->period_type, name, unit);
}

int profile_find_type(const struct profile *profile, const char *name) {
  for (size_t i = 0; i < profile->nr_types; i++)
    if (strcmp(profile->types[i].name, name) == 0)
      return (int)i;
  return -ENOENT;
}

int profile_comment(struct profile *profile, const char *format, ...) {
  char buffer[PROFILE_MAX_STRING];
  const char *text = buffer;
  va_list args;

  if (profile->comments.count == PROFILE_MAX_COMMENTS)
    return -E2BIG;
  va_start(args, format);
  vsnprintf(buffer, sizeof(buffer), format, args);
  va_end(args);
  if (intern_anyway(profile, &text) < 0)
    return -ENOMEM;
  ARRAY_FOREACH (known, &profile->comments)
    if (*known == text)
      return 0;
  return array_push(&profile->comments, text);
}

void profile_lead_with_comment(struct profile *profile) {
  const char **comments = profile->comments.items;
  const char *latest = comments[profile->comments.count - 1];

  memmove(comments + 1, comments,
          (profile->comments.count - 1) * sizeof(*comments));
  comments[0] = latest;
}

bool profile_is_half_full(const struct profile *profile) {
  return profile->store->bytes > profile->max_bytes / 2;
}

/* Mappings, functions, lines and labels have no padding: bytes are compared. */

uint32_t profile_add_mapping(struct profile *profile,
                             const struct profile_mapping *mapping) {
  struct profile_mapping own = *mapping;

  if (!intern(profile, &own.file) || !intern(profile, &own.build_id))
    return 0;

  uint64_t hash = hash_bytes(0, &own, sizeof(own));
  FOREACH_CANDIDATE(id, profile, mappings, hash) {
    if (memcmp(&profile->mappings.items[id - 1], &own, sizeof(own)) == 0)
      return (uint32_t)id;
  }
  if (!has_room(profile, sizeof(own), 0))
    return no_room(profile);
  return enter(profile, mappings, hash, own);
}

uint32_t profile_add_function(struct profile *profile,
                              const struct profile_function *function) {
  struct profile_function own = *function;

  if (!own.name || !*own.name)
    own.name =
        own.system_name && *own.system_name ? own.system_name : "<unknown>";
  if (!intern(profile, &own.name) || !intern(profile, &own.system_name) ||
      !intern(profile, &own.file))
    return 0;

  uint64_t hash = hash_bytes(0, &own, sizeof(own));
  FOREACH_CANDIDATE(id, profile, functions, hash) {
    if (memcmp(&profile->functions.items[id - 1], &own, sizeof(own)) == 0)
      return (uint32_t)id;
  }
  if (!has_room(profile, sizeof(own), 0))
    return no_room(profile);
  return enter(profile, functions, hash, own);
}

/* What pprof calls code without a symbol: "[libc.so.6]". */
static uint32_t add_nameless(struct profile *profile, uint32_t mapping) {
  char name[PROFILE_MAX_STRING] = "";

  if (mapping && *profile->mappings.items[mapping - 1].file)
    text_format(name, sizeof(name), "[%s]",
                basename(profile->mappings.items[mapping - 1].file));
  return profile_add_function(profile,
                              &(struct profile_function){.name = name});
}

uint32_t profile_add_location(struct profile *profile,
                              const struct profile_location *location) {
  struct profile_location own = *location;
  struct profile_line nameless = {0};

  if (own.nr_lines == 0) {
    nameless.function = add_nameless(profile, own.mapping);
    own.lines = &nameless;
    own.nr_lines = 1;
  }
  if (own.nr_lines > PROFILE_MAX_LINES)
    return no_room(profile);
  for (size_t i = 0; i < own.nr_lines; i++)
    if (!own.lines[i].function)
      return 0;

  size_t size = own.nr_lines * sizeof(*own.lines);
  uint64_t hash = hash_bytes(own.address * 31 + own.mapping, own.lines, size);
  FOREACH_CANDIDATE(id, profile, locations, hash) {
    const struct profile_location *known = &profile->locations.items[id - 1];

    if (known->address == own.address && known->mapping == own.mapping &&
        known->nr_lines == own.nr_lines &&
        memcmp(known->lines, own.lines, size) == 0)
      return (uint32_t)id;
  }
  if (!has_room(profile, sizeof(own), size))
    return no_room(profile);
  own.lines = arena_copy(&profile->store->arena, own.lines, size);
  return own.lines ? enter(profile, locations, hash, own) : no_room(profile);
}

uint32_t profile_add_frame(struct profile *profile, uint32_t mapping,
                           const char *name) {
  struct profile_line line = {
      profile_add_function(profile, &(struct profile_function){.name = name}),
      0};

  return profile_add_location(
      profile, &(struct profile_location){
                   .mapping = mapping, .nr_lines = 1, .lines = &line});
}

static int compare_labels(const void *left, const void *right) {
  const struct profile_label *a = left, *b = right;

  if (a->key != b->key)
    return strcmp(a->key, b->key);
  return a->text != b->text ? strcmp(a->text, b->text)
                            : ORDER(a->number, b->number);
}

static bool intern_labels(struct profile *profile,
                          const struct profile_sample *sample,
                          struct profile_label *ret) {
  for (size_t i = 0; i < sample->nr_labels; i++) {
    struct profile_label label = sample->labels[i];

    if (label.text && *label.text)
      label = (struct profile_label){.key = label.key, .text = label.text};
    if (!intern(profile, &label.key) || !intern(profile, &label.text) ||
        !intern(profile, &label.unit))
      return false;
    ret[i] = label;
  }
  qsort(ret, sample->nr_labels, sizeof(*ret), compare_labels);
  return true;
}

/* The id of the sample with this stack and these labels; a new one holds 0s. */
static uint32_t find_sample(struct profile *profile,
                            const struct profile_sample *sample) {
  struct profile_label labels[PROFILE_MAX_LABELS];
  size_t stack_size = sample->depth * sizeof(*sample->stack);
  size_t labels_size = sample->nr_labels * sizeof(*labels);
  size_t values_size = profile->nr_types * sizeof(*sample->values);
  size_t frames = 1; /* inlined ones count: whoever draws them needs room */

  for (size_t i = 0; i < sample->depth; i++) {
    if (!sample->stack[i])
      return 0;
    frames += profile->locations.items[sample->stack[i] - 1].nr_lines;
  }
  if (!intern_labels(profile, sample, labels))
    return 0;

  uint64_t hash =
      hash_bytes(hash_bytes(0, sample->stack, stack_size), labels, labels_size);
  FOREACH_CANDIDATE(id, profile, samples, hash) {
    const struct profile_sample *known = &profile->samples.items[id - 1];

    if (known->depth == sample->depth &&
        known->nr_labels == sample->nr_labels &&
        (!stack_size || memcmp(known->stack, sample->stack, stack_size) == 0) &&
        memcmp(known->labels, labels, labels_size) == 0)
      return (uint32_t)id;
  }
  if (!has_room(profile, sizeof(*sample),
                frames * sizeof(*sample->stack) + labels_size + values_size))
    return no_room(profile);

  struct arena *arena = &profile->store->arena;
  struct profile_sample own = *sample;
  own.stack = arena_copy(arena, sample->stack, stack_size);
  own.labels = arena_copy(arena, labels, labels_size);
  own.values = arena_take(arena, values_size);
  if (!own.stack || !own.labels || !own.values)
    return no_room(profile);
  return enter(profile, samples, hash, own);
}

static uint32_t find_overflow(struct profile *profile) {
  profile->full = profile->store->in_reserve = true;

  uint32_t frame = profile_add_frame(profile, 0, PROFILE_FULL);
  uint32_t id = find_sample(
      profile, &(struct profile_sample){.stack = &frame, .depth = 1});
  profile->store->in_reserve = false;
  return id;
}

int profile_add_sample(struct profile *profile,
                       const struct profile_sample *sample) {
  int64_t *magnitudes = profile->store->magnitudes;

  if (sample->depth > PROFILE_MAX_DEPTH ||
      sample->nr_labels > PROFILE_MAX_LABELS)
    return -E2BIG;
  for (size_t i = 0; i < profile->nr_types; i++)
    if (sample->values[i] == INT64_MIN ||
        llabs(sample->values[i]) > INT64_MAX - magnitudes[i])
      return -ERANGE;

  uint32_t id = find_sample(profile, sample);
  if (!id)
    id = find_overflow(profile);
  if (!id)
    return -ENOMEM;

  profile->latest_sample = id;

  int64_t *sums = (int64_t *)profile->samples.items[id - 1].values;
  for (size_t i = 0; i < profile->nr_types; i++) {
    sums[i] += sample->values[i];
    magnitudes[i] += llabs(sample->values[i]);
  }
  return 0;
}

bool profile_is_idle(const struct profile_sample *sample) {
  const char *wait = profile_label_text(sample, PROFILE_WAIT);

  return wait && strcmp(wait, PROFILE_IDLE) == 0;
}

int profile_amend(struct profile *profile, uint32_t id, size_t type,
                  int64_t change) {
  int64_t *magnitude = &profile->store->magnitudes[type];
  int64_t *value = (int64_t *)&profile->samples.items[id - 1].values[type];

  if (change == INT64_MIN || llabs(change) > INT64_MAX - *magnitude)
    return -ERANGE;
  *magnitude -= llabs(*value);
  *value += change;
  *magnitude += llabs(*value);
  return 0;
}

int profile_scale(struct profile *profile, size_t type, double factor) {
  int64_t *magnitude = &profile->store->magnitudes[type];

  if (!(fabs(factor) * (double)*magnitude < 0x1p62))
    return -ERANGE;
  *magnitude = 0;
  ARRAY_FOREACH (sample, &profile->samples) {
    int64_t *value = (int64_t *)&sample->values[type];

    *value = llround(factor * (double)*value);
    *magnitude += llabs(*value);
  }
  return 0;
}

int64_t profile_total(const struct profile *profile, size_t type) {
  int64_t total = 0;

  ARRAY_FOREACH (sample, &profile->samples)
    total += sample->values[type];
  return total;
}

int64_t profile_magnitude(const struct profile *profile, size_t type) {
  return profile->store->magnitudes[type];
}

bool profile_in_kernel(const struct profile *profile,
                       const struct profile_location *location) {
  return location->mapping &&
         strcmp(profile->mappings.items[location->mapping - 1].file,
                PROFILE_KERNEL) == 0;
}

int64_t profile_label_number(const struct profile_sample *sample,
                             const char *key) {
  for (size_t i = 0; i < sample->nr_labels; i++)
    if (strcmp(sample->labels[i].key, key) == 0)
      return sample->labels[i].number;
  return 0;
}

const char *profile_label_text(const struct profile_sample *sample,
                               const char *key) {
  for (size_t i = 0; i < sample->nr_labels; i++)
    if (*sample->labels[i].text && strcmp(sample->labels[i].key, key) == 0)
      return sample->labels[i].text;
  return NULL;
}
