// SPDX-License-Identifier: MIT
#include "usage/disks.h"

#include "base/file.h"
#include "base/mount.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

struct sysfs_path {
  char text[NAME_MAX + 64];
};

static struct sysfs_path path_in(const char *folder, const char *file) {
  struct sysfs_path path;

  text_format(path.text, sizeof(path.text), "%s/%s", folder, file);
  return path;
}

static struct sysfs_path folder_of(dev_t device) {
  struct sysfs_path path;

  text_format(path.text, sizeof(path.text), "sys/dev/block/%u:%u",
              major(device), minor(device));
  return path;
}

static int unless_missing(int status) {
  return status == -ENOENT ? 0 : status;
}

/* Adds the device whose folder this is or, for a partition, its disk. */
static int add_disk(int dir, const char *folder, disks_t *disks) {
  bool is_partition =
      faccessat(dir, path_in(folder, "partition").text, F_OK, 0) == 0;
  char text[32];
  dev_t disk;

  int status = file_read_short(
      dir, path_in(folder, is_partition ? "../dev" : "dev").text, text,
      sizeof(text));
  if (status < 0 || (status = text_to_device(text, &disk)) < 0)
    return unless_missing(status);
  ARRAY_FOREACH (known, disks)
    if (*known == disk)
      return 0;
  return array_push(disks, disk);
}

int disks_in_use(const struct host *host, disks_t *disks) {
  int status = 0;

  DIR *all = dir_open(host->root, "sys/block");
  if (!all)
    return unless_missing(-errno);
  for (const struct dirent *entry; status == 0 && (entry = dir_next(all));) {
    char counts[512];

    if (file_read_short(dirfd(all), path_in(entry->d_name, "stat").text, counts,
                        sizeof(counts)) == 0 &&
        !text_is_made_of(counts, " 0"))
      status = add_disk(dirfd(all), entry->d_name, disks);
  }
  closedir(all);
  return status;
}

static int add_slaves(const struct host *host, const char *folder,
                      disks_t *disks) {
  int status = 0;

  DIR *slaves = dir_open(host->root, path_in(folder, "slaves").text);
  if (!slaves)
    return unless_missing(-errno);
  for (const struct dirent *entry; status == 0 && (entry = dir_next(slaves));)
    status = add_disk(dirfd(slaves), entry->d_name, disks);
  closedir(slaves);
  return status;
}

int disk_stack_read(const struct host *host, dev_t disk,
                    struct disk_stack *ret) {
  struct sysfs_path folder = folder_of(disk);
  struct filesystem filesystem;
  char file[PATH_MAX];

  *ret = (struct disk_stack){.disk = disk};
  int status = file_read_short(host->root,
                               path_in(folder.text, "loop/backing_file").text,
                               file, sizeof(file));
  if (status == -ENOENT)
    return add_slaves(host, folder.text, &ret->below);

  ret->is_loop = true;
  if (status < 0 || (status = mount_holding(host, file, &filesystem)) < 0)
    return unless_missing(status);
  return add_disk(host->root, folder_of(filesystem.device).text, &ret->below);
}
