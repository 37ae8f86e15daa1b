// SPDX-License-Identifier: MIT
#include "cli/survey.h"

#include "base/confinement.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/choose.h"
#include "rdt/resctrl.h"
#include "usage/io.h"
#include "usage/page_walk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#define MAX_DEFAULT_SETS 16

static void say(struct survey *survey, bool good, const char *topic,
                const char *format, ...) PRINTF_LIKE(4);

static void say(struct survey *survey, bool good, const char *topic,
                const char *format, ...) {
  struct survey_line line = {.good = good};
  va_list args;

  text_format(line.topic, sizeof(line.topic), "%s", topic);
  va_start(args, format);
  vsnprintf(line.text, sizeof(line.text), format, args);
  va_end(args);
  survey->incomplete |= array_push(&survey->lines, line) < 0;
}

static void check_privileges(struct survey *survey) {
  struct layout layout;
  struct error error;
  char paranoid[16] = "unknown";

  file_read_short(survey->options->host.root,
                  "proc/sys/kernel/perf_event_paranoid", paranoid,
                  sizeof(paranoid));
  const struct group *os =
      catalog_find(&survey->options->settings.catalog, "os", &error);
  if (os &&
      layout_choose(&layout, os, &survey->cpus, TRIAL_OPEN, &error) == -EACCES)
    say(survey, false, "privileges", "%s; it is %s here", error.text, paranoid);
  else
    say(survey, true, "privileges",
        "user %u may count (perf_event_paranoid is %s)", geteuid(), paranoid);
  if (selinux_is_enforcing(&survey->options->host))
    say(survey, false, "SELinux",
        "is enforcing, so collectd may be refused what this command may do; "
        "its log then says so, and names its SELinux type");
}

static bool default_groups_fit(const struct survey *survey,
                               const struct cpu *cpu) {
  struct event_set sets[MAX_DEFAULT_SETS];
  struct layout layout;
  struct error ignored;
  size_t count = 0;

  ARRAY_FOREACH (group, &survey->options->settings.catalog.groups) {
    if (!text_has_word(DEFAULT_GROUPS, " ", (*group)->name) ||
        (*group)->source != SOURCE_COUNTERS ||
        layout_choose(&layout, *group, &survey->cpus, TRIAL_RUN, &ignored) <
            0 ||
        layout.kind != PMU_CORE)
      continue;
    for (size_t s = 0; s < layout.nr_sets && count < COUNT_OF(sets); s++)
      layout_set(&layout, &survey->cpus, s, &sets[count++]);
  }
  return probe_fit_together(sets, count, cpu);
}

static void check_pmu(struct survey *survey, const struct cpu *cpu) {
  const char *name = survey->cpus.pmus[cpu->pmu].name;
  struct probe probe;
  size_t count = 0;

  ARRAY_FOREACH (other, &survey->cpus.online)
    count += other->pmu == cpu->pmu;
  int status = probe_counters(cpu, &probe);
  if (status < 0) {
    say(survey, false, "PMU",
        "%s on %zu CPUs cannot be tried (%s); run this as root", name, count,
        strerror(-status));
    return;
  }

  bool all_free = probe.free == probe.present,
       fit = default_groups_fit(survey, cpu);
  say(survey, all_free || fit, "PMU",
      "%s on %zu CPUs: %zu of %zu general counters are free, and the default "
      "groups %s%s",
      name, count, probe.free, probe.present,
      fit ? "fit" : "take turns, which wakes idle CPUs at each tick",
      all_free || fit
          ? ""
          : "; the rest are pinned by another tool or by the NMI watchdog "
            "(sysctl kernel.nmi_watchdog=0)");
}

static void check_pmus(struct survey *survey) {
  bool checked[CPUS_MAX_PMUS] = {false};

  if (survey->cpus.nr_pmus == 0) {
    say(survey, false, "PMU",
        "none, so no cycles or misses; in a VM, ask for a virtual PMU (QEMU: "
        "-cpu host,pmu=on) or an instance type that has one");
    return;
  }
  if (probe_counts_nothing())
    say(survey, false, "PMU",
        "claims to run but counts next to nothing; in a VM, the host's own "
        "pinned events have probably taken the counters");
  if (survey->cpus.mediated)
    say(survey, true, "PMU",
        "is given to KVM's guests (enable_mediated_pmu), so time in guests is "
        "not counted");
  ARRAY_FOREACH (cpu, &survey->cpus.online) {
    if (!checked[cpu->pmu])
      check_pmu(survey, cpu);
    checked[cpu->pmu] = true;
  }
}

