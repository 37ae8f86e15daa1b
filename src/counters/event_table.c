// SPDX-License-Identifier: MIT
/* From the members of an event in JSON to perf's terms. */
#include "counters/event_table.h"

#include "base/text.h"
#include "counters/pmu.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define DESCRIPTION_SIZE 128

struct renaming {
  const char *theirs, *ours;
};

/* The members that become a term of the same value, unless that is 0. */
static const struct renaming fields[] = {
    {"CounterMask", "cmask"},
    {"EdgeDetect", "edge"},
    {"Invert", "inv"},
    {"AnyThread", "any"},
    {"Equal", "eq"},
    {"PortMask", "ch_mask"},
    {"FCMask", "fc_mask"},
    {"RdWrMask", "rdwrmask"},
    {"EnAllCores", "enallcores"},
    {"EnAllSlices", "enallslices"},
    {"SliceId", "sliceid"},
    {"ThreadMask", "threadmask"},
    {"NodeType", "type"},
    {"EventidCode", "eventid"},
};

/* Any other unit's PMU is "uncore_" and its name in lower case. */
static const struct renaming units[] = {
    {"cpu", "cpu"},           {"cpu_core", "cpu_core"},
    {"cpu_atom", "cpu_atom"}, {"CBO", "uncore_cbox"},
    {"SBO", "uncore_sbox"},   {"iMPH-U", "uncore_arb"},
    {"QPI LL", "uncore_qpi"}, {"UPI LL", "uncore_upi"},
    {"L3PMC", "amd_l3"},      {"DFPMC", "amd_df"},
    {"UMCPMC", "amd_umc"},    {"arm_cmn", "arm_cmn"},
};

struct reader {
  yajl_val event;
  const char *bad_member; /* the first that should be a number, and is not */
  char terms[PMU_TEXT_SIZE];
};

static const char *text_of(const struct reader *reader, const char *key) {
  const char *text = json_get_string(reader->event, key);

  return text ? text : "";
}

/* Numbers are strings. Of several, such as "0x2A,0x2B", any one will do. */
static uint64_t number_of(struct reader *reader, const char *key) {
  yajl_val value = json_get(reader->event, key);
  const char *text =
      YAJL_IS_NUMBER(value) ? value->u.number.r : text_of(reader, key);
  uint64_t number = 0;
  char first[32];

  text_format(first, sizeof(first), "%.*s", (int)strcspn(text, ","), text);
  if (*text && text_to_literal(text_trim(first), &number) < 0 &&
      !reader->bad_member)
    reader->bad_member = key;
  return number;
}

static void add_term(struct reader *reader, const char *name, uint64_t value) {
  if (value)
    text_append(reader->terms, sizeof(reader->terms), ",%s=0x%" PRIx64, name,
                value);
}

static void spell_code(struct reader *reader, bool on_core) {
  uint64_t code = number_of(reader, "EventCode") | number_of(reader, "ExtSel")
                                                       << 8;
  uint64_t umask = number_of(reader, "UMask");
  const char *name = text_of(reader, "EventName");

  /* In Intel's files, these two repeat what UMaskExt says. */
  if (!number_of(reader, "PortMask") && !number_of(reader, "FCMask"))
    umask |= number_of(reader, "UMaskExt") << 8;

  /* Intel numbers its fixed counters, where the kernel wants a code. */
  if (code == 0 && (umask == 1 || umask == 2) &&
      (text_after(name, "INST_RETIRED.") ||
       text_after(name, "CPU_CLK_UNHALTED."))) {
    code = umask == 1 ? 0xc0 : 0x3c;
    umask = 0;
  } else if (!on_core && strcasecmp(text_of(reader, "Counter"), "fixed") == 0) {
    code = 0xff;
    umask = 0;
  }
  if (json_get(reader->event, "ConfigCode"))
    text_format(reader->terms, sizeof(reader->terms), "config=0x%" PRIx64,
                number_of(reader, "ConfigCode"));
  else if (!json_get(reader->event, "EventidCode"))
    text_format(reader->terms, sizeof(reader->terms), "event=0x%" PRIx64, code);
  add_term(reader, "umask", umask);
}

/* Some events need a value in a second register. */
static void spell_register(struct reader *reader) {
  const char *filter = text_of(reader, "Filter");
  uint64_t index = number_of(reader, "MSRIndex");

  if (index)
    add_term(reader, "config1", number_of(reader, "MSRValue"));
  if (strcmp(filter, "Filter1") == 0)
    add_term(reader, "config1", number_of(reader, "FILTER_VALUE") << 32);
  else if (strchr(filter, '='))
    text_append(reader->terms, sizeof(reader->terms), ",%s", filter);
}

static void name_pmu(const char *unit, char ret[PMU_NAME_SIZE]) {
  text_format(ret, PMU_NAME_SIZE, "uncore_%s", unit);
  text_lower(ret);
  for (size_t i = 0; i < COUNT_OF(units); i++)
    if (strcasecmp(unit, units[i].theirs) == 0)
      text_format(ret, PMU_NAME_SIZE, "%s", units[i].ours);
}

