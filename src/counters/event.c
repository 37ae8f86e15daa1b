// SPDX-License-Identifier: MIT
#include "counters/event.h"

#include "base/text.h"
#include "counters/event_table.h"
#include "counters/terms.h"
#include "counters/tracepoint.h"

#include <string.h>

static int resolve_generic(struct event_parser *p, const char *name) {
  struct perf_event_attr attr = {0};

  return generic_resolve(name, &attr) ? parser_set_everywhere(p, &attr) : 0;
}

/*
 * These are no perf events, and are opened as one that can stand in for them.
 */
static int resolve_time(struct event_parser *p, const char *name) {
  p->event->is_duration = strcmp(name, "duration_time") == 0;
  p->event->account = account_named(name);
  if (p->event->is_duration)
    return resolve_generic(p, "dummy");
  return p->event->account == ACCOUNT_NONE ? 0
                                           : resolve_generic(p, "cpu-clock");
}

static int resolve_alias(struct event_parser *p, const char *name) {
  const struct pmu *other = NULL;
  char family[PMU_NAME_SIZE];
  struct pmu_alias alias;

  ARRAY_FOREACH (pmu, &p->cpus->devices) {
    if (pmu_find_alias(p->cpus->host, pmu, name, &alias) < 0)
      continue;
    if (pmu->kind == PMU_CORE) {
      int status = terms_resolve(p, "cpu", name);
      return status != -ENOENT ? status
                               : fail(p->error, ENOENT,
                                      "not every kind of core has \"%s\"; to "
                                      "count it on one, write %s/%s/",
                                      name, pmu->name, name);
    }
    other = other ? other : pmu;
  }
  if (!other)
    return 0;
  pmu_family(other, family);
  return terms_resolve(p, family, name);
}

/*
 * A hybrid CPU's table has the name once for each kind of core that counts it.
 */
static int resolve_in_table(struct event_parser *p, const char *name) {
  int status = 0;

  EVENT_TABLE_FOREACH (entry, p->cpus->event_table, name) {
    status = terms_resolve(p, entry->pmu, name);
    if (status <= 0)
      return status < 0 ? status : terms_fail_without(p, entry->pmu);
  }
  return status;
}

static int resolve_tracepoint(struct event_parser *p, const char *name) {
  struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT};
  uint64_t id;

  if (tracepoint_is_pattern(name))
    return fail(p->error, EINVAL,
                "\"%s\" is a pattern, which only \"cgperf stat -e\" takes; "
                "name each tracepoint that \"cgperf events --encode\" shows "
                "for it",
                name);
  if (tracepoint_id(p->cpus->host, name, &id) < 0)
    return 0;
  attr.config = id;
  return parser_set_everywhere(p, &attr);
}

/* libpfm encodes for one PMU. That is only meant where the name says which. */
static int resolve_libpfm(struct event_parser *p, const char *name) {
  bool names_pmu = strstr(name, "::");
  struct perf_event_attr attr = {0};
  char family[PMU_NAME_SIZE];
  struct libpfm_event found;

  int status = libpfm_resolve(name, &found, p->error);
  if (status < 0)
    return status;
  attr.type = found.type;
  libpfm_apply(&found, &attr);
  if (!found.uncore && (!found.for_one_model || p->cpus->nr_pmus < 2))
    return parser_set_everywhere(p, &attr);

  ARRAY_FOREACH (pmu, &p->cpus->devices) {
    if (pmu->type != found.type || found.uncore != (pmu->kind == PMU_UNCORE) ||
        !(found.uncore || names_pmu))
      continue;
    pmu_family(pmu, family);
    return terms_resolve(p, names_pmu ? pmu->name : family, name);
  }
  return fail(p->error, EOPNOTSUPP,
              found.uncore
                  ? "the kernel has no driver for the PMU of \"%s\""
                  : "\"%s\" would count something else on this CPU's other "
                    "kind of core; use a generic name, or name the PMU",
              p->name);
}

/*
 * Resolves NAME[:EVENT_MODIFIERS], and gives the modifiers that are not
 * yet applied.
 */
