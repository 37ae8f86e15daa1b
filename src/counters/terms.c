// SPDX-License-Identifier: MIT
#include "counters/terms.h"

#include "base/text.h"
#include "counters/event_table.h"

#include <ctype.h>
#include <string.h>

/* These say how perf samples or prints an event, and not what it counts. */
#define PRESENTATION_TERMS                                                     \
  "name metric-id period freq time call-graph stack-size max-stack nr "        \
  "percore inherit no-inherit overwrite no-overwrite"

static unsigned all_pmus(const struct cpus *cpus) {
  return cpus->nr_pmus ? (1U << cpus->nr_pmus) - 1 : 1;
}

/* As in perf: to name one of a kind is to exclude the others of that kind. */
void modifiers_apply(const char *letters, struct perf_event_attr *attr) {
  if (strpbrk(letters, "ukh")) {
    attr->exclude_user = !strchr(letters, 'u');
    attr->exclude_kernel = !strchr(letters, 'k');
    attr->exclude_hv = !strchr(letters, 'h');
  }
  if (strpbrk(letters, "GH")) {
    attr->exclude_guest = !strchr(letters, 'G');
    attr->exclude_host = !strchr(letters, 'H');
  }
  if (strchr(letters, 'I'))
    attr->exclude_idle = true;
}

void libpfm_apply(const struct libpfm_event *found,
                  struct perf_event_attr *attr) {
  attr->config |= found->config[0];
  attr->config1 |= found->config[1];
  attr->config2 |= found->config[2];
  modifiers_apply(found->modifiers, attr);
}

int parser_set_everywhere(struct event_parser *p,
                          const struct perf_event_attr *attr) {
  bool hardware = attr->type == PERF_TYPE_HARDWARE ||
                  attr->type == PERF_TYPE_HW_CACHE ||
                  attr->type == PERF_TYPE_RAW;

  p->event->kind = hardware ? PMU_CORE : PMU_KERNEL;
  p->event->pmus = all_pmus(p->cpus);
  for (size_t i = 0; i < CPUS_MAX_PMUS; i++) {
    p->event->attrs[i] = *attr;
    if (attr->type == PERF_TYPE_RAW && p->cpus->nr_pmus > 1)
      p->event->attrs[i].type = p->cpus->pmus[i].type;
  }
  return 1;
}

static bool is_called(const struct pmu *pmu, const char *name) {
  return strcmp(name, "cpu") == 0 ? pmu->kind == PMU_CORE
                                  : pmu_answers_to(pmu, name);
}

/* Cuts off the next term that says what to count. NULL at the end. */
static char *next_term(char **rest) {
  while (*rest) {
    char *term = *rest, *end = term, key[32];

    for (bool quoted = false; *end && (quoted || *end != ','); end++)
      quoted ^= *end == '\'';
    *rest = *end ? end + 1 : NULL;
    *end = '\0';
    term = text_trim(term);
    text_format(key, sizeof(key), "%.*s", (int)strcspn(term, "= "), term);
    if (*term && !text_has_word(PRESENTATION_TERMS, " ", key))
      return term;
  }
  return NULL;
}

static int apply_field(struct event_parser *p, const struct pmu *pmu,
                       char *term, struct perf_event_attr *attr) {
  const char *key = text_trim(strsep(&term, "="));
  uint64_t value = 1;

  /* In an alias, "?" is for the user to fill in. */
  if (term && strcmp(term, "?") == 0)
    return 0;
  /* To perf, 010 is ten. */
  if (term && text_to_u64(text_trim(term), &value) < 0 &&
      text_to_literal(text_trim(term), &value) < 0)
    return fail(p->error, EINVAL, "in \"%s\", %s is not a number", p->name,
                key);

  int status = pmu_set_field(p->cpus->host, pmu, key, value, attr);
  if (status == -ERANGE)
    return fail(p->error, ERANGE, "in \"%s\", %s is too large", p->name, key);
  if (status < 0)
    return fail(p->error, ENOENT,
                "in \"%s\", the PMU %s has no event or field \"%s\"", p->name,
                pmu->name, key);
  return 0;
}

static int apply_fields(struct event_parser *p, const struct pmu *pmu,
                        const char *terms, struct perf_event_attr *attr) {
  char copy[PMU_TEXT_SIZE], *rest = copy;
  int status = 0;

  text_format(copy, sizeof(copy), "%s", terms);
  for (char *term; status == 0 && (term = next_term(&rest));)
    status = apply_field(p, pmu, term, attr);
  return status;
}

static int apply_entry(struct event_parser *p, const struct pmu *pmu,
                       const struct table_entry *entry,
                       struct perf_event_attr *attr) {
  if (!*entry->terms)
    return fail(p->error, EOPNOTSUPP,
                "the table has no code for the free-running counter \"%s\"; "
                "\"cgperf events free_running\" lists the kernel's names",
                entry->name);
  p->event->scale = entry->scale;
  text_format(p->event->unit, sizeof(p->event->unit), "%s", entry->unit);
  return apply_fields(p, pmu, entry->terms, attr);
}

