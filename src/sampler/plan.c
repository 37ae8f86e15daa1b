// SPDX-License-Identifier: MIT
#include "sampler/plan.h"

#include "base/clock.h"
#include "base/text.h"
#include "counters/event.h"
#include "counters/perf.h"

#include <inttypes.h>
#include <string.h>

#define MIN_CLOCK_PERIOD (NS_PER_SECOND / SAMPLER_MAX_FREQUENCY)
#define MIN_HOST_WIDE_PERIOD NS_PER_MS

static int resolve(const char *name, const struct cpus *cpus,
                   struct trigger *ret, struct error *error) {
  struct event event;

  int status = event_resolve(cpus, name, &event, error);
  if (status < 0)
    return status;
  if (event.kind == PMU_UNCORE)
    return fail(error, EOPNOTSUPP,
                "\"%s\" is an uncore event, which belongs to no task", name);
  if (account_is_part_of_time(event.account) || event.is_duration)
    return fail(error, EOPNOTSUPP,
                "\"%s\" cannot be sampled; use \"cpu-clock\", with \":u\" or "
                "\":k\" for one mode",
                name);
  memcpy(ret->attrs, event.attrs, sizeof(ret->attrs));
  ret->pmus = event.pmus;
  return 0;
}

static int check(const struct sampling *sampling, struct error *error) {
  if (sampling->frequency > SAMPLER_MAX_FREQUENCY)
    return fail(error, EINVAL, "the frequency may be at most %d",
                SAMPLER_MAX_FREQUENCY);
  if (sampling->stack_bytes > SAMPLER_MAX_STACK_BYTES)
    return fail(error, EINVAL, "at most %d bytes of stack can be copied",
                SAMPLER_MAX_STACK_BYTES);
  if (sampling->period > SAMPLER_MAX_PERIOD)
    return fail(error, EINVAL, "the period may be at most %" PRIu64,
                SAMPLER_MAX_PERIOD);
  return 0;
}

static void set_up(struct perf_event_attr *attr, const struct plan *plan) {
  /* Asked for a period that is fixed, software events sample every event. */
  attr->sample_type =
      RECORD_SAMPLE_FIELDS | (plan->period ? 0 : PERF_SAMPLE_PERIOD);
  attr->freq = !plan->period;
  attr->sample_period = plan->period ? plan->period : plan->frequency;
  attr->sample_regs_user = ARCH_PERF_REGISTERS;
  attr->sample_stack_user = (uint32_t)plan->stack_bytes;
  attr->exclude_callchain_user = 1;
  attr->exclude_idle = plan->is_time;
}

/*
 * Events on a cgroup are stopped and started at each switch, which cost a busy
 * nginx 10% in a VM. A slow timer on every CPU costs far less, to everyone.
 * Events on threads would miss those that live for less than a period.
 */
static void choose_reach(struct plan *plan, const struct subject *subject) {
  bool by_id = !subject->pid && subject->sees_root && plan->is_time &&
               plan->period >= MIN_HOST_WIDE_PERIOD;

  plan->trigger.host_wide = subject->pid || by_id;
  for (size_t i = 0; by_id && i < CPUS_MAX_PMUS; i++)
    plan->trigger.attrs[i].sample_type |= PERF_SAMPLE_CGROUP;
}

int plan_make(const struct sampling *sampling, const struct subject *subject,
              const struct cpus *cpus, struct plan *ret, struct error *error) {
  const char *event = sampling->faults  ? "page-faults"
                      : sampling->event ? sampling->event
                                        : "cpu-clock";
  const struct perf_event_attr *attr = &ret->trigger.attrs[0];

  *ret = (struct plan){
      .period = sampling->period,
      .frequency =
          sampling->frequency ? sampling->frequency : SAMPLER_DEFAULT_FREQUENCY,
      .stack_bytes = sampling->stack_bytes ? (sampling->stack_bytes + 7) / 8 * 8
                                           : SAMPLER_DEFAULT_STACK_BYTES};
  int status = check(sampling, error);
  if (status == 0)
    status = resolve(event, cpus, &ret->trigger, error);
  if (status < 0)
    return status;

  ret->is_time = attr->type == PERF_TYPE_SOFTWARE &&
                 (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
                  attr->config == PERF_COUNT_SW_TASK_CLOCK);
  ret->unit = ret->is_time ? "nanoseconds" : "count";
  text_format(ret->event, sizeof(ret->event), "%s", event);
  text_format(ret->type, sizeof(ret->type), "%s",
              ret->is_time       ? "cpu"
              : sampling->faults ? "faults"
                                 : event);
  if (!ret->period && ret->is_time)
    ret->period = NS_PER_SECOND / ret->frequency;
  else if (!ret->period && !sampling->frequency && sampling->faults)
    ret->period = SAMPLER_DEFAULT_FAULT_PERIOD;
  if (ret->is_time && ret->period < MIN_CLOCK_PERIOD)
    return fail(error, EINVAL,
                "the period of %s is in nanoseconds, and at least %" PRIu64,
                event, MIN_CLOCK_PERIOD);
  for (size_t i = 0; i < CPUS_MAX_PMUS; i++)
    set_up(&ret->trigger.attrs[i], ret);
  choose_reach(ret, subject);
  return 0;
}

int plan_explain(const struct plan *plan, const struct cpus *cpus, int status,
                 struct error *error) {
  uint32_t type = plan->trigger.attrs[0].type;
  bool needs_pmu = type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE ||
                   type == PERF_TYPE_RAW;

  if (perf_explain(cpus->host, status, error) < 0)
    return status;
  if (status == -ENOMEM)
    return fail_errno(error, status);
  if (status == -ENOBUFS)
    return fail(error, ENOBUFS,
                "not allowed to lock memory for samples; grant CAP_IPC_LOCK, "
                "or raise LimitMEMLOCK");
  if (needs_pmu && cpus->nr_pmus == 0)
    return fail(error, ENODEV,
                "cannot sample \"%s\": this host has no PMU; without --event, "
                "CPU time is sampled",
                plan->event);
  return fail(error, -status, "this host cannot sample \"%s\" (%s)",
              plan->event, strerror(-status));
}
