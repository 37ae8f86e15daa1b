// SPDX-License-Identifier: MIT
#include "run/samplers.h"

#include <sys/param.h>
#include <unistd.h>

/* A short run needs many samples, and a large host must not be flooded. */
#define SAMPLES_OF_ALL_CPUS 2000
#define HIGHEST_DEFAULT_FREQUENCY 499

/* It is odd, so that it is out of step with timers of round frequencies. */
static uint64_t default_frequency(void) {
  uint64_t cpus = (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
  uint64_t share = (SAMPLES_OF_ALL_CPUS / cpus - 1) | 1;

  return cpus * SAMPLER_DEFAULT_FREQUENCY >= SAMPLES_OF_ALL_CPUS
             ? SAMPLER_DEFAULT_FREQUENCY
             : MIN(share, HIGHEST_DEFAULT_FREQUENCY);
}

int samplers_start(struct samplers *samplers, enum profile_kind kind,
                   const strings_t *cgroups) {
  const struct run_plan *plan = &samplers->collection->plan;
  bool is_command = samplers->collection->run.command.is_source;
  const struct sampling sampling = {
      .type = type_named(kind_names[kind]),
      .frequency = plan->frequency ? plan->frequency : default_frequency(),
      .max_slowdown = plan->max_slowdown,
      .debuginfod = plan->debuginfod,
      .ends_with_processes = is_command,
      .samples_new_cgroups = !is_command};
  struct error *error = &samplers->failures[kind];

  if (kind == KIND_HEAP || !plan->wanted[kind] || samplers->of[kind])
    return 0;

  int status = sampler_new(plan->host, &(struct scope){.cgroups = cgroups},
                           &sampling, &samplers->of[kind], error);
  if (status == 0)
    status = sampler_run_in_background(samplers->of[kind], error);
  if (status < 0)
    samplers_stop(samplers, kind);
  return status;
}

void samplers_aim(struct samplers *samplers, const strings_t *cgroups) {
  for (enum profile_kind kind = 0; kind < NR_KINDS; kind++)
    if (samplers->of[kind] &&
        sampler_set_scope(samplers->of[kind],
                          &(struct scope){.cgroups = cgroups},
                          &samplers->failures[kind]) < 0)
      samplers_stop(samplers, kind);
}

void samplers_stop(struct samplers *samplers, enum profile_kind kind) {
  sampler_free(samplers->of[kind]);
  samplers->of[kind] = NULL;
}

void samplers_stop_all(struct samplers *samplers) {
  for (enum profile_kind kind = 0; kind < NR_KINDS; kind++)
    samplers_stop(samplers, kind);
}

bool samplers_are_full(struct samplers *samplers) {
  for (size_t kind = 0; kind < NR_KINDS; kind++)
    if (samplers->of[kind] &&
        sampler_count(samplers->of[kind]) >= SAMPLER_WINDOW_SAMPLES)
      return true;
  return false;
}

void samplers_take(struct samplers *samplers,
                   struct sampler_result ret[NR_KINDS]) {
  for (enum profile_kind kind = 0; kind < NR_KINDS; kind++) {
    struct sampler_result *result = &ret[kind];

    *result =
        (struct sampler_result){.has_failed = *samplers->failures[kind].text,
                                .error = samplers->failures[kind]};
    *samplers->failures[kind].text = '\0';
    if (samplers->of[kind] &&
        sampler_take(samplers->of[kind], &result->window, &result->error) < 0)
      result->has_failed = true;
    if (result->has_failed && kind >= NR_PERIODIC_KINDS)
      samplers_stop(samplers, kind);
  }
}
