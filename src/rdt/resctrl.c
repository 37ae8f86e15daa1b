// SPDX-License-Identifier: MIT
#include "rdt/resctrl.h"

#include "base/array.h"
#include "base/file.h"
#include "base/mount.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define INFO "info/L3_MON/"
#define INITIAL_PID_NAMESPACE 0xeffffffcU /* its inode, on every kernel */

/* The kinds of traffic that AMD's two bandwidth events count by default. */
#define USUAL_TOTAL 0x7f
#define USUAL_LOCAL 0x15

static const char *const event_files[] = {
    [RESCTRL_OCCUPANCY] = "llc_occupancy",
    [RESCTRL_TOTAL] = "mbm_total_bytes",
    [RESCTRL_LOCAL] = "mbm_local_bytes",
};

bool resctrl_is_in_kernel(const struct host *host) {
  return faccessat(host->root, "sys/fs/resctrl", F_OK, 0) == 0;
}

static int explain_absence(const struct host *host, struct error *error) {
  char text[4096];

  if (file_read_short(host->root, "proc/filesystems", text, sizeof(text)) ==
          0 &&
      text_has_word(text, "\t\n", "resctrl"))
    return fail(error, ENODEV,
                "resctrl is not mounted; run: " RESCTRL_MOUNT_COMMAND);
  return fail(error, ENODEV,
              "this host has no resctrl, which needs Intel RDT, AMD PQoS or "
              "Arm MPAM; VMs rarely get it");
}

/* For a file of "DOMAIN=NUMBER;..."; both stay as they are if it is missing. */
static void read_range(const struct resctrl *fs, const char *path,
                       uint64_t *least, uint64_t *most) {
  char text[4096];

  if (file_read_short(fs->root, path, text, sizeof(text)) < 0)
    return;
  for (const char *at = text; (at = strchr(at, '='));) {
    uint64_t number = strtoull(++at, NULL, 0);
    *least = MIN(*least, number);
    *most = MAX(*most, number);
  }
}

static bool is_redefined(const struct resctrl *fs, const char *path,
                         uint64_t usual) {
  uint64_t least = usual, most = usual;

  read_range(fs, path, &least, &most);
  return least != most;
}

/* The same with assignable counters, where a file names the bits. */
static bool is_refiltered(const struct resctrl *fs, enum resctrl_event event,
                          uint64_t usual) {
  static const char *const bits[] = {"local_reads",
                                     "remote_reads",
                                     "local_non_temporal_writes",
                                     "remote_non_temporal_writes",
                                     "local_reads_slow_memory",
                                     "remote_reads_slow_memory",
                                     "dirty_victim_writes_all"};
  char path[128], text[512];
  uint64_t filter = 0;

  text_format(path, sizeof(path), INFO "event_configs/%s/event_filter",
              event_files[event]);
  if (file_read_short(fs->root, path, text, sizeof(text)) < 0)
    return false;
  for (size_t i = 0; i < COUNT_OF(bits); i++)
    filter |= (uint64_t)text_has_word(text, ", ", bits[i]) << i;
  return filter != usual;
}

/* MPAM gives as num_rmids the groups that all possible classes could have. */
static uint64_t read_rmids_per_class(const struct resctrl *fs) {
  static const char *const files[] = {
      "info/L3/num_closids", "info/L3CODE/num_closids", "info/L2/num_closids",
      "info/MB/num_closids"};
  uint64_t classes = 0;

  for (size_t i = 0;
       fs->vendor == VENDOR_ARM && !classes && i < COUNT_OF(files); i++)
    file_read_u64(fs->root, files[i], &classes);
  return classes && fs->rmids % classes == 0 ? fs->rmids / classes : 0;
}

const char *resctrl_event_file(enum resctrl_event event) {
  return event_files[event];
}

uint64_t resctrl_capacity(const struct resctrl *fs, size_t classes) {
  return fs->rmids_per_class ? MIN(fs->rmids, fs->rmids_per_class * classes)
                             : fs->rmids;
}