static int resolve_name(struct event_parser *p, char *text,
                        const char **ret_modifiers) {
  static int (*const ways[])(struct event_parser * p, const char *name) = {
      resolve_time, resolve_generic, resolve_alias, resolve_in_table,
      resolve_tracepoint};
  char *colon = strrchr(text, ':');
  int status = 0;

  if (colon && text_is_made_of(colon + 1, EVENT_MODIFIERS)) {
    *colon = '\0';
    *ret_modifiers = colon + 1;
  }
  for (size_t i = 0; i < COUNT_OF(ways) && status == 0; i++)
    status = ways[i](p, text);
  if (status != 0)
    return status;

  /* libpfm takes ":u" and ":k" itself, and ":e" is its own word for an edge. */
  if (**ret_modifiers) {
    *colon = ':';
    if (resolve_libpfm(p, text) > 0) {
      *ret_modifiers = "";
      return 1;
    }
    *colon = '\0';
  }
  status = resolve_libpfm(p, text);
  if (status == -ENOENT && strchr(text, ':') &&
      !tracefs_is_mounted(p->cpus->host))
    text_append(p->error->text, sizeof(p->error->text),
                ". For a tracepoint: " TRACEFS_MOUNT_COMMAND);
  return status;
}

/*
 * Resolves PMU/TERMS/EVENT_MODIFIERS, or the same with an event in place of
 * the PMU.
 */
static int resolve_with_terms(struct event_parser *p, char *text,
                              const char **ret_modifiers) {
  char *slash = strchr(text, '/'), *last = strrchr(text, '/');

  if (slash == last)
    return fail(p->error, EINVAL, "\"%s\" is not of the form PMU/TERMS/",
                p->name);
  *slash = *last = '\0';

  int status = terms_resolve(p, text, slash + 1);
  if (status == 0) {
    status = resolve_name(p, text, ret_modifiers);
    if (status == -ENOENT && !strpbrk(text, ".:"))
      return terms_fail_without(p, text);
    if (status > 0)
      status = terms_add(p, slash + 1);
  }
  if (last[1])
    *ret_modifiers = last + 1 + (last[1] == ':');
  return status;
}

static int check_modifiers(const struct event_parser *p,
                           const char *modifiers) {
  if (*modifiers && !text_is_made_of(modifiers, EVENT_MODIFIERS))
    return fail(p->error, EINVAL,
                "in \"%s\", the modifiers may be u, k, h, G, H and I", p->name);
  if (strpbrk(modifiers, "De"))
    return fail(p->error, EOPNOTSUPP,
                "\"%s\" would keep a counter from other tools; leave out the "
                "modifier D or e",
                p->name);
  if (p->event->account != ACCOUNT_NONE && strpbrk(modifiers, "ukhGHI"))
    return fail(p->error, EINVAL,
                "\"%s\" takes no modifier; use user-time or system-time",
                p->name);
  return 0;
}

int event_resolve(const struct cpus *cpus, const char *name, struct event *ret,
                  struct error *error) {
  struct event event = {.scale = 1};
  struct event_parser p = {cpus, name, &event, error};
  const char *modifiers = "";
  char copy[PMU_TEXT_SIZE];

  if (!text_format(copy, sizeof(copy), "%s", name))
    return fail(error, EINVAL, "the event \"%.40s...\" is too long", name);

  char *text = text_trim(copy);
  int status = strchr(text, '/') ? resolve_with_terms(&p, text, &modifiers)
                                 : resolve_name(&p, text, &modifiers);
  if (status < 0 || (status = check_modifiers(&p, modifiers)) < 0)
    return status;

  bool mediated = cpus->mediated && event.kind == PMU_CORE;
  for (size_t i = 0; i < CPUS_MAX_PMUS; i++) {
    modifiers_apply(modifiers, &event.attrs[i]);
    event.attrs[i].exclude_guest |= mediated;
  }
  if (mediated && event.attrs[0].exclude_host)
    return fail(error, EOPNOTSUPP,
                "\"%s\" cannot be counted in guests, because KVM gives the PMU "
                "to them (enable_mediated_pmu)",
                name);
  if (event.account == ACCOUNT_NONE)
    event.account = account_like(&event.attrs[0]);
  *ret = event;
  return 0;
}