/* A term without a value: the name of an event, a raw code, or a flag. */
static int apply_word(struct event_parser *p, const struct pmu *pmu, char *word,
                      struct perf_event_attr *attr) {
  struct perf_event_attr generic = {0};
  struct libpfm_event found;
  struct pmu_alias alias;
  struct error ignored;

  if (pmu_find_alias(p->cpus->host, pmu, word, &alias) == 0) {
    p->event->scale = alias.scale;
    text_format(p->event->unit, sizeof(p->event->unit), "%s", alias.unit);
    return apply_fields(p, pmu, alias.terms, attr);
  }
  EVENT_TABLE_FOREACH (entry, p->cpus->event_table, word)
    if (is_called(pmu, entry->pmu))
      return apply_entry(p, pmu, entry, attr);
  if (apply_field(p, pmu, word, attr) == 0)
    return 0;
  if (generic_resolve(word, &generic) && generic.type == PERF_TYPE_RAW) {
    attr->config |= generic.config;
    return 0;
  }
  if (libpfm_resolve(word, &found, &ignored) < 0 ||
      !cpus_same_family(p->cpus, pmu, found.type))
    return -ENOENT; /* apply_field() has said why */
  libpfm_apply(&found, attr);
  return 0;
}

static bool is_generic(const struct perf_event_attr *attr) {
  return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

static int apply_terms(struct event_parser *p, const struct pmu *pmu,
                       const char *terms, struct perf_event_attr *attr) {
  char copy[PMU_TEXT_SIZE], *rest = copy;
  struct perf_event_attr generic = {0};
  int status = 0;

  text_format(copy, sizeof(copy), "%s", terms);
  char *term = next_term(&rest), *next = next_term(&rest);
  if (!term)
    return fail(p->error, EINVAL, "\"%s\" is not of the form PMU/TERMS/",
                p->name);

  /* A generic event has no fields to set, so it must stand alone. */
  if (!next && pmu->kind == PMU_CORE && generic_resolve(term, &generic) &&
      is_generic(&generic)) {
    *attr = generic;
    return 0;
  }
  attr->type = pmu->type;
  for (; term && status == 0; term = next, next = next_term(&rest)) {
    const char *value = text_after(term, "event=");

    if (value && isalpha((unsigned char)*value))
      term += strlen("event=");
    /* libpfm's modifiers have values too, but come after a colon. */
    status = term[strcspn(term, "=:")] == '=' ? apply_field(p, pmu, term, attr)
                                              : apply_word(p, pmu, term, attr);
  }
  return status;
}

static int resolve_on_cores(struct event_parser *p, const char *name,
                            const char *terms) {
  for (size_t i = 0; i < p->cpus->nr_pmus; i++) {
    const struct pmu *pmu = &p->cpus->pmus[i];

    if (!is_called(pmu, name))
      continue;
    int status = apply_terms(p, pmu, terms, &p->event->attrs[i]);
    if (status < 0)
      return status;
    p->event->kind = PMU_CORE;
    p->event->pmus |= 1U << i;
  }
  return p->event->pmus != 0;
}

static int resolve_on(struct event_parser *p, const struct pmu *pmu,
                      const char *name, const char *terms) {
  struct perf_event_attr attr = {0};

  if (pmu->kind == PMU_CORE)
    return resolve_on_cores(p, name, terms);
  int status = apply_terms(p, pmu, terms, &attr);
  if (status < 0)
    return status;
  parser_set_everywhere(p, &attr);
  if (pmu->kind == PMU_UNCORE) {
    p->event->kind = PMU_UNCORE;
    text_format(p->event->boxes, sizeof(p->event->boxes), "%s", name);
  }
  return 1;
}

int terms_resolve(struct event_parser *p, const char *name, const char *terms) {
  uint64_t type = UINT64_MAX;

  if (text_to_u64(name, &type) == 0 && type < PERF_TYPE_MAX)
    return resolve_on(p, &(struct pmu){.name = "type", .type = (uint32_t)type},
                      name, terms);
  if (strcmp(name, "cpu") == 0)
    return p->cpus->nr_pmus ? resolve_on_cores(p, name, terms)
                            : cpus_fail_without_pmu(p->error);
  ARRAY_FOREACH (pmu, &p->cpus->devices)
    if (pmu->type == type || pmu_answers_to(pmu, name))
      return resolve_on(p, pmu, pmu->type == type ? pmu->name : name, terms);
  return 0;
}

int terms_add(struct event_parser *p, const char *terms) {
  char copy[PMU_TEXT_SIZE], *rest = copy;
  int status = 0;

  text_format(copy, sizeof(copy), "%s", terms);
  const char *term = next_term(&rest);
  if (term && (p->event->kind != PMU_CORE || is_generic(p->event->attrs)))
    return fail(p->error, EINVAL,
                "in \"%s\", the term \"%s\" needs the form PMU/TERMS/, such as "
                "cpu/event=0x3c,cmask=1/",
                p->name, term);
  if (term && p->cpus->nr_pmus == 0)
    return cpus_fail_without_pmu(p->error);
  for (size_t i = 0; term && i < p->cpus->nr_pmus && status == 0; i++)
    if (p->event->pmus >> i & 1)
      status = apply_fields(p, &p->cpus->pmus[i], terms, &p->event->attrs[i]);
  return status < 0 ? status : 1;
}

int terms_fail_without(struct event_parser *p, const char *pmu) {
  const char *module = text_after(pmu, "amd_")      ? "amd-uncore"
                       : text_after(pmu, "uncore_") ? "intel-uncore"
                                                    : NULL;

  fail(p->error, ENOENT, "this host has no PMU \"%s\"", pmu);
  if (module)
    text_append(p->error->text, sizeof(p->error->text),
                "; VMs have none, and elsewhere its driver may need \"modprobe "
                "%s\"",
                module);
  return -ENOENT;
}