struct resctrl_use {
  size_t classes, groups; /* the second includes the first */
};

static int count_group(void *data, const char *path, const char *name,
                       uint64_t inode) {
  struct resctrl_use *use = data;

  (void)path;
  (void)inode;
  use->classes += !name;
  use->groups++;
  return 0;
}

static void check_resctrl(struct survey *survey) {
  struct resctrl fs = {.root = -1};
  struct resctrl_use use = {0};

  survey->rdt = resctrl_open(&fs, &survey->options->host, &survey->no_rdt) == 0;
  if (!survey->rdt) {
    say(survey, false, "resctrl", "%s", survey->no_rdt.text);
    return;
  }
  resctrl_walk(&fs, count_group, &use);

  uint64_t capacity = resctrl_capacity(&fs, use.classes);
  const char *remedy =
      geteuid() != 0 || faccessat(fs.root, "mon_groups", W_OK, AT_EACCESS) < 0
          ? "; cannot make groups, so run as root, with a writable mount"
      : use.groups >= capacity ? "; remove unused groups, or lower MaxRMIDs"
                               : "";
  say(survey, !*remedy, "resctrl", "%s: %zu of %" PRIu64 " RMIDs are in use%s",
      fs.path, use.groups, capacity, remedy);
  resctrl_close(&fs);
}

static void check_bpf(struct survey *survey) {
  const struct engine_request request = {.kind = ENGINE_BPF, .waits = true};
  struct engine *engine = NULL;
  struct error error;

  survey->bpf =
      engine_new(&request, survey->tree, &survey->cpus, &engine, &error) == 0;
  survey->sched = survey->bpf && engine->times_waits;
  if (survey->bpf) {
    say(survey, true, "BPF",
        "works, so cgroups are measured at the scheduler's switch");
    fail(&survey->no_sched, ENODEV, "%s", engine_why_no_waits(engine));
  } else {
    say(survey, false, "BPF", "%s; the fd engine is used instead", error.text);
    fail(&survey->no_sched, ENODEV,
         "it needs BPF; the BPF line above says why that fails");
  }
  engine_free(engine);
}

static int try_group(struct survey *survey, const struct group *group,
                     struct layout *layout, struct error *error) {
  switch (group->source) {
  case SOURCE_SCHED:
    *error = survey->no_sched;
    return survey->sched ? 0 : -ENODEV;
  case SOURCE_RDT:
    *error = survey->no_rdt;
    return survey->rdt ? 0 : -ENODEV;
  case SOURCE_PRESSURE:
    return survey->hierarchies.of[FACET_PRESSURE].version
               ? 0
               : fail(error, ENODEV, NO_PSI);
  case SOURCE_MEMORY:
    return survey->hierarchies.of[FACET_MEMORY].version
               ? 0
               : fail(error, ENODEV, NO_MEMORY_CONTROLLER);
  case SOURCE_IO:
    return io_check(&survey->hierarchies, &survey->options->host, error);
  case SOURCE_REFERENCED:
    return page_walk_check(&survey->options->host, error);
  default:
    if (survey->bpf &&
        layout_resolve(layout, group, &survey->cpus, error) == 0 &&
        layout->accounted)
      return 0;
    return layout_choose(layout, group, &survey->cpus, TRIAL_RUN, error);
  }
}

static void describe_layout(const struct layout *layout, char *text,
                            size_t size) {
  const struct variant *variant = layout->variant;

  if (*variant->description)
    text_append(text, size, "; for %s", variant->description);
  if (*variant->caveat)
    text_append(text, size, "; but %s", variant->caveat);
  if (layout->nr_sets > 1)
    text_append(text, size, "; in %zu parts that take turns", layout->nr_sets);
}

