// SPDX-License-Identifier: MIT
/* The kernel's files and the runtimes', in a fake host. */
#include "fuzz.h"

#include "base/mount.h"
#include "base/text.h"
#include "cgroup/selector.h"
#include "rdt/rdt.h"
#include "usage/io.h"
#include "usage/memory.h"
#include "usage/pressure.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define RESCTRL "sys/fs/resctrl/"
#define GROUP RESCTRL "mon_groups/other/"

static struct error error;

static void mountinfo(char *input, size_t size) {
  char path[PATH_MAX];

  (void)size;
  fake_file("a b/witness", "");
  fake_file("proc/self/mountinfo", input);
  if (mount_find(&fake, "cgroup", "perf_event", "witness", path) == 0)
    HOLDS(text_after(path, fake.prefix));
  mount_holding(&fake, "/a b/witness", &(struct filesystem){0});
}

/* A cgroup's path, and then one text for each runtime's state file. */
static void runtimes(char *input, size_t size) {
  struct cgroup parent = {.name = ""}, cgroup = {.parent = &parent};
  char *path = next_part(&input);
  struct runtimes all = {.host = &fake};
  struct identity identity;

  (void)size;
  if (!could_be_cgroup_path(path) || strlen(strrchr(path, '/')) > NAME_MAX)
    return;
  cgroup.name = strrchr(path, '/') + 1;
  fake_file("var/lib/docker/containers/" ID "/config.v2.json",
            next_part(&input));
  fake_file("var/lib/containers/storage/overlay-containers/containers.json",
            next_part(&input));
  fake_file("run/containerd/io.containerd.runtime.v2.task/k8s.io/" ID
            "/config.json",
            next_part(&input));
  fake_file("run/libvirt/qemu/guest.xml", next_part(&input));
  identity_of(&all, &cgroup, path, &identity);
  check_target_name(identity.name);

  /* A target's name always selects it. */
  struct selector selector;
  HOLDS(selector_parse(identity.name, &selector, &error) == 0);
  HOLDS(selector_matches(&selector, path, &identity, &(struct captures){0}) ||
        !identity.kind);
  selector_done(&selector);

  struct metadata metadata = {0};
  runtime_podman(&all, ID, &metadata);
  runtime_containerd(&all, NULL, ID, &metadata);
  runtime_libvirt(&all, "7", &metadata);
  runtimes_forget(&all);
}

static struct tree *fake_tree(void) {
  static struct tree *tree;
  char stat[64];

  if (tree)
    return tree;
  text_format(stat, sizeof(stat), "proc/%d/task/%d/stat", getpid(), getpid());
  fake_file(stat,
            "1 (x) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 77 0 0 0 0 0 0\n");
  fake_file("proc/self/mountinfo",
            "1 0 0:1 / /cg rw - cgroup2 x rw\n"
            "2 0 0:2 / /sys/fs/resctrl rw - resctrl x rw\n");
  fake_file("proc/pressure/cpu", "");
  fake_file("cg/cgroup.procs", "\n");
  fake_file("cg/cgroup.controllers", "cpu memory io\n");
  fake_file(RESCTRL "mon_data/mon_L3_00/llc_occupancy", "0\n");
  HOLDS(tree_new(&fake, (struct tree_observer){0}, &tree, &error) == 0);
  tree_scan(tree);
  return tree;
}

/* Two reads of a group that is another tool's. */
static void resctrl(char *input, size_t size) {
  static const char *const files[] = {RESCTRL "info/L3_MON/num_rmids",
                                      RESCTRL "info/L3_MON/mon_features",
                                      RESCTRL "info/L3_MON/mbm_assign_mode",
                                      RESCTRL "info/L3_MON/available_mbm_cntrs",
                                      "cg/cgroup.threads",
                                      RESCTRL "tasks",
                                      GROUP "tasks"};
  const struct tree *tree = fake_tree();
  struct rdt_status status;
  struct rdt *rdt;

  (void)size;
  for (size_t i = 0; i < COUNT_OF(files); i++)
    fake_file(files[i], next_part(&input));
  HOLDS(rdt_new(&fake, tree, 0, &rdt) == 0);
  struct rdt_subject *subject = rdt_subject_new(rdt);
  HOLDS(subject && array_push(&subject->cgroups, tree->root) == 0);
  for (int read = 0; read < 2 && rdt_is_usable(rdt); read++) {
    fake_file(GROUP "mon_data/mon_L3_00/llc_occupancy", next_part(&input));
    fake_file(GROUP "mon_data/mon_L3_00/mbm_total_bytes", next_part(&input));
    fake_file(GROUP "mon_data/mon_L3_00/mbm_local_bytes", next_part(&input));
    rdt_update(rdt, false, &status);
    for (size_t i = 0; i < NR_RDT_SERIES; i++)
      HOLDS(!(subject->total.of[i] < 0) && !isinf(subject->total.of[i]));
    HOLDS(!(subject->total.of[RDT_COVERAGE] > 100));
  }
  rdt_subject_free(rdt, subject);
  rdt_free(rdt);
}

static void usage(char *input, size_t size) {
  static const char *const files[] = {"cg/cpu.pressure",     "cg/cpu.stat",
                                      "cg/memory.current",   "cg/memory.stat",
                                      "cg/memory.numa_stat", "cg/io.stat"};
  static struct hierarchies hierarchies;
  struct pressure pressure;
  struct memory memory;
  io_totals_t io = {0};

  (void)size;
  if (!hierarchies.tree)
    HOLDS(hierarchies_init(&hierarchies, &fake, fake_tree()) == 0);
  for (size_t i = 0; i < COUNT_OF(files); i++)
    fake_file(files[i], next_part(&input));
  pressure_read(&hierarchies, fake_tree()->root, ~0U, &pressure);
  if (memory_read(&hierarchies, fake_tree()->root, &memory) == 0)
    HOLDS(!(memory.of[MEMORY_WORKING_SET] > memory.of[MEMORY_USAGE]));
  io_read(&hierarchies, fake_tree()->root, &io);
  free(io.items);
}

const struct fuzzer file_fuzzers[] = {
    {"mountinfo", mountinfo,
     .seed = "1 0 0:1 /.. /a\\040b rw shared:1 - cgroup x rw,perf_event\n"},
    {"runtimes", runtimes,
     .seed = "/kubepods.slice/kubepods-pod1_2.slice/docker-" ID ".scope\f"
             "{\"Name\": \"/web\", \"Config\": {\"Image\": \"i\", \"Labels\": "
             "{\"io.kubernetes.pod.name\": \"p-0\"}}}\f"
             "[{\"id\": \"" ID "\", \"names\": [\"n\"], \"metadata\": "
             "\"{\\\"image-name\\\": \\\"i\\\"}\"}]\f"
             "{\"annotations\": {\"io.kubernetes.cri.sandbox-name\": "
             "\"p\"}}\f<domain type='kvm' id='7'>"},
    {"resctrl", resctrl,
     .seed = "256\n\fllc_occupancy\nmbm_total_bytes\nmbm_local_bytes\n\f[mbm_"
             "event]\n\f0=30;1=29\n\f"
             "100\n0\n\f100\n\f100\n\f4096\n\f10\n\f5\n\fError\n\f30\n\f9\n"},
    {"usage", usage,
     .seed = "some avg10=0.00 total=12\nfull total=3\n\fnr_periods "
             "3\nnr_throttled 1\nthrottled_usec 9\n\f"
             "1000\n\finactive_file 300\n\fanon N0=1 N63=2\nfile N0=7\n\f"
             "7:0 8:16 rbytes=1 wbytes=2 rios=3 wios=4\n"},
    {0},
};