static int read_info(struct resctrl *fs, struct error *error) {
  char text[1024];
  uint64_t most = 0, telemetry;
  bool any = false;

  if (file_read_u64(fs->root, INFO "num_rmids", &fs->rmids) < 0 ||
      file_read_short(fs->root, INFO "mon_features", text, sizeof(text)) < 0)
    text[0] = '\0';
  for (int e = 0; e < NR_RESCTRL_EVENTS; e++)
    any |= fs->has[e] = text_has_word(text, "\n", event_files[e]);
  if (!any)
    return fail(error, ENODEV,
                "resctrl here can allocate, but not monitor; on Skylake, boot "
                "with rdt=cmt,mbmtotal,mbmlocal");

  if (file_read_u64(fs->root, "info/PERF_PKG_MON/num_rmids", &telemetry) == 0)
    fs->rmids = MIN(fs->rmids, telemetry);
  fs->assignable = file_read_short(fs->root, INFO "mbm_assign_mode", text,
                                   sizeof(text)) == 0 &&
                   strstr(text, "[mbm_event]");
  fs->shares_counters = fs->vendor == VENDOR_AMD && !fs->assignable &&
                        (fs->has[RESCTRL_TOTAL] || fs->has[RESCTRL_LOCAL]);
  fs->rmids_per_class = read_rmids_per_class(fs);
  if (fs->assignable)
    fs->redefined = is_refiltered(fs, RESCTRL_TOTAL, USUAL_TOTAL) ||
                    is_refiltered(fs, RESCTRL_LOCAL, USUAL_LOCAL);
  else
    fs->redefined =
        is_redefined(fs, INFO "mbm_total_bytes_config", USUAL_TOTAL) ||
        is_redefined(fs, INFO "mbm_local_bytes_config", USUAL_LOCAL);
  fs->countable = UINT32_MAX;
  if (fs->assignable)
    read_range(fs, INFO "available_mbm_cntrs", &fs->countable, &most);
  if (fs->has[RESCTRL_TOTAL] && fs->has[RESCTRL_LOCAL])
    fs->countable /= 2;
  return 0;
}

/*
 * mountinfo can be large, so it is read only when there is something to find.
 */
static int open_root(struct resctrl *fs, const struct host *host) {
  for (int attempt = 0; attempt < 2; attempt++) {
    fs->root = open(fs->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fs->root >= 0 && faccessat(fs->root, "info", F_OK, 0) == 0)
      return 0;
    resctrl_close(fs);
    if (!resctrl_is_in_kernel(host) ||
        mount_find(host, "resctrl", NULL, "info", fs->path) < 0)
      break;
  }
  return -ENODEV;
}

int resctrl_open(struct resctrl *fs, const struct host *host,
                 struct error *error) {
  struct model model;
  struct stat about;
  int status;

  if (open_root(fs, host) < 0)
    return explain_absence(host, error);
  if (!fs->knows_vendor && model_detect(host, &model) == 0) {
    fs->vendor = model.vendor;
    fs->knows_vendor = true;
  }
  /* Before Linux 6.5, tasks files list global ids but take local ones. */
  if (fstatat(host->root, "proc/self/ns/pid", &about, 0) == 0 &&
      about.st_ino != INITIAL_PID_NAMESPACE)
    status = fail(error, ENODEV,
                  "resctrl needs the host's PID namespace; give the container "
                  "--pid=host or hostPID");
  else
    status = read_info(fs, error);
  if (status < 0)
    resctrl_close(fs);
  else
    flock(fs->root, LOCK_SH | LOCK_NB); /* reading is harmless without it */
  return status;
}

void resctrl_close(struct resctrl *fs) {
  if (fs->root >= 0)
    close(fs->root);
  fs->root = -1;
  fs->locked = false;
}

bool resctrl_allocates_by_rmid(const struct resctrl *fs,
                               const struct host *host) {
  char path[PATH_MAX];

  return fs->vendor == VENDOR_ARM ||
         mount_find(host, "resctrl", "mba_MBps", "info", path) != -ENOENT;
}

int resctrl_lock(struct resctrl *fs) {
  if (!fs->locked && flock(fs->root, LOCK_EX | LOCK_NB) < 0)
    return -errno;
  fs->locked = true;
  return 0;
}

static int walk_class(const struct resctrl *fs, const char *class,
                      resctrl_visitor *visit, void *data) {
  char path[RESCTRL_PATH_SIZE];

  text_format(path, sizeof(path), "%s/mon_groups", class);
  DIR *groups = dir_open(fs->root, path);
  if (!groups)
    return errno == ENOENT ? 0 : -errno; /* removed, or pseudo-locked */

  int status = visit(data, class, NULL, 0);
  for (const struct dirent *entry; status == 0 && (entry = dir_next(groups));) {
    text_format(path, sizeof(path), "%s/mon_groups/%s", class, entry->d_name);
    status = visit(data, path, entry->d_name, entry->d_ino);
  }
  /* A class that is removed meanwhile has no groups. */
  if (status == 0 && errno != ENOENT && errno != ENODEV)
    status = -errno;
  closedir(groups);
  return status;
}

