// SPDX-License-Identifier: MIT
#include "why/evidence.h"

#include "base/json_members.h"

#include <stdarg.h>
#include <stddef.h>
#include <string.h>

const char *const activity_names[NR_ACTIVITIES] = {
    "running", "faulting",  "reclaiming", "paging",    "disk",
    "lock",    "network",   "sleep",      "full_pipe", "stopped",
    "other",   "listening", "idle"};

// clang-format off
#define FIELD(tag, member)                                                     \
  {#member, offsetof(struct tag, member),                                      \
   _Generic(((struct tag *)0)->member,                                         \
            double: FIELD_NUMBER, char *: FIELD_TEXT, bool: FIELD_FLAG)}

const struct evidence_field evidence_fields[] = {
    FIELD(evidence, target), FIELD(evidence, argument),
    FIELD(evidence, seconds), FIELD(evidence, has_ended),
    FIELD(evidence, running), FIELD(evidence, waiting),
    FIELD(evidence, limited), FIELD(evidence, waiting_others),
    FIELD(evidence, waiting_kernel), FIELD(evidence, waiting_unexplained),
    FIELD(evidence, waiting_brief), FIELD(evidence, allowed_cpus),
    FIELD(evidence, stolen),
    FIELD(evidence, cpu_some), FIELD(evidence, cpu_full),
    FIELD(evidence, memory_some), FIELD(evidence, io_some),
    FIELD(evidence, limit_cgroup), FIELD(evidence, limit_is_above),
    FIELD(evidence, limit_cpus), FIELD(evidence, limit_reached),
    FIELD(evidence, throttled),
    FIELD(evidence, memory_usage), FIELD(evidence, memory_limit),
    FIELD(evidence, swap), FIELD(evidence, major_faults),
    FIELD(evidence, oom_kills),
    FIELD(evidence, read_bytes), FIELD(evidence, write_bytes),
    FIELD(evidence, cycles), FIELD(evidence, instructions),
    FIELD(evidence, cache_misses),
    FIELD(evidence, has_cpu_profile), FIELD(evidence, has_wait_profile),
    {0}};

const struct evidence_field activity_fields[] = {
    FIELD(activity_total, time), FIELD(activity_total, count),
    FIELD(activity_total, dedicated),
    {0}};

const struct evidence_field place_fields[] = {
    FIELD(place, function), FIELD(place, time), FIELD(place, count),
    FIELD(place, threads), FIELD(place, dedicated), FIELD(place, process),
    FIELD(place, caller), FIELD(place, callee), FIELD(place, file),
    FIELD(place, line),
    {0}};

const struct evidence_field neighbour_fields[] = {
    FIELD(seen_neighbour, name), FIELD(seen_neighbour, argument),
    FIELD(seen_neighbour, caused), FIELD(seen_neighbour, function),
    FIELD(seen_neighbour, process), FIELD(seen_neighbour, function_share),
    {0}};

const struct evidence_field earlier_fields[] = {
    FIELD(earlier_profile, seconds_ago), FIELD(earlier_profile, time), FIELD(earlier_profile, count),
    {0}};
// clang-format on

struct evidence *evidence_new(void) {
  struct evidence *evidence = calloc(1, sizeof(*evidence));

  for (const struct evidence_field *field = evidence_fields;
       evidence && field->name; field++)
    if (field->type == FIELD_NUMBER)
      memcpy((char *)evidence + field->offset, &(double){NAN}, sizeof(double));
  return evidence;
}

void evidence_note_unseen(struct evidence *evidence, const char *format, ...) {
  va_list args;

  if (evidence->nr_unseen == MAX_UNSEEN)
    return;

  char *note = evidence->unseen[evidence->nr_unseen];
  va_start(args, format);
  vsnprintf(note, sizeof(*evidence->unseen), format, args);
  va_end(args);
  for (size_t i = 0; i < evidence->nr_unseen; i++)
    if (strcmp(evidence->unseen[i], note) == 0)
      return;
  evidence->nr_unseen++;
}

/* Opens an object, and writes the fields that are known. */
static void open_with(yajl_gen json, const struct evidence_field *fields,
                      const void *object) {
  yajl_gen_map_open(json);
  for (const struct evidence_field *field = fields; field->name; field++) {
    const void *member = (const char *)object + field->offset;

    if (field->type == FIELD_NUMBER)
      put_number(json, field->name, *(const double *)member);
    else if (field->type == FIELD_FLAG)
      put_bool(json, field->name, *(const bool *)member);
    else if (*(const char *)member)
      put_string(json, field->name, member);
  }
}

static void put_activity(yajl_gen json, const struct activity_total *total) {
  open_with(json, activity_fields, total);
  open_array(json, "places");
  for (size_t i = 0; i < total->nr_places; i++) {
    open_with(json, place_fields, &total->places[i]);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}

static void put_past(yajl_gen json, const struct earlier_profile *past,
                     size_t nr_places) {
  open_with(json, earlier_fields, past);
  open_array(json, "shares");
  for (size_t i = 0; i < nr_places; i++)
    json_put_number(json, past->shares[i]);
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}

void evidence_put(yajl_gen json, const struct evidence *evidence) {
  open_with(json, evidence_fields, evidence);
  open_object(json, "activities");
  for (size_t i = 0; i < NR_ACTIVITIES; i++) {
    if (!evidence->activities[i].nr_places)
      continue;
    json_put_string(json, activity_names[i]);
    put_activity(json, &evidence->activities[i]);
  }
  yajl_gen_map_close(json);
  open_array(json, "neighbours");
  for (size_t i = 0; i < evidence->nr_neighbours; i++) {
    open_with(json, neighbour_fields, &evidence->neighbours[i]);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  open_array(json, "earlier");
  for (size_t i = 0; i < evidence->nr_earlier; i++)
    put_past(json, &evidence->earlier[i],
             evidence->activities[ACTIVITY_RUNNING].nr_places);
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}
