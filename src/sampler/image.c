// SPDX-License-Identifier: MIT
#include "sampler/image.h"

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "profile/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_IMAGES 8192
#define MAX_IDLE_SWEEPS 20

static void destroy(struct images *images, struct image *image) {
  if (map_get(&images->by_key, image->key) == image)
    map_remove(&images->by_key, image->key);
  LIST_REMOVE(image, link);
  images->count--;
  images->bytes -= image->binary ? image->binary->bytes : 0;
  binary_free(image->binary);
  root_release(image->root);
  fd_drop(&image->fd);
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

/*
 * By now the process may be gone, or have another file in that place. Clears a
 * root that lacks the file: an image would keep it mounted for nothing.
 */
static int open_area(const struct host *host, pid_t tid, struct root **root,
                     const struct area *area) {
  char link[96];

  text_format(link, sizeof(link), "proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
              area->start, area->end);
  int fd = open_link(host->root, link);
  if (fd >= 0 && !has_path(fd, area->path))
    fd = keep_if_inode(fd, area->inode);
  if (fd < 0 && *root)
    fd = open_by_path((*root)->dir, area);
  if (fd >= 0)
    return fd;
  *root = NULL;
  return open_by_path(host->root, area);
}

static bool is_same_file(int fd, const struct stat *known) {
  struct stat now;

  return fstat(fd, &now) == 0 && now.st_dev == known->st_dev &&
         now.st_ino == known->st_ino && now.st_size == known->st_size &&
         now.st_mtim.tv_sec == known->st_mtim.tv_sec &&
         now.st_mtim.tv_nsec == known->st_mtim.tv_nsec;
}

bool image_is_intact(const struct image *image) {
  return image->fd >= 0 && is_same_file(image->fd, &image->about);
}

static uint64_t key_of(const struct area *area) {
  const uint64_t ids[] = {area->device, area->inode};

  return hash_bytes(hash_bytes(0, ids, sizeof(ids)), area->path,
                    area_path_length(area->path));
}

/* Takes the descriptor, which may be negative. */
static struct image *create(struct images *images, const struct area *area,
                            int fd, struct root *root) {
  size_t length = area_path_length(area->path);
  char magic[SELFMAG];

  if (images->count >= MAX_IMAGES)
    drop_unused(images, 0);

  struct image *image = images->count < MAX_IMAGES
                            ? calloc(1, sizeof(*image) + length + 1)
                            : NULL;
  if (!image || map_put(&images->by_key, key_of(area), image) < 0) {
    free(image);
    fd_drop(&fd);
    return NULL;
  }
  if (fd >= 0 && fstat(fd, &image->about) < 0)
    fd_drop(&fd);
  memcpy(image->path, area->path, length);
  image->serial = ++images->serial;
  image->key = key_of(area);
  image->fd = fd;
  image->root = root_hold(root);
  image->is_vdso = strcmp(area->path, "[vdso]") == 0;
  image->is_foreign = fd >= 0 && (pread(fd, magic, SELFMAG, 0) != SELFMAG ||
                                  memcmp(magic, ELFMAG, SELFMAG) != 0);
  LIST_INSERT_HEAD(&images->all, image, link);
  images->count++;
  return image;
}

struct image *images_get(struct images *images, pid_t tid, struct root *root,
                         const struct area *area) {
  struct image *known = map_get(&images->by_key, key_of(area));

  if (strcmp(area->path, "[vdso]") == 0)
    return area->start <= UINT32_MAX
               ? NULL
               : image_hold(known ? known
                                  : create(images, area, open_vdso(), NULL));

  /* Files can be rewritten in place, and snapshots share inode numbers. */
  int fd = open_area(images->host, tid, &root, area);
  bool read_again = root && known && known->binary && known->binary->wants_root;
  if (known && !read_again &&
      (fd < 0 || (known->fd >= 0 && is_same_file(fd, &known->about)))) {
    if (!known->root && !known->tried)
      known->root = root_hold(root);
    fd_drop(&fd);
    return image_hold(known);
  }
  return image_hold(create(images, area, fd, root));
}

struct binary *image_binary(struct images *images, struct image *image) {
  if (image->tried)
    return image->binary;

  struct debug_search search = {.path = image->path,
                                .root = image->root ? image->root->dir : -1,
                                .host_root = images->host->root};
  if (images->bytes > images->max_bytes / 2)
    drop_unused(images, 0);
  if (image_is_intact(image))
    image->binary = binary_load(image->fd, &search, images_room(images));
  images->bytes += image->binary ? image->binary->bytes : 0;
  image->tried = true;
  root_release(image->root);
  image->root = NULL;
  return image->binary;
}
