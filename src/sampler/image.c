// SPDX-License-Identifier: MIT
#include "sampler/image.h"

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "profile/store.h"
#include "stacks/files.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_IMAGES 8192
#define MAX_IDLE_SWEEPS 2

/* On FUSE even close() waits for the server. */
static void destroy(struct images *images, struct image *image) {
  struct hazard outer;

  if (map_get(&images->by_key, image->key) == image)
    map_remove(&images->by_key, image->key);
  map_remove(&images->by_id, image->id);
  LIST_REMOVE(image, link);
  hazard_begin(image->hazard, &outer);
  fd_drop(&image->fd);
  hazard_end(outer);
  free(image);
}

static void drop_unused(struct images *images, unsigned patience) {
  for (struct image *image = LIST_FIRST(&images->all), *next; image;
       image = next) {
    next = LIST_NEXT(image, link);
    if (!image->users && image->idle_sweeps++ >= patience)
      destroy(images, image);
  }
}

void images_sweep(struct images *images) {
  drop_unused(images, MAX_IDLE_SWEEPS);
}

void images_done(struct images *images) {
  drop_unused(images, 0);
  map_done(&images->by_key);
  map_done(&images->by_id);
}

struct image *image_hold(struct image *image) {
  if (image) {
    image->users++;
    image->idle_sweeps = 0;
  }
  return image;
}

void image_release(struct image *image) {
  if (image)
    image->users--;
}

/* Every 64-bit process has the same vDSO as we do. */
static int open_vdso(void) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const Elf64_Ehdr *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
  if (!vdso)
    return -ENOENT;

  size_t size = vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize;
  int fd = fd_keep(memfd_create("vdso", MFD_CLOEXEC));
  if (fd >= 0 && write(fd, vdso, size) != (ssize_t)size)
    fd_drop(&fd);
  return fd;
}

static int keep_if_inode(int fd, uint64_t inode) {
  struct stat about;

  if (fd >= 0 && (fstat(fd, &about) < 0 || about.st_ino != inode))
    fd_drop(&fd);
  return fd;
}

/* On btrfs and overlayfs, a mapping names another device than stat() does. */
static bool maps_as_device(int fd, dev_t device) {
  void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
  if (page == MAP_FAILED)
    return false;

  FILE *maps = fopen("/proc/self/maps", "re");
  struct area area = {0};
  char *line = NULL;
  size_t size = 0;
  bool found = false;

  while (maps && !found && getline(&line, &size, maps) > 0)
    found = area_parse(line, &area) && area.start == (uintptr_t)page;
  free(line);
  if (maps)
    fclose(maps);
  munmap(page, 1);
  return found && area.device == device;
}

/* A root may be another's, and each filesystem numbers its own inodes. */
static int open_by_path(int root, const struct area *area) {
  int fd = keep_if_inode(open_inside(root, area->path), area->inode);
  dev_t device = area->device;
  struct stat about;

  if (fd >= 0 && (fstat(fd, &about) < 0 ||
                  (about.st_dev != device && !maps_as_device(fd, device))))
    fd_drop(&fd);
  return fd;
}

/*
 * On overlayfs, the inode in a mapping need not be the one that stat() gives.
 */
static bool has_path(int fd, const char *path) {
  char target[PATH_MAX];

  ssize_t length = readlink(file_link(fd).text, target, sizeof(target) - 1);
  target[length < 0 ? 0 : length] = '\0';
  return text_ends_with(target, path);
}

/* By now the process may be gone, or have another file in that place. */
static int open_area(const struct host *host, pid_t tid,
                     const struct root *root, const struct area *area) {
  char link[96];

  text_format(link, sizeof(link), "proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
              area->start, area->end);
  int fd = open_link(host->root, link);
  if (fd >= 0 && !has_path(fd, area->path))
    fd = keep_if_inode(fd, area->inode);
  if (fd < 0 && root)
    fd = open_by_path(root->dir, area);
  return fd < 0 ? open_by_path(host->root, area) : fd;
}

