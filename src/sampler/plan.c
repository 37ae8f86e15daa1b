// SPDX-License-Identifier: MIT
#include "sampler/plan.h"

#include "base/clock.h"
#include "base/text.h"
#include "counters/event.h"
#include "counters/perf.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define MIN_CLOCK_PERIOD (NS_PER_SECOND / SAMPLER_MAX_FREQUENCY)
#define MIN_HOST_WIDE_PERIOD NS_PER_MS

/*
 * A wake-up is an interrupt for the process that caused it. With one for each
 * record, starting a program took 0.1 ms longer in a VM, which is too much to
 * ask all the time. This is about twenty programs' records.
 */
#define CONTINUOUS_CHANGES_FOR_WAKEUP 16384

/* perf's own samples reserve this much of a ring for each stack. */
#define PERF_MAX_STACK_BYTES 61440
#define PERF_SHORT_STACK_BYTES 32768
#define LEAST_SAMPLES_IN_RING 64

static int resolve(const char *name, const struct cpus *cpus,
                   struct sampling_event *ret, struct error *error) {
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

  uint64_t most = sampling->type == TYPE_ALLOCS ? SAMPLER_MAX_BYTE_PERIOD
                                                : SAMPLER_MAX_PERIOD;
  if (sampling->period > most)
    return fail(error, EINVAL, "the period may be at most %" PRIu64, most);
  return 0;
}

static int choose_rate(const struct sampling *sampling, const char *event,
                       const struct perf_event_attr *attr, struct rate *ret,
                       struct error *error) {
  *ret = (struct rate){.recording = sampling->type,
                       .period = sampling->period,
                       .frequency = sampling->frequency
                                        ? sampling->frequency
                                        : SAMPLER_DEFAULT_FREQUENCY,
                       .is_time = attr->type == PERF_TYPE_SOFTWARE &&
                                  (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
                                   attr->config == PERF_COUNT_SW_TASK_CLOCK)};
  text_format(ret->event, sizeof(ret->event), "%s", event);
  text_format(ret->type, sizeof(ret->type), "%s",
              ret->is_time                    ? "cpu"
              : sampling->type == TYPE_FAULTS ? "faults"
                                              : event);
  if (!ret->period && ret->is_time)
    ret->period = NS_PER_SECOND / ret->frequency;
  else if (!ret->period && !sampling->frequency &&
           sampling->type == TYPE_FAULTS)
    ret->period = SAMPLER_DEFAULT_FAULT_PERIOD;
  if (ret->is_time && ret->period < MIN_CLOCK_PERIOD)
    return fail(error, EINVAL,
                "the period of %s is in nanoseconds, and at least %" PRIu64,
                event, MIN_CLOCK_PERIOD);
  return 0;
}

/*
 * A hardware event can interrupt a guest, or the kernel while it saves the
 * registers. Only perf knows how to describe those, so it gets no copier.
 */
static void choose_copier(struct plan *plan, const struct cpus *cpus,
                          const struct sampling *sampling) {
  struct error error;

  plan->event.program = -1;
  if (plan->event.attrs[0].type != PERF_TYPE_SOFTWARE)
    return;
  if (copier_new(cpus->host, cpus->online.count, sampling, &plan->copier,
                 &error) == 0)
    plan->event.program = copier_program(plan->copier);
  else
    log_message(LOG_INFO, "stacks are copied by perf, up to 60 KiB: %s",
                error.text);
}

static uint32_t perf_stack_bytes(const struct cpus *cpus, uint64_t wanted) {
  size_t ring = rings_sample_bytes(cpus->online.count);

  if (wanted)
    return (uint32_t)MIN(roundup(wanted, sizeof(uint64_t)),
                         PERF_MAX_STACK_BYTES);
  return ring / PERF_MAX_STACK_BYTES >= LEAST_SAMPLES_IN_RING
             ? PERF_MAX_STACK_BYTES
             : PERF_SHORT_STACK_BYTES;
}

static void set_up(struct perf_event_attr *attr, const struct plan *plan,
                   uint32_t stack_bytes) {
  const struct rate *rate = &plan->rate;

  /* Asked for a period that is fixed, software events sample every event. */
  attr->sample_type = rate->period ? 0 : PERF_SAMPLE_PERIOD;
  attr->freq = !rate->period;
  attr->sample_period = rate->period ? rate->period : rate->frequency;
  attr->exclude_idle = rate->is_time;
  if (plan->copier)
    return;
  attr->sample_type |= RECORD_SAMPLE_FIELDS;
  attr->sample_regs_user = ARCH_PERF_REGISTERS;
  attr->sample_stack_user = stack_bytes;
  attr->exclude_callchain_user = 1;
}

/* These have no perf event, and use the rings only for changes to processes. */
static int plan_tracking(const struct sampling *sampling,
                         const struct cpus *cpus, struct plan *ret,
                         struct error *error) {
  int status =
      copier_new(cpus->host, cpus->online.count, sampling, &ret->copier, error);

  if (status < 0)
    return fail_in(error, status, "a profile of type %s needs BPF",
                   type_names[sampling->type]);
  ret->event = (struct sampling_event){.attrs[0].type = PERF_TYPE_SOFTWARE,
                                       .host_wide = true,
                                       .program = -1,
                                       .changes_for_wakeup = 1};
  ret->rate = (struct rate){.recording = sampling->type};
  text_format(ret->rate.event, sizeof(ret->rate.event), "%s",
              type_names[sampling->type]);
  return 0;
}

int plan_make(const struct sampling *sampling, const struct scope *scope,
              const struct cpus *cpus, struct plan *ret, struct error *error) {
  const char *event = sampling->type == TYPE_FAULTS ? "page-faults"
                      : sampling->event             ? sampling->event
                                                    : "cpu-clock";
  int status = check(sampling, error);

  if (status == 0 && type_is_tracked(sampling->type))
    return plan_tracking(sampling, cpus, ret, error);
  if (status == 0)
    status = resolve(event, cpus, &ret->event, error);
  if (status == 0)
    status = choose_rate(sampling, event, ret->event.attrs, &ret->rate, error);
  if (status < 0)
    return status;
  choose_copier(ret, cpus, sampling);
  ret->event.changes_for_wakeup =
      sampling->is_continuous ? CONTINUOUS_CHANGES_FOR_WAKEUP : 1;
  for (size_t i = 0; i < CPUS_MAX_PMUS; i++)
    set_up(&ret->event.attrs[i], ret,
           perf_stack_bytes(cpus, sampling->stack_bytes));
  /*
   * Events on a cgroup are stopped and started at each switch, which cost
   * a busy nginx 10% in a VM. A slow timer on every CPU costs far less,
   * to everyone. Events on threads would miss those that live for less
   * than a period.
   */
  ret->event.host_wide =
      scope->pid ||
      (ret->rate.is_time && ret->rate.period >= MIN_HOST_WIDE_PERIOD);
  if (ret->event.host_wide && ret->rate.is_time)
    ret->event.timer_period = ret->rate.period;
  return 0;
}

int plan_explain(const struct plan *plan, const struct cpus *cpus, int status,
                 struct error *error) {
  uint32_t type = plan->event.attrs[0].type;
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
                plan->rate.event);
  return fail(error, -status, "this host cannot sample \"%s\" (%s)",
              plan->rate.event, strerror(-status));
}
