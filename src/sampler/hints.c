// SPDX-License-Identifier: MIT
#include "sampler/hints.h"

#include "base/clock.h"
#include "base/text.h"
#include "sampler/packages.h"

#include <fnmatch.h>
#include <string.h>

#define NOTABLE 0.2      /* a share of the profile that deserves a hint */
#define MOSTLY_WAITS 0.1 /* CPUs */

/* A runtime is known by the name of a file in the stack, or of its process. */
static const struct runtime_hint {
  const char *files[2];
  bool is_interpreter; /* its code has names, but they are not the user's */
  const char *advice;
} runtimes[] = {
    {{"node", "libnode.so*"},
     false,
     "Node.js names its code if you start it with --perf-basic-prof "
     "--interpreted-frames-native-stack"},
    {{"dotnet", "libcoreclr.so"},
     false,
     ".NET names its code if you start it with DOTNET_PerfMapEnabled=1"},
    {{"beam.smp", "beam.smp"},
     false,
     "Erlang names its code if you start it with +JPperf true"},
    {{"java", "libjvm.so"},
     false,
     "Java names its code if you run \"jcmd PID Compiler.perfmap\""},
    {{"ruby*", "libruby*"},
     true,
     "cgperf cannot read Ruby's methods, but rbspy can"},
    {{"php*", "libphp*"},
     true,
     "cgperf cannot read PHP's functions, but phpspy can"},
    {{"perl*", "libperl*"},
     true,
     "cgperf cannot read Perl's subroutines, but Devel::NYTProf can"},
    {{"lua*", "liblua*"}, true, "cgperf cannot read Lua's functions"},
};

#define NO_RUNTIME COUNT_OF(runtimes)

/* The shares of a profile, from 0 to 1, that have each kind of flaw. */
struct flaws {
  double jit[NO_RUNTIME + 1], interpreted[NO_RUNTIME + 1];
  /* By mapping: the innermost user frame has no name; the stack ends there. */
  double *unnamed, *ends_in;
  double truncated;
};

static const struct profile_location *
location_at(const struct profile *profile, const struct profile_sample *sample,
            size_t depth) {
  return &profile->locations.items[sample->stack[depth] - 1];
}

static const char *name_of(const struct profile *profile,
                           const struct profile_location *location) {
  return profile->functions.items[location->lines->function - 1].name;
}

static const char *file_of(const struct profile *profile, size_t mapping) {
  return mapping ? profile->mappings.items[mapping - 1].file : "";
}

static size_t runtime_named(const char *name) {
  for (size_t i = 0; name && i < COUNT_OF(runtimes); i++)
    if (fnmatch(runtimes[i].files[0], name, 0) == 0 ||
        fnmatch(runtimes[i].files[1], name, 0) == 0)
      return i;
  return NO_RUNTIME;
}

/* `runtime_of` has the runtime of each mapping. */
static void weigh_sample(const struct profile *profile,
                         const struct profile_sample *sample, double share,
                         const uint8_t *runtime_of, struct flaws *flaws) {
  size_t runtime = NO_RUNTIME, outermost = 0;
  bool has_jit = false, is_truncated = false;
  const struct profile_location *innermost = NULL;

  for (size_t i = 0; i < sample->depth; i++) {
    const struct profile_location *location = location_at(profile, sample, i);
    const char *name = name_of(profile, location);

    if (profile_in_kernel(profile, location))
      continue;
    innermost = innermost ? innermost : location;
    has_jit |= strcmp(name, PROFILE_JIT) == 0;
    is_truncated |= strcmp(name, PROFILE_TRUNCATED) == 0;
    outermost = is_truncated ? outermost : location->mapping;
    if (runtime == NO_RUNTIME)
      runtime = runtime_of[location->mapping];
  }
  if (has_jit && runtime == NO_RUNTIME)
    runtime = runtime_named(profile_label_text(sample, PROFILE_PROCESS));
  if (has_jit)
    flaws->jit[runtime] += share;
  else if (runtime != NO_RUNTIME && runtimes[runtime].is_interpreter)
    flaws->interpreted[runtime] += share;
  else if (innermost && innermost->mapping &&
           strstr(name_of(profile, innermost), "+0x"))
    flaws->unnamed[innermost->mapping] += share;
  if (is_truncated && !has_jit) {
    flaws->truncated += share;
    flaws->ends_in[outermost] += share;
  }
}

static size_t largest(const double *shares, size_t count) {
  size_t best = 0;

  for (size_t i = 1; i < count; i++)
    best = shares[i] > shares[best] ? i : best;
  return best;
}

