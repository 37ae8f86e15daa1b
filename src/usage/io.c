// SPDX-License-Identifier: MIT
#include "usage/io.h"

#include "base/file.h"
#include "base/text.h"
#include "usage/disks.h"

#include <string.h>
#include <unistd.h>

#define MAX_FILE ((size_t)4 << 20)

/* A file, and the word that stands before each series' number in it. */
static const struct format {
  const char *file;
  const char *words[NR_IO_SERIES];
} v2_format = {"io.stat", {"rbytes", "wbytes", "rios", "wios"}},
  v1_bytes = {"blkio.throttle.io_service_bytes_recursive",
              {[IO_READ_BYTES] = "Read", [IO_WRITE_BYTES] = "Write"}},
  v1_operations = {"blkio.throttle.io_serviced_recursive",
                   {[IO_READS] = "Read", [IO_WRITES] = "Write"}};

struct disk_totals *io_find(const io_totals_t *totals, dev_t disk) {
  ARRAY_FOREACH (entry, totals)
    if (entry->disk == disk)
      return entry;
  return NULL;
}

struct disk_totals *io_entry(io_totals_t *totals, dev_t disk) {
  if (!io_find(totals, disk) &&
      array_push(totals, (struct disk_totals){.disk = disk}) < 0)
    return NULL;
  return io_find(totals, disk);
}

/*
 * Lines are "8:0 rbytes=4096 wbytes=0 ...", or on cgroup v1 "8:0 Read 4096". We
 * go by words, as some kernels end no line after a disk without figures.
 */
static int parse(char *text, const struct format *format, io_totals_t *totals) {
  struct disk_totals *entry = NULL;
  const char *before = "";
  dev_t disk;

  for (char *rest, *word = strtok_r(text, " =\n", &rest); word;
       before = word, word = strtok_r(NULL, " =\n", &rest)) {
    if (text_to_device(word, &disk) == 0 && !(entry = io_entry(totals, disk)))
      return -ENOMEM;
    for (int i = 0; entry && i < NR_IO_SERIES; i++)
      if (format->words[i] && strcmp(before, format->words[i]) == 0 &&
          text_to_u64(word, &entry->of[i]) < 0)
        return -EINVAL;
  }
  return 0;
}

static int read_file(int dir, const struct format *format,
                     io_totals_t *totals) {
  char *text;

  int status = file_read(dir, format->file, MAX_FILE, &text);
  if (status < 0)
    return status;
  status = parse(text, format, totals);
  free(text);
  return status;
}

int io_read(const struct hierarchies *hierarchies, const struct cgroup *cgroup,
            io_totals_t *totals) {
  bool v2 = hierarchies->of[FACET_IO].version == 2;

  totals->count = 0;
  int dir = hierarchies_open(hierarchies, FACET_IO, cgroup);
  if (dir < 0)
    return dir;

  int status = read_file(dir, v2 ? &v2_format : &v1_bytes, totals);
  if (status == 0 && !v2)
    status = read_file(dir, &v1_operations, totals);
  close(dir);
  return status;
}

/* Recent kernels count a disk on cgroup v1 only once some cgroup limits it. */
static int check_v1(const struct hierarchies *hierarchies,
                    const struct host *host, struct error *error) {
  int mount = hierarchies->of[FACET_IO].mount;
  io_totals_t counted = {0};
  disks_t used = {0};

  int status = read_file(mount < 0 ? hierarchies->tree->mount : mount,
                         &v1_bytes, &counted);
  if (status == 0)
    status = disks_in_use(host, &used);
  if (status < 0)
    fail_in(error, fail_errno(error, status), "%s", v1_bytes.file);
  ARRAY_FOREACH (disk, &used)
    if (status == 0 && !io_find(&counted, *disk))
      status = fail(error, ENODEV,
                    "on cgroup v1 this kernel counts only disks that have a "
                    "limit; boot with systemd.unified_cgroup_hierarchy=1");
  free(counted.items);
  free(used.items);
  return status;
}

int io_check(const struct hierarchies *hierarchies, const struct host *host,
             struct error *error) {
  int version = hierarchies->of[FACET_IO].version;

  if (!version)
    return fail(error, ENODEV, "the io controller is on no cgroup hierarchy");
  return version == 1 ? check_v1(hierarchies, host, error) : 0;
}
