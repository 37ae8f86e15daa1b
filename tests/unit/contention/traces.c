// SPDX-License-Identifier: MIT
#include "traces.h"

#include <err.h>

#define HERTZ 2.5e9
#define HIT_CYCLES 15
#define MISS_CYCLES 80
#define NR_PHASES 3
#define NR_CURVES 2
#define WARM_UP 12 /* intervals after a deployment */

enum { PROXY = NR_SERVICES, STEADY, CRON_A, CRON_B };

const char *const trace_names[NR_TARGETS + 1] = {
    "web",   "api",    "db",    "queue", "search", "auth",
    "proxy", "steady", "crona", "cronb", "hoga",   "hogb"};

/* Its CPI is the core's, and that of its references to the last cache. */
struct code {
  double core_cpi, references, miss_share;
};

struct program {
  struct code phases[NR_PHASES];
  int phase, curve;
  double work;        /* instructions per second at load 1 */
  double noise;       /* of its CPI */
  double sensitivity; /* its slowdown for a unit of the antagonists' traffic */
  double drift, load_drift;
  int warming;

  /* A job runs for `left` intervals, in bursts if it has a `pause`. */
  int wait, left, age, burst, pause;
  double strength;
};

struct trace {
  uint64_t random, now;
  bool has_rdt, disguised;
  struct {
    double peak, spike;
    int spike_left;
  } curves[NR_CURVES];
  struct program programs[NR_TARGETS];
};

/* SplitMix64. */
static double uniform(struct trace *trace, double low, double high) {
  uint64_t z = trace->random += UINT64_C(0x9e3779b97f4a7c15);

  z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
  return low + (high - low) * (double)((z ^ z >> 31) >> 11) * 0x1p-53;
}

static bool chance(struct trace *trace, double probability) {
  return uniform(trace, 0, 1) < probability;
}

/* Nearly normal: the sum of three. */
static double normal(struct trace *trace, double sigma) {
  double sum = 0;

  for (int i = 0; i < 3; i++)
    sum += uniform(trace, -sigma, sigma);
  return sum;
}

static double factor(struct trace *trace, double sigma) {
  return exp(normal(trace, sigma));
}

static struct code vary(struct trace *trace, struct code code, double size) {
  code.core_cpi *= factor(trace, 0.15 * size);

  double more = factor(trace, 0.6 * size);
  code.miss_share *= factor(trace, 0.3 * size);
  *(trace->disguised ? &code.miss_share : &code.references) *= more;
  code.miss_share = fmin(code.miss_share, 0.9);
  return code;
}

static void deploy(struct trace *trace, struct program *program,
                   struct code base) {
  program->phases[0] = vary(trace, base, 0.5);
  for (int p = 1; p < NR_PHASES; p++)
    program->phases[p] = vary(trace, program->phases[0], 1);
  program->phase = 0;
}

static void make_program(struct trace *trace, int index) {
  struct program *program = &trace->programs[index];
  struct code base = {.core_cpi = uniform(trace, 0.4, 0.9)};
  double cpus = index == STEADY ? 8 : uniform(trace, 0.5, 4);

  base.references = uniform(trace, 0.005, 0.02);
  base.miss_share = index > STEADY ? 0.1 : uniform(trace, 0.1, 0.4);
  deploy(trace, program, base);
  program->curve = index % NR_CURVES;
  program->work = cpus * HERTZ / 1.2;
  program->noise = uniform(trace, 0.015, 0.06);
  program->sensitivity = uniform(trace, 0, index < NR_SERVICES ? 1 : 0.15);
  program->wait = (int)uniform(trace, 0, DAY / 2.0);
}

struct trace *trace_new(uint64_t seed, bool disguised) {
  struct trace *trace = calloc(1, sizeof(*trace));

  if (!trace)
    errx(1, "out of memory");
  trace->random = seed << 32;
  trace->has_rdt = seed % 2;
  trace->disguised = disguised;
  for (int c = 0; c < NR_CURVES; c++)
    trace->curves[c].peak = uniform(trace, 0, DAY);
  for (int i = 0; i < NR_TARGETS; i++)
    make_program(trace, i);
  return trace;
}

/* Threefold between night and day, with six spikes of traffic a day. */
static double next_load(struct trace *trace, int c) {
  double angle = 2 * M_PI * ((double)trace->now - trace->curves[c].peak) / DAY;

  if (trace->curves[c].spike_left > 0) {
    trace->curves[c].spike_left--;
  } else if (chance(trace, 6.0 / DAY)) {
    trace->curves[c].spike_left = (int)uniform(trace, 6, 90);
    trace->curves[c].spike = uniform(trace, 1.5, 3);
  }
  return (1 + 0.5 * cos(angle)) *
         (trace->curves[c].spike_left ? trace->curves[c].spike : 1);
}

