// SPDX-License-Identifier: MIT
#include "sampler/heap.h"

#include "base/clock.h"
#include "base/text.h"

#include "sampler/maps.h"

#include <string.h>

struct census {
  const struct host *host;
  struct profile *profile;
  struct map seen; /* cgroup v1 lists a process wherever it has a thread */
  size_t processes, refused;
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

static int add_process(void *data, pid_t pid, const char *cgroup) {
  struct census *census = data;
  char comm[COMM_SIZE];
  pid_t thread;

  if (map_get(&census->seen, (uint64_t)pid) ||
      proc_living_thread(census->host, pid, &thread) < 0)
    return 0;
  if (map_put(&census->seen, (uint64_t)pid, census) < 0)
    return -ENOMEM;

  proc_comm(census->host, pid, comm);
  FILE *smaps = proc_open(census->host, thread, "smaps");
  if (!smaps && (errno == EACCES || errno == EPERM)) {
    census->refused++;
    return 0;
  }
  if (!smaps)
    return errno == ENOENT || errno == ESRCH ? 0 : -errno;

  struct owner owner = {.frames[1] =
                            profile_add_frame(census->profile, 0, comm),
                        .labels = {{.key = PROFILE_PID, .number = pid},
                                   {.key = "cgroup", .text = cgroup}},
                        .nr_labels = cgroup ? 2 : 1};
  int status = add_smaps(census->profile, smaps, &owner);
  census->processes++;
  fclose(smaps);
  return status;
}

static int take_census(struct subject *subject, struct census *census,
                       struct error *error) {
  struct profile *profile = census->profile;

  if (!profile || profile_add_type(profile, "pss", "bytes") < 0 ||
      profile_set_period_type(profile, "pss", "bytes") < 0)
    return fail_errno(error, -ENOMEM);
  profile->time = (int64_t)clock_date();

  int status = subject->pid ? add_process(census, subject->pid, NULL)
                            : subject_visit(subject, &subject->paths,
                                            add_process, census);
  if (status < 0)
    return fail(error, -status, "cannot read the processes: %s",
                strerror(-status));
  if (census->refused && !census->processes)
    return fail(error, EACCES,
                "not allowed to read /proc/PID/smaps; run as root, or with "
                "CAP_SYS_PTRACE");
  status =
      profile_comment(profile, "resident memory (PSS) of %zu process%s",
                      census->processes, census->processes == 1 ? "" : "es");
  if (status == 0 && !census->processes)
    status = profile_comment(profile,
                             "it is empty because no process is running there");
  if (status == 0 && census->refused)
    status = profile_comment(
        profile, "%zu more are left out: not allowed to read their smaps",
        census->refused);
  if (status == 0 && subject->too_deep)
    status = profile_comment(profile, SUBJECT_TOO_DEEP);
  return status < 0 ? fail_errno(error, status) : 0;
}

int heap_snapshot(const struct host *host, const struct scope *scope,
                  struct profile **ret, struct error *error) {
  struct census census = {.host = host, .profile = profile_new()};
  struct subject subject;

  int status = subject_init(&subject, host, error);

  if (status == 0)
    status = subject_set(&subject, scope, NULL, error);
  if (status == 0)
    status = subject_require(&subject, error);
  if (status == 0)
    status = take_census(&subject, &census, error);
  subject_done(&subject);
  map_done(&census.seen);
  if (status < 0) {
    profile_free(census.profile);
    return status;
  }
  *ret = census.profile;
  return 0;
}
