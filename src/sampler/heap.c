// SPDX-License-Identifier: MIT
#include "sampler/heap.h"

#include "base/clock.h"
#include "base/text.h"

#include "sampler/maps.h"

#include <string.h>

struct heap_process {
  pid_t pid;
  char *cgroup; /* or NULL */
};

struct heap_reader {
  const struct host *host;
  struct profile *profile;
  ARRAY(struct heap_process) listed;
  struct map seen; /* cgroup v1 lists a process wherever it has a thread */
  size_t next;     /* in the list */
  size_t processes, refused;
  bool too_deep;
};

/* A stack, of which the mapping is the leaf, and its labels. */
struct owner {
  uint32_t frames[2];
  struct profile_label labels[2];
  uint32_t nr_labels;
};

static int add_smaps(struct profile *profile, FILE *smaps,
                     struct owner *owner) {
  char *line = NULL, name[PATH_MAX] = "";
  int status = 0;

  for (size_t size = 0; status == 0 && getline(&line, &size, smaps) > 0;) {
    const char *kilobytes = text_after(line, "Pss:");
    if (!kilobytes) /* which leaves these out */
      kilobytes = text_after(line, "Private_Hugetlb:");
    int64_t bytes = kilobytes ? 1024 * strtoll(kilobytes, NULL, 10) : 0;
    struct area area;

    if (area_parse(line, &area))
      text_format(name, sizeof(name), "%s",
                  *area.path ? area.path : "[anonymous]");
    if (bytes <= 0)
      continue;
    owner->frames[0] = profile_add_frame(profile, 0, name);
    status = profile_add_sample(
        profile, &(struct profile_sample){.stack = owner->frames,
                                          .depth = COUNT_OF(owner->frames),
                                          .labels = owner->labels,
                                          .nr_labels = owner->nr_labels,
                                          .values = &bytes});
  }
  free(line);
  return status;
}

static int add_process(struct heap_reader *reader, pid_t pid,
                       const char *cgroup) {
  char comm[COMM_SIZE];
  pid_t thread;

  if (proc_living_thread(reader->host, pid, &thread) < 0)
    return 0;
  proc_comm(reader->host, pid, comm);
  FILE *smaps = proc_open(reader->host, thread, "smaps");
  if (!smaps && (errno == EACCES || errno == EPERM)) {
    reader->refused++;
    return 0;
  }
  if (!smaps)
    return errno == ENOENT || errno == ESRCH ? 0 : -errno;

  struct owner owner = {.frames[1] =
                            profile_add_frame(reader->profile, 0, comm),
                        .labels = {{.key = PROFILE_PID, .number = pid},
                                   {.key = "cgroup", .text = cgroup}},
                        .nr_labels = cgroup ? 2 : 1};
  int status = add_smaps(reader->profile, smaps, &owner);
  reader->processes++;
  fclose(smaps);
  return status;
}

static int list_process(void *data, pid_t pid, const char *cgroup) {
  struct heap_reader *reader = data;

  if (map_get(&reader->seen, (uint64_t)pid))
    return 0;

  struct heap_process process = {pid, cgroup ? strdup(cgroup) : NULL};
  if ((cgroup && !process.cgroup) ||
      map_put(&reader->seen, (uint64_t)pid, reader) < 0 ||
      array_push(&reader->listed, process) < 0) {
    free(process.cgroup);
    return -ENOMEM;
  }
  return 0;
}

static int cannot_read(int status, struct error *error) {
  return fail(error, -status, "cannot read the processes: %s",
              strerror(-status));
}

static int list_processes(struct heap_reader *reader, struct subject *subject,
                          struct error *error) {
  struct profile *profile = reader->profile = profile_new();

  if (!profile || profile_add_type(profile, "pss", "bytes") < 0 ||
      profile_set_period_type(profile, "pss", "bytes") < 0)
    return fail_errno(error, -ENOMEM);
  profile->time = (int64_t)clock_date();

  int status = subject->pid ? list_process(reader, subject->pid, NULL)
                            : subject_visit(subject, &subject->paths,
                                            list_process, reader);
  reader->too_deep = subject->too_deep;
  return status < 0 ? cannot_read(status, error) : 0;
}

int heap_reader_new(const struct host *host, const struct scope *scope,
                    struct heap_reader **ret, struct error *error) {
  struct heap_reader *reader = calloc(1, sizeof(*reader));
  struct subject subject;

  if (!reader)
    return fail_errno(error, -ENOMEM);
  reader->host = host;

  int status = subject_init(&subject, host, error);
  if (status == 0)
    status = subject_set(&subject, scope, NULL, error);
  if (status == 0)
    status = subject_require(&subject, error);
  if (status == 0)
    status = list_processes(reader, &subject, error);
  subject_done(&subject);
  if (status < 0)
    heap_reader_free(reader);
  else
    *ret = reader;
  return status;
}

void heap_reader_free(struct heap_reader *reader) {
  if (!reader)
    return;
  ARRAY_FOREACH (process, &reader->listed)
    free(process->cgroup);
  free(reader->listed.items);
  map_done(&reader->seen);
  profile_free(reader->profile);
  free(reader);
}

static int describe(const struct heap_reader *reader, struct error *error) {
  struct profile *profile = reader->profile;

  if (reader->refused && !reader->processes)
    return fail(error, EACCES,
                "not allowed to read /proc/PID/smaps; run as root, or with "
                "CAP_SYS_PTRACE");

  int status =
      profile_comment(profile, "resident memory (PSS) of %zu process%s",
                      reader->processes, reader->processes == 1 ? "" : "es");
  if (status == 0 && !reader->processes)
    status = profile_comment(profile,
                             "it is empty because no process is running there");
  if (status == 0 && reader->refused)
    status = profile_comment(
        profile, "%zu more are left out: not allowed to read their smaps",
        reader->refused);
  if (status == 0 && reader->too_deep)
    status = profile_comment(profile, SUBJECT_TOO_DEEP);
  return status < 0 ? fail_errno(error, status) : 0;
}

int heap_reader_step(struct heap_reader *reader, struct profile **ret,
                     struct error *error) {
  if (reader->next < reader->listed.count) {
    const struct heap_process *process = &reader->listed.items[reader->next++];
    int status = add_process(reader, process->pid, process->cgroup);

    if (status < 0)
      return cannot_read(status, error);
  }
  if (reader->next < reader->listed.count)
    return 1;

  int status = describe(reader, error);
  if (status == 0) {
    *ret = reader->profile;
    reader->profile = NULL;
  }
  return status;
}

int heap_snapshot(const struct host *host, const struct scope *scope,
                  struct profile **ret, struct error *error) {
  struct heap_reader *reader = NULL;
  int status = heap_reader_new(host, scope, &reader, error);

  while (reader && (status = heap_reader_step(reader, ret, error)) > 0)
    continue;
  heap_reader_free(reader);
  return status;
}