/* How hard a job works now; 0 between jobs and in their pauses. */
static double next_job(struct trace *trace, struct program *job, int gap,
                       double longest) {
  if (job->left == 0 && job->wait-- <= 0) {
    job->left = (int)uniform(trace, longest / 10, longest);
    job->wait = (int)uniform(trace, 0, 2 * gap);
    job->age = 0;
    job->burst = (int)uniform(trace, 2, 13);
    job->pause = chance(trace, 0.5) ? (int)uniform(trace, 2, 13) : 0;
    job->strength = uniform(trace, 0.3, 1.2);
  }
  if (job->left == 0)
    return 0;
  job->left--;
  if (job->age++ % (job->burst + job->pause) >= job->burst)
    return 0;
  /* It starts somewhere in its first interval. */
  return job->strength *
         (job->age == 1 ? uniform(trace, 0, 1) : factor(trace, 0.1));
}

/* A deployment every other day, and six times a day another phase. */
static void change(struct trace *trace, struct program *program) {
  if (program->warming)
    program->warming--;
  if (chance(trace, 0.5 / DAY)) {
    /* Each version is a variation of a program of the usual kind. */
    struct code base = program->phases[0];
    base.core_cpi = pow(base.core_cpi, 0.8) * pow(0.65, 0.2);
    base.references = pow(base.references, 0.8) * pow(0.012, 0.2);
    base.miss_share = pow(base.miss_share, 0.8) * pow(0.25, 0.2);
    deploy(trace, program, base);
    program->warming = WARM_UP;
  } else if (program->phase ? chance(trace, 1.0 / 120)
                            : chance(trace, 6.0 / DAY)) {
    program->phase = program->phase ? 0 : (int)uniform(trace, 1, NR_PHASES);
  }
}

static void fill(struct trace *trace, double work, double cpi,
                 double references, double misses, double *inputs) {
  for (int i = 0; i < NR_INPUTS; i++)
    inputs[i] = NAN;
  inputs[IN_CPUS] = work * cpi / HERTZ;
  if (work <= 0 || chance(trace, 0.01)) /* withheld, for want of counters */
    return;
  inputs[IN_CPI] = cpi;
  inputs[IN_INSTRUCTIONS] = work;
  inputs[IN_REFERENCES] = work * references * factor(trace, 0.03);
  inputs[IN_MISSES] = work * misses * factor(trace, 0.05);
  if (trace->has_rdt) {
    inputs[IN_BANDWIDTH] = 100 * inputs[IN_MISSES];
    inputs[IN_OCCUPANCY] = 500 * sqrt(inputs[IN_REFERENCES]);
  }
}

static void run(struct trace *trace, struct program *program, double load,
                double slowdown, double *inputs) {
  struct code code = program->phases[program->phase];

  program->drift = 0.9 * program->drift + normal(trace, program->noise / 3);
  program->load_drift = 0.9 * program->load_drift + normal(trace, 0.03);
  load *= exp(program->load_drift);

  double cpi = code.core_cpi +
               code.references * (HIT_CYCLES + code.miss_share * MISS_CYCLES);
  cpi *= exp(program->drift) * factor(trace, program->noise);
  cpi *= 1 + 0.12 * (load - 1);
  cpi *= 1 + 0.5 * program->warming / WARM_UP;
  if (chance(trace, 0.005)) /* a hiccup, such as a garbage collection */
    cpi *= uniform(trace, 1.2, 2.5);

  /* A victim misses far more often, and also makes some more references. */
  fill(trace, program->work * load, cpi * slowdown,
       code.references * pow(slowdown, 0.15),
       code.references * fmin(1, code.miss_share * slowdown * slowdown),
       inputs);
}

void trace_next(struct trace *trace, struct observation ret[NR_TARGETS],
                struct truth *ret_truth) {
  double loads[NR_CURVES], traffic = 0;

  trace->now++;
  *ret_truth = (struct truth){0};
  for (int c = 0; c < NR_CURVES; c++)
    loads[c] = next_load(trace, c);

  for (int i = FIRST_ANTAGONIST; i < NR_TARGETS; i++) {
    struct program *hog = &trace->programs[i];
    double effort = next_job(trace, hog, DAY / 4, 300);

    /* One job in four of the first brings on one of the second. */
    if (i == FIRST_ANTAGONIST && hog->left && hog->age == 1 &&
        chance(trace, 0.25))
      hog[1].wait = (int)uniform(trace, 0, 20);
    ret_truth->running[i] = hog->left > 0 || effort > 0;
    traffic += effort;
    fill(trace, effort * 2e9, 3 * factor(trace, 0.05), 0.06, 0.05,
         ret[i].inputs);
  }
  for (int i = 0; i < FIRST_ANTAGONIST; i++) {
    struct program *program = &trace->programs[i];
    double load = i == STEADY  ? 1
                  : i > STEADY ? next_job(trace, program, DAY / 48, 60)
                               : loads[program->curve];

    if (i < NR_SERVICES)
      change(trace, program);
    ret_truth->slowdown[i] = 1 + program->sensitivity * traffic;
    run(trace, program, load, ret_truth->slowdown[i], ret[i].inputs);
  }
  for (int i = 0; i < NR_TARGETS; i++)
    ret[i].target = trace_names[i];
}