static void check_group(struct survey *survey, const struct group *group) {
  char topic[GROUP_NAME_SIZE + 8], details[400] = "";
  struct layout layout = {0};
  struct error error;

  bool works = try_group(survey, group, &layout, &error) == 0;
  text_format(topic, sizeof(topic), "group %s", group->name);
  if (works && layout.variant)
    describe_layout(&layout, details, sizeof(details));
  say(survey, works, topic, "%s%s", works ? group->description : error.text,
      details);
  if (!survey->incomplete) {
    survey->lines.items[survey->lines.count - 1].group = group;
    survey->lines.items[survey->lines.count - 1].variant =
        works ? layout.variant : NULL;
  }
  survey->any_group |= works;
  if (!works || !text_has_word(DEFAULT_GROUPS, " ", group->name))
    return;
  for (size_t s = 0; s < layout.nr_sets; s++) {
    struct event_set set;

    layout_set(&layout, &survey->cpus, s, &set);
    survey->events += survey->bpf && set.accounted ? 0 : set.nr_opened;
  }
  survey->series +=
      group->nr_series - (layout.nr_sets && layout.kind == PMU_KERNEL);
}

static void check_descriptors(struct survey *survey, size_t cgroups) {
  size_t each = survey->cpus.online.count * survey->events;
  size_t needed = survey->bpf ? each : each * cgroups;
  struct rlimit limit;

  if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
    return;
  bool enough = needed + FD_SETSIZE < limit.rlim_max;
  say(survey, enough, "descriptors",
      "%zu for the counters; the hard limit here is %ju%s", needed,
      (uintmax_t)limit.rlim_max,
      enough ? "" : "; give collectd a higher LimitNOFILE");
}

static void check_targets(struct survey *survey) {
  struct roster roster = {0};
  struct error error;
  size_t cgroups = 0;

  if (find_default_targets(survey->options, &roster, &error) < 0) {
    say(survey, false, "targets", "%s", error.text);
    roster_done(&roster);
    return;
  }
  size_t count = roster.entries.count, placed = MIN(count, DEFAULT_MAX_TARGETS);
  for (size_t i = 0; i < placed; i++)
    cgroups += roster.entries.items[i].cgroups.count;
  roster_done(&roster);

  if (count == 0)
    say(survey, false, "targets",
        "no services, containers, VMs, jobs or users; select cgroups with "
        "Match");
  else
    say(survey, count == placed, "targets",
        "%zu by default, which give up to %zu series%s", count,
        placed * survey->series,
        count == placed ? "" : "; raise MaxTargets to have them all");
  check_descriptors(survey, cgroups);
}

static void describe_host(struct survey *survey) {
  const struct model *model = &survey->cpus.model;
  struct utsname system = {0};

  uname(&system);
  text_format(survey->kernel, sizeof(survey->kernel), "%s %s", system.release,
              system.machine);
  say(survey, true, "kernel", "Linux %s, with cgperf " CGPERF_VERSION,
      survey->kernel);
  say(survey, true, "CPUs", "%zu of the model %s%s%s%s%s",
      survey->cpus.online.count, model->name, *model->brand ? ", " : "",
      model->brand, model->smt ? ", with SMT" : "",
      model->may_be_vm && model->vendor != VENDOR_ARM ? ", in a VM" : "");
}

void survey_take(struct survey *survey) {
  const struct options *options = survey->options;
  struct error error;

  if (tree_new(&options->host, (struct tree_observer){0}, &survey->tree,
               &error) < 0) {
    say(survey, false, "cgroups", "%s", error.text);
    return;
  }
  say(survey, true, "cgroups", "v%d at %s", survey->tree->version,
      survey->tree->mount_path);

  survey->has_cpus = true;
  hierarchies_init(&survey->hierarchies, &options->host, survey->tree);
  if (cpus_init(&survey->cpus, &options->host, NULL, &error) < 0) {
    say(survey, false, "CPUs", "%s; is sysfs mounted there?", error.text);
    return;
  }
  survey->cpus.event_table = &options->settings.event_table;
  describe_host(survey);
  check_privileges(survey);
  check_pmus(survey);
  check_resctrl(survey);
  check_bpf(survey);
  ARRAY_FOREACH (group, &options->settings.catalog.groups)
    check_group(survey, *group);
  check_targets(survey);
}

void survey_done(struct survey *survey) {
  if (survey->has_cpus) {
    hierarchies_done(&survey->hierarchies);
    cpus_done(&survey->cpus);
  }
  tree_free(survey->tree);
  free(survey->lines.items);
}