static int keep(struct event_table *table, const struct reader *reader,
                const char *pmu) {
  const char *name = text_of(reader, "EventName"), *unit = "";
  struct table_entry entry = {.scale = 1, .order = table->entries.count};
  char description[DESCRIPTION_SIZE];

  /* Such as "64Bytes". */
  if (text_to_double(text_of(reader, "ScaleUnit"), &unit, &entry.scale) < 0)
    entry.scale = 1;
  else
    text_format(entry.unit, sizeof(entry.unit), "%s", unit);
  utf8_repair(text_of(reader, "BriefDescription"), description,
              sizeof(description));
  text_make_printable(description);

  entry.name = malloc(strlen(name) + strlen(pmu) + strlen(reader->terms) +
                      strlen(description) + 4);
  if (!entry.name || array_reserve(&table->entries, 1) < 0) {
    free(entry.name);
    return -ENOMEM;
  }
  entry.pmu = stpcpy(entry.name, name) + 1;
  entry.terms = stpcpy(entry.pmu, pmu) + 1;
  entry.description = stpcpy(entry.terms, reader->terms) + 1;
  stpcpy(entry.description, description);
  text_make_printable(entry.name);
  table->entries.items[table->entries.count++] = entry;
  return 0;
}

static int add_event(struct event_table *table, yajl_val event,
                     const char *core, struct error *error) {
  struct reader reader = {.event = event};
  const char *unit = text_of(&reader, "Unit");
  char pmu[PMU_NAME_SIZE];

  if (table->entries.count == EVENT_TABLE_MAX_ENTRIES)
    return fail(error, EINVAL,
                "there are more than %d events; give only this CPU's files",
                EVENT_TABLE_MAX_ENTRIES);
  name_pmu(*unit ? unit : core, pmu);
  spell_code(&reader, text_after(pmu, "cpu"));
  for (size_t i = 0; i < COUNT_OF(fields); i++)
    add_term(&reader, fields[i].ours, number_of(&reader, fields[i].theirs));
  spell_register(&reader);
  if (reader.bad_member)
    return fail(error, EINVAL, "\"%s\" must be a number, such as \"0x3c\"",
                reader.bad_member);
  if (strlen(reader.terms) == sizeof(reader.terms) - 1)
    return fail(error, EINVAL, "its \"Filter\" is too long");
  if (strcmp(text_of(&reader, "CounterType"), "FREERUN") == 0)
    *reader.terms = '\0';
  return keep(table, &reader, pmu) < 0 ? fail_errno(error, -ENOMEM) : 0;
}

/*
 * Of two with one name and PMU, the later comes first and so is the one used.
 */
static int compare_entries(const void *a, const void *b) {
  const struct table_entry *x = a, *y = b;
  int order = strcasecmp(x->name, y->name);

  return order ? order : ORDER(y->order, x->order);
}

/* perf leaves out a code of 0, which is most units' clock. */
static bool has_code(yajl_val event) {
  return json_get(event, "EventCode") || json_get(event, "UMask") ||
         json_get(event, "Unit") || json_get(event, "ConfigCode") ||
         json_get(event, "EventidCode");
}

static bool is_wanted(const struct event_table *table, const char *name) {
  ARRAY_FOREACH (standard, &table->standard)
    if (strcasecmp(*standard, name) == 0)
      return true;
  return !table->takes_only_standard;
}

/* perf's files are an array, which has metrics too. Intel's have "Events". */
int event_table_add(struct event_table *table, yajl_val file, const char *core,
                    struct error *error) {
  yajl_val events = YAJL_IS_ARRAY(file) ? file : json_get(file, "Events");
  int status = 0;

  for (size_t i = 0; i < json_length(events) && status == 0; i++) {
    yajl_val event = events->u.array.values[i];
    const char *name = json_get_string(event, "EventName");
    const char *standard = json_get_string(event, "ArchStdEvent");

    if (standard && strings_add(&table->standard, standard) < 0)
      status = fail_errno(error, -ENOMEM);
    else if (name && has_code(event) && is_wanted(table, name) &&
             (status = add_event(table, event, core, error)) < 0)
      fail_in(error, status, "event \"%.100s\"", name);
  }
  array_sort(&table->entries, compare_entries);
  return status;
}

const struct table_entry *event_table_next(const struct event_table *table,
                                           const char *name,
                                           const struct table_entry *after) {
  if (!table)
    return NULL;
  for (size_t i = after ? (size_t)(after + 1 - table->entries.items) : 0;
       i < table->entries.count; i++)
    if (strcasecmp(table->entries.items[i].name, name) == 0)
      return &table->entries.items[i];
  return NULL;
}

void event_table_done(struct event_table *table) {
  ARRAY_FOREACH (entry, &table->entries)
    free(entry->name);
  free(table->entries.items);
  strings_done(&table->standard);
  *table = (struct event_table){0};
}
