// SPDX-License-Identifier: MIT
#include "replay/recording.h"

#include "base/text.h"
#include "profile/folded.h"
#include "replay/replay.h"
#include "sampler/extract.h"
#include "stacks/arch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define STORED SOURCE_DIR "/tests/replay/recordings/x86-64/"

struct raw_sample recorded_sample;

static char records[1 << 17], *rest;
static struct task *tasks[2];
static char maps[1024];
static int turn; /* records go to each CPU in turn */

static void read_stored(const char *name, const char *ending, char *ret,
                        size_t room) {
  char path[PATH_MAX];

  text_format(path, sizeof(path), STORED "%s%s", name, ending);
  FILE *file = fopen(path, "r");
  assert_non_null(file);
  size_t size = fread(ret, 1, room, file);
  fclose(file);
  assert_true(size < room);
  ret[size] = '\0';
}

/* Returns the number of bytes. Line ends are skipped. */
static size_t decode_hex(const char *text, unsigned char *ret) {
  size_t size = 0;

  for (; *(text += *text == '\n'); text += 2)
    ret[size++] =
        (unsigned char)strtoul((char[]){text[0], text[1], 0}, NULL, 16);
  return size;
}

void recording_install(const char *name, const char *path) {
  char text[16384];
  unsigned char bytes[sizeof(text) / 2];

  read_stored(name, ".hex", text, sizeof(text));
  size_t size = decode_hex(text, bytes);
  fixture_file(path, "%s", "");
  int fd = openat(fixture.root, path, O_WRONLY | O_CLOEXEC);
  assert_int_equal(write(fd, bytes, size), size);
  close(fd);
}

static const char *proc_path(const struct task *task, const char *name) {
  static char path[64];

  text_format(path, sizeof(path), "proc/%d/%s", task->tid, name);
  return path;
}

static struct task *new_process(const char *cgroup) {
  struct task *task = spawn(cgroup, 1);

  fixture_link(proc_path(task, "root"), fixture.prefix);
  fixture_file(proc_path(task, "comm"), "program\n");
  fixture_file(proc_path(task, "cgroup"), "0::%s\n", cgroup);
  fixture_file(proc_path(task, "status"), "Tgid:\t%d\nNStgid:\t7\nUid:\t%d\n",
               task->tid, getuid());
  return task;
}

struct task *recording_prepare(const char *cgroup) {
  boot(0);
  if (ARCH_IS_ARM64)
    skip();
  read_stored("records", ".txt", records, sizeof(records));
  rest = records;
  *maps = '\0';
  turn = 0;
  recording_install("program", "opt/program");
  recording_install("library.so", "opt/library.so");
  tasks[1] = new_process(cgroup);
  return tasks[0] = new_process(cgroup);
}

static uint64_t take_number(char **line) {
  return strtoull(strsep(line, " "), NULL, 16);
}

static void play_mapping(int cpu, const struct task *task, char *line) {
  struct raw_mapping mapping = {0};
  struct stat about;

  mapping.start = take_number(&line);
  mapping.size = take_number(&line);
  mapping.offset = take_number(&line);
  mapping.path = line;
  if (text_after(line, "/opt/") &&
      fstatat(fixture.root, line + 1, &about, 0) == 0) {
    mapping.device = about.st_dev;
    mapping.inode = about.st_ino;
  }
  text_append(maps, sizeof(maps),
              "%" PRIx64 "-%" PRIx64 " r-xp %" PRIx64 " %x:%x %" PRIu64 " %s\n",
              mapping.start, mapping.start + mapping.size, mapping.offset,
              major(mapping.device), minor(mapping.device), mapping.inode,
              mapping.path);
  fixture_file(proc_path(task, "maps"), "%s", maps);
  emit_mapping(cpu, task, &mapping);
}

static void play_sample(int cpu, const struct task *task, char *line) {
  struct raw_sample *sample = &recorded_sample;

  *sample = (struct raw_sample){0};
  for (size_t i = 0; i < NR_PERF_REGISTERS; i++)
    sample->registers[i] = take_number(&line);
  sample->stack_size = decode_hex(line, sample->stack);
  emit_sample(cpu, task, sample);
}

static void play_record(void) {
  char *line = strsep(&rest, "\n");
  const char *kind = strsep(&line, " ");
  const struct task *task = tasks[take_number(&line)];
  int cpu = NR_CPUS - 1 - turn++ % NR_CPUS;

  if (strcmp(kind, "exec") == 0)
    emit_exec(cpu, task, line);
  else if (strcmp(kind, "fork") == 0)
    emit_fork(cpu, tasks[take_number(&line)], task);
  else if (strcmp(kind, "mmap") == 0)
    play_mapping(cpu, task, line);
  else
    play_sample(cpu, task, line);
}

void recording_play(void) {
  while (*rest)
    play_record();
}

void recording_play_start(void) {
  while (!text_after(rest, "sample"))
    play_record();
}

int recording_start(const char *cgroup, struct sampling sampling,
                    struct sampler **ret) {
  strings_t paths = {0};
  struct error error;

  assert_int_equal(strings_add(&paths, cgroup), 0);
  if (!sampling.stack_bytes)
    sampling.stack_bytes = sizeof(recorded_sample.stack);
  replay.in_library = true;
  int status = sampler_new(&fixture, &(struct scope){.cgroups = &paths},
                           &sampling, ret, &error);
  replay.in_library = false;
  strings_done(&paths);
  return status;
}

static void describe(const struct profile *profile, char *ret, size_t size) {
  *ret = '\0';

  FILE *out = fmemopen(ret, size, "w");
  assert_int_equal(folded_write(profile, out), 0);
  for (size_t i = 0; i < profile->comments.count; i++)
    fprintf(out, "# %s\n", profile->comments.items[i]);
  fclose(out);
}

int recording_set_scope(struct sampler *sampler, const char *cgroups) {
  char list[256], *more = list;
  strings_t paths = {0};
  struct error error;

  text_format(list, sizeof(list), "%s", cgroups);
  while (more)
    assert_int_equal(strings_add(&paths, strsep(&more, " ")), 0);

  int status =
      sampler_set_scope(sampler, &(struct scope){.cgroups = &paths}, &error);
  strings_done(&paths);
  return status;
}

struct profile *recording_extract(const struct window *window,
                                  const char *cgroup) {
  struct roster_entry target = {"it", {(char **)&cgroup, 1, 1}};
  struct extract extract = {0};
  struct profile *profile = NULL;

  if (extract_add(&extract, window,
                  &(struct choice){.targets = &target, .nr_targets = 1}) == 0)
    extract_finish(&extract, true, &profile);
  extract_done(&extract);
  return profile;
}

const char *recording_take(struct sampler *sampler) {
  static char text[4096];
  struct profile *profile = NULL;
  struct window *window = NULL;
  struct error error;

  replay.in_library = true;
  sampler_run(sampler, machine.now + NS_PER_SECOND, -1);
  if (sampler_take(sampler, &window, &error) == 0)
    profile = recording_extract(window, "/");
  window_free(window);
  replay.in_library = false;
  if (!profile)
    return NULL;
  describe(profile, text, sizeof(text));
  profile_free(profile);
  return text;
}