int resctrl_walk(const struct resctrl *fs, resctrl_visitor *visit, void *data) {
  DIR *classes = dir_open(fs->root, ".");
  if (!classes)
    return -errno;

  int status = walk_class(fs, ".", visit, data);
  for (const struct dirent *entry; status == 0 && (entry = dir_next(classes));)
    if (!text_has_word("info mon_data mon_groups", " ", entry->d_name))
      status = walk_class(fs, entry->d_name, visit, data);
  if (status == 0)
    status = -errno;
  closedir(classes);
  return status;
}

/* The kernel does this at mkdir too, unless that is turned off or it fails. */
static int assign_counters(const struct resctrl *fs, const char *path) {
  char file[PATH_MAX], request[128] = "";

  for (int e = RESCTRL_TOTAL; e <= RESCTRL_LOCAL; e++)
    if (fs->has[e])
      text_append(request, sizeof(request), "%s:*=e\n", event_files[e]);
  text_format(file, sizeof(file), "%s/mbm_L3_assignments", path);
  return file_write(fs->root, file, request);
}

int resctrl_make(const struct resctrl *fs, const char *path, uint64_t *ret) {
  struct stat about;

  if (mkdirat(fs->root, path, 0755) < 0)
    return -errno;
  int status = fstatat(fs->root, path, &about, 0) < 0 ? -errno : 0;
  if (status == 0 && fs->assignable)
    status = assign_counters(fs, path);
  if (status < 0) {
    resctrl_remove(fs, path);
    return status;
  }
  *ret = about.st_ino;
  return 0;
}

int resctrl_remove(const struct resctrl *fs, const char *path) {
  return unlinkat(fs->root, path, AT_REMOVEDIR) < 0 && errno != ENOENT ? -errno
                                                                       : 0;
}

int resctrl_open_tasks(const struct resctrl *fs, const char *path) {
  char file[PATH_MAX];

  text_format(file, sizeof(file), "%s/tasks", path);
  int fd = openat(fs->root, file, O_WRONLY | O_CLOEXEC);
  return fd < 0 ? -errno : fd;
}

int resctrl_move(int tasks, pid_t tid) {
  char text[16];

  text_format(text, sizeof(text), "%d\n", tid);
  return TEMP_FAILURE_RETRY(write(tasks, text, strlen(text))) < 0 ? -errno : 0;
}

/* The file has the lines "res:CLASS" and "mon:GROUP". */
static int read_place(const struct host *host, pid_t tid, const char *key,
                      char ret[NAME_MAX + 1]) {
  char path[64], text[RESCTRL_PATH_SIZE];

  text_format(path, sizeof(path), "proc/%d/cpu_resctrl_groups", tid);
  if (file_read_short(host->root, path, text, sizeof(text)) < 0)
    return faccessat(host->root, "proc/self/cpu_resctrl_groups", F_OK, 0) == 0
               ? -ESRCH
               : -ENOSYS;

  *ret = '\0';
  for (char *rest = text; rest;) {
    const char *value = text_after(strsep(&rest, "\n"), key);
    if (value)
      text_format(ret, NAME_MAX + 1, "%s", value);
  }
  return 0;
}

int resctrl_group_of(const struct host *host, pid_t tid,
                     char ret[NAME_MAX + 1]) {
  return read_place(host, tid, "mon:", ret);
}

int resctrl_leave_group(const struct resctrl *fs, const struct host *host,
                        pid_t tid) {
  char name[NAME_MAX + 1];

  int status = resctrl_group_of(host, tid, name);
  if (status < 0 || !*name ||
      (status = read_place(host, tid, "res:", name)) < 0)
    return status;

  int tasks = resctrl_open_tasks(fs, strcmp(name, "/") == 0 ? "." : name);
  if (tasks < 0)
    return tasks;
  status = resctrl_move(tasks, tid);
  close(tasks);
  return status;
}

int resctrl_read(const struct resctrl *fs, const char *path, unsigned domain,
                 enum resctrl_event event, uint64_t *ret) {
  char file[PATH_MAX], text[32];

  text_format(file, sizeof(file), "%s/mon_data/mon_L3_%02u/%s", path, domain,
              event_files[event]);
  int status = fs->has[event]
                   ? file_read_short(fs->root, file, text, sizeof(text))
                   : -ENOENT;
  if (status < 0)
    return status;
  return strcmp(text, "Unavailable") == 0 ? -ENODATA : text_to_u64(text, ret);
}