static int explain_runtimes(struct profile *profile,
                            const struct flaws *flaws) {
  int status = 0;

  for (size_t i = 0; status == 0 && i <= NO_RUNTIME; i++) {
    if (flaws->jit[i] >= NOTABLE)
      status = profile_comment(
          profile, "%.0f%% is under code that a JIT has made, with no name; %s",
          100 * flaws->jit[i],
          i < NO_RUNTIME ? runtimes[i].advice
                         : "have its runtime write /tmp/perf-PID.map");
    else if (i < NO_RUNTIME && flaws->interpreted[i] >= NOTABLE)
      status = profile_comment(profile, "%.0f%% is in an interpreter; %s",
                               100 * flaws->interpreted[i], runtimes[i].advice);
  }
  return status;
}

static int explain_unnamed(struct profile *profile, const struct flaws *flaws) {
  size_t mapping = largest(flaws->unnamed, profile->mappings.count + 1);
  const char *file = file_of(profile, mapping);
  char package[PACKAGE_NAME_SIZE];

  if (flaws->unnamed[mapping] < NOTABLE || *file != '/')
    return 0;

  bool is_packaged = find_debug_package(file, package);
  return profile_comment(
      profile,
      "%.0f%% is in functions of %s that have no name, as the file is "
      "stripped; install its debug symbols%s%s, or name a server that has them "
      "with --debuginfod",
      100 * flaws->unnamed[mapping], basename(file),
      is_packaged ? ", which are in the package " : "",
      is_packaged ? package : "");
}

static int explain_truncated(struct profile *profile,
                             const struct flaws *flaws) {
  const char *file = basename(
      file_of(profile, largest(flaws->ends_in, profile->mappings.count + 1)));

  if (flaws->truncated < NOTABLE)
    return 0;
  return profile_comment(
      profile,
      "%.0f%% is in truncated stacks%s%s; they are deeper than --stack-bytes, "
      "or need code built with -fasynchronous-unwind-tables",
      100 * flaws->truncated, *file ? ", which mostly end in " : "", file);
}

static int explain_stacks(struct profile *profile) {
  size_t count = profile->mappings.count + 1, type = profile->default_type;
  double total = (double)profile_total(profile, type);
  struct flaws flaws = {.unnamed = calloc(count, sizeof(double)),
                        .ends_in = calloc(count, sizeof(double))};
  uint8_t *runtime_of = malloc(count);
  int status = flaws.unnamed && flaws.ends_in && runtime_of ? 0 : -ENOMEM;

  if (status == 0 && total > 0) {
    for (size_t i = 0; i < count; i++)
      runtime_of[i] = (uint8_t)runtime_named(basename(file_of(profile, i)));
    ARRAY_FOREACH (sample, &profile->samples)
      weigh_sample(profile, sample, (double)sample->values[type] / total,
                   runtime_of, &flaws);
    if ((status = explain_runtimes(profile, &flaws)) == 0 &&
        (status = explain_unnamed(profile, &flaws)) == 0)
      status = explain_truncated(profile, &flaws);
  }
  free(flaws.unnamed);
  free(flaws.ends_in);
  free(runtime_of);
  return status;
}

/* Returns NULL if the type seems to fit. */
static const char *better_type(const struct extract *extract) {
  const struct profile *profile = extract->profile;
  double total = (double)profile_total(profile, profile->default_type);

  switch (extract->rate.recording) {
  case TYPE_FAULTS:
    return "page faults show what touches new memory, even if it is soon "
           "freed; --type allocs shows a leak";
  case TYPE_OFFCPU:
    return extract->samples ? NULL
                            : "no thread was blocked; if any was running, "
                              "--type cpu shows where";
  case TYPE_ALLOCS:
    if (extract->probing.leaves_some_out || extract->probing.skips_new)
      return NULL;
    return !extract->probing.has_processes
               ? "no process has a malloc() that cgperf can find, as in Go or "
                 "a stripped static program; try --type faults"
           : !extract->samples
               ? "next to nothing came from malloc(); for a heap that a "
                 "runtime keeps itself, as in Go or Java, try --type faults"
               : NULL;
  default:
    return extract->rate.is_time && extract->samples &&
                   !(extract->notes & NOTE_IGNORED_CPUS) &&
                   profile->duration >= (int64_t)NS_PER_SECOND &&
                   total < MOSTLY_WAITS * (double)profile->duration
               ? "it used less than a tenth of a CPU, so it mostly waited; "
                 "--type offcpu shows where"
               : NULL;
  }
}

int add_hints(const struct extract *extract) {
  const char *advice = better_type(extract);
  int status = explain_stacks(extract->profile);

  return status == 0 && advice ? profile_comment(extract->profile, "%s", advice)
                               : status;
}
