// SPDX-License-Identifier: MIT
#include "why/profiles.h"

#include "base/clock.h"
#include "base/text.h"
#include "why/places.h"

#include <string.h>

/* With fewer samples, a neighbour's busiest function is a matter of chance. */
#define LEAST_SAMPLES 5

static void stop(struct profile_source *source) {
  sampler_free(source->sampler);
  source->sampler = NULL;
}

static void stop_for_memory(struct profile_source *source) {
  fail_errno(&source->error, -ENOMEM);
  stop(source);
}

static int add_sampled(struct profile_source *source, const char *name,
                       const strings_t *cgroups, bool is_without_descendants) {
  struct sampled *sampled = &source->sampled[source->count++];
  int status = 0;

  text_format(sampled->name, sizeof(sampled->name), "%s", name);
  sampled->is_without_descendants = is_without_descendants;
  sampled->extract.labels_threads = true;
  ARRAY_FOREACH (path, cgroups)
    if (status == 0)
      status = strings_add(&sampled->entry.cgroups, *path);
  return status;
}

static void start(struct profile_source *source, const struct host *host,
                  const struct roster_entry *target,
                  const struct sampling *sampling) {
  if (add_sampled(source, target->name, &target->cgroups, false) < 0)
    stop_for_memory(source);
  else if (sampler_new(host, &(struct scope){&target->cgroups, 0}, sampling,
                       &source->sampler, &source->error) == 0 &&
           sampler_run_in_background(source->sampler, &source->error) < 0)
    stop(source);
}

static void take_window(struct profile_source *source) {
  struct window *window = NULL;
  int status = 0;

  if (!source->sampler)
    return;
  if (sampler_take(source->sampler, &window, &source->error) < 0) {
    stop(source);
    return;
  }
  for (size_t i = 0; status == 0 && i < source->count; i++) {
    struct sampled *sampled = &source->sampled[i];

    status = extract_add(&sampled->extract, window,
                         &(struct choice){.targets = &sampled->entry,
                                          .nr_targets = 1,
                                          .is_whole_scope = source->count == 1,
                                          .is_without_descendants =
                                              sampled->is_without_descendants});
  }
  window_free(window);
  if (status < 0)
    stop_for_memory(source);
}

void profiles_start(struct profiles *profiles, const struct host *host,
                    const struct roster_entry *target,
                    struct sampling sampling) {
  sampling.type = TYPE_CPU;
  start(&profiles->cpu, host, target, &sampling);
  sampling.type = TYPE_OFFCPU;
  start(&profiles->waits, host, target, &sampling);
}

static void source_done(struct profile_source *source) {
  stop(source);
  for (size_t i = 0; i < source->count; i++) {
    strings_done(&source->sampled[i].entry.cgroups);
    extract_done(&source->sampled[i].extract);
  }
}

void profiles_done(struct profiles *profiles) {
  source_done(&profiles->cpu);
  source_done(&profiles->waits);
}

static struct sampled *find_neighbour(struct profile_source *cpu,
                                      const char *name) {
  for (size_t i = 1; i < cpu->count; i++)
    if (strcmp(cpu->sampled[i].name, name) == 0)
      return &cpu->sampled[i];
  return NULL;
}

void profiles_add_neighbour(struct profiles *profiles, const char *name,
                            const strings_t *cgroups,
                            bool is_without_descendants) {
  struct profile_source *cpu = &profiles->cpu;
  strings_t paths = {0};

  if (!cpu->sampler || cpu->count == COUNT_OF(cpu->sampled) ||
      find_neighbour(cpu, name))
    return;

  int status = add_sampled(cpu, name, cgroups, is_without_descendants);
  for (size_t i = 0; i < cpu->count; i++)
    ARRAY_FOREACH (path, &cpu->sampled[i].entry.cgroups)
      if (status == 0)
        status = strings_add(&paths, *path);
  if (status < 0)
    stop_for_memory(cpu);
  else if (sampler_set_scope(cpu->sampler, &(struct scope){&paths, 0},
                             &cpu->error) < 0)
    stop(cpu);
  strings_done(&paths);
}

void profiles_drain(struct profiles *profiles) {
  struct profile_source *sources[] = {&profiles->cpu, &profiles->waits};

  for (size_t i = 0; i < COUNT_OF(sources); i++)
    if (sources[i]->sampler &&
        sampler_count(sources[i]->sampler) >= SAMPLER_WINDOW_SAMPLES)
      take_window(sources[i]);
}

/* A profile's comments say what it lacks, and a few say what it has. */
static void note_gaps(const struct profile *profile,
                      struct evidence *evidence) {
  ARRAY_FOREACH (comment, &profile->comments)
    if (text_fits_any("some?* kernel?frames* the?kernel* ignored?* *missing:*",
                      *comment))
      evidence_note_unseen(evidence, "In the profiles, %s.", *comment);
}

/* Notes the gaps in `evidence`, if that is not NULL. */
static int add_up(struct extract *extract, double seconds_gone,
                  struct activity_total totals[NR_ACTIVITIES],
                  struct evidence *evidence) {
  struct profile *profile = NULL;

  int status = extract_finish(extract, false, &profile);
  if (status == 0)
    status = places_find(
        profile,
        fmax(clock_seconds((uint64_t)profile->duration) - seconds_gone, 1e-3),
        totals);
  if (status == 0 && evidence)
    note_gaps(profile, evidence);
  profile_free(profile);
  return status;
}

static bool report_target(struct profile_source *source, double seconds_gone,
                          const char *what, struct evidence *evidence) {
  if (source->sampler && add_up(&source->sampled->extract, seconds_gone,
                                evidence->activities, evidence) < 0)
    stop_for_memory(source);
  if (!source->sampler)
    evidence_note_unseen(evidence, "%s: %s.", what, source->error.text);
  return source->sampler;
}

static void report_neighbour(struct sampled *sampled,
                             struct seen_neighbour *neighbour) {
  struct activity_total *totals = calloc(NR_ACTIVITIES, sizeof(*totals));

  if (totals && add_up(&sampled->extract, 0, totals, NULL) == 0 &&
      totals[ACTIVITY_RUNNING].places->count >= LEAST_SAMPLES) {
    const struct place *top = totals[ACTIVITY_RUNNING].places;
    double time = 0;

    for (size_t i = 0; i < NR_CPU_ACTIVITIES; i++)
      time += totals[i].time;
    memcpy(neighbour->function, top->function, EVIDENCE_TEXT_SIZE);
    memcpy(neighbour->process, top->process, EVIDENCE_TEXT_SIZE);
    neighbour->function_share = top->time / time;
  }
  free(totals);
}

void profiles_report(struct profiles *profiles, double seconds_gone,
                     struct evidence *evidence) {
  take_window(&profiles->waits);
  evidence->has_wait_profile =
      report_target(&profiles->waits, seconds_gone,
                    "What its threads are blocked on", evidence);
  take_window(&profiles->cpu);
  evidence->has_cpu_profile = report_target(
      &profiles->cpu, seconds_gone, "Which functions it runs", evidence);
  for (size_t i = 0; profiles->cpu.sampler && i < evidence->nr_neighbours;
       i++) {
    struct sampled *sampled =
        find_neighbour(&profiles->cpu, evidence->neighbours[i].name);

    if (sampled)
      report_neighbour(sampled, &evidence->neighbours[i]);
  }
}