static uint64_t key_of(const struct images *images, const struct area *area) {
  const uint64_t numbers[] = {area->device, area->inode};

  return hash_bytes(hash_bytes(images->seed, numbers, sizeof(numbers)),
                    area->path, area_path_length(area->path));
}

/*
 * Files can be rewritten in place, snapshots share inode numbers, and a new
 * file can get the number and the mtime of a deleted one.
 */
static uint64_t id_of(uint64_t key, const struct stat *about) {
  const int64_t numbers[] = {(int64_t)about->st_dev, (int64_t)about->st_ino,
                             about->st_size,         about->st_mtim.tv_sec,
                             about->st_mtim.tv_nsec, about->st_ctim.tv_sec,
                             about->st_ctim.tv_nsec};

  return hash_bytes(key, numbers, sizeof(numbers)) | 1;
}

static uint64_t number_of(const struct root *root) {
  return root ? root->mount << 32 ^ root->inode : 0;
}

static unsigned roles_of(const char *name) {
  bool may_allocate = strstr(name, "malloc") || text_after(name, "libc.") ||
                      text_after(name, "libc-") || text_after(name, "ld-musl");

  return (text_after(name, "python") || text_after(name, "libpython") ||
                  text_after(name, "platform-python") ||
                  text_after(name, "uwsgi")
              ? RANGE_MAY_BE_PYTHON
              : 0U) |
         (strcmp(name, "libjvm.so") == 0 ? RANGE_MAY_BE_JVM : 0U) |
         (may_allocate ? RANGE_MAY_ALLOCATE : 0U);
}

/* Takes the descriptor in `found`, which may be negative. */
static struct image *create(struct images *images, const struct image *found,
                            const char *path) {
  size_t length = area_path_length(path);

  if (images->by_id.count >= MAX_IMAGES)
    drop_unused(images, 0);

  struct image *image = images->by_id.count < MAX_IMAGES
                            ? calloc(1, sizeof(*image) + length + 1)
                            : NULL;
  if (!image || map_put(&images->by_id, found->id, image) < 0) {
    free(image);
    fd_drop(&(int){found->fd});
    return NULL;
  }
  *image = *found;
  memcpy(image->path, path, length);
  image->roles = roles_of(basename(image->path));
  image->fd = unpin_file(image->fd);
  image->is_foreign = image->fd >= 0 && !is_elf(image->fd);
  LIST_INSERT_HEAD(&images->all, image, link);
  return image;
}

static bool is_unchanged(const struct image *image) {
  struct file_version version = file_version_of(&image->about);

  return image->fd >= 0 && file_has_version(image->fd, &version);
}

static struct image *look_up(struct images *images, pid_t tid,
                             const struct root *root, const struct area *area,
                             struct image *found, bool may_open) {
  struct image *image = map_get(&images->by_key, found->key);
  bool is_vdso = strcmp(area->path, "[vdso]") == 0;

  /* Most new processes map what others in the same root have mapped. */
  if (image && (is_vdso || !may_open ||
                (image->seen_in == number_of(root) && is_unchanged(image))))
    return image;
  if (may_open)
    found->fd =
        is_vdso ? open_vdso() : open_area(images->host, tid, root, area);
  if (found->fd >= 0 && fstat(found->fd, &found->about) < 0)
    fd_drop(&found->fd);
  if (image && found->fd < 0)
    return image;
  found->id = id_of(found->key, &found->about);
  if ((image = images_find(images, found->id)))
    fd_drop(&found->fd);
  else
    image = create(images, found, area->path);
  if (image && map_put(&images->by_key, image->key, image) == 0)
    image->seen_in = number_of(root);
  return image;
}

struct image *images_get(struct images *images, pid_t tid,
                         const struct root *root, const struct area *area) {
  struct image found = {.fd = -1,
                        .hazard = {HAZARD_FILE, area->inode, area->device},
                        .key = key_of(images, area)};
  struct hazard outer;

  /* A 32-bit process has another vDSO than ours. */
  if (!area->inode && area->start <= UINT32_MAX)
    return NULL;

  bool may_open = hazard_begin(found.hazard, &outer);
  struct image *image = look_up(images, tid, root, area, &found, may_open);
  hazard_end(outer);
  return image_hold(image);
}
