// SPDX-License-Identifier: MIT
/* Finds a binary's separate debug file, and loads the DWARF of either. */
#include "stacks/binary.h"

#include "base/text.h"
#include "stacks/files.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define MAX_CHECKSUMMED ((off_t)128 << 20)

static bool has_checksum(int fd, GElf_Word wanted) {
  unsigned char chunk[65536];
  uLong sum = 0;
  off_t at = 0;

  if (lseek(fd, 0, SEEK_END) > MAX_CHECKSUMMED)
    return false;
  for (ssize_t n;
       at < MAX_CHECKSUMMED && (n = pread(fd, chunk, sizeof(chunk), at)) > 0;
       at += n)
    sum = crc32(sum, chunk, (uInt)n);
  return sum == wanted;
}

/* Returns the file, if it is of this very build. */
static int try_place(struct binary *binary, const struct debug_search *search,
                     enum file_kind place, const char *path,
                     GElf_Word checksum) {
  int fd = search->open(search->data, place, path);
  Elf *elf = fd < 0 ? NULL : elf_open(fd);
  char build_id[BUILD_ID_SIZE];

  if (elf) {
    elf_build_id(elf, build_id);
    if (strcmp(build_id, binary->build_id) == 0 &&
        (*build_id || has_checksum(fd, checksum)) &&
        (binary->names_path = strdup(path))) {
      binary->debug_elf = elf;
      binary->names_place = place;
      return fd;
    }
  }
  elf_end(elf);
  if (fd >= 0)
    close(fd);
  return -ENOENT;
}

static int try_path(struct binary *binary, const struct debug_search *search,
                    const char *path, GElf_Word checksum) {
  int fd = try_place(binary, search, FILE_DEBUG_IN_ROOT, path, checksum);

  return fd < 0 && text_after(path, DEBUG_FOLDER "/")
             ? try_place(binary, search, FILE_DEBUG_ON_HOST, path, checksum)
             : fd;
}

int binary_find_debug_file(struct binary *binary,
                           const struct debug_search *search) {
  /* Before and after the binary's folder. */
  static const char *const places[][2] = {
      {"", ""}, {"", "/.debug"}, {DEBUG_FOLDER, ""}};
  const char *slash = strrchr(search->path, '/'), *link = NULL;
  char path[PATH_MAX];
  GElf_Word checksum;
  GElf_Shdr header;
  int fd = -ENOENT;

  if (*binary->build_id &&
      text_format(path, sizeof(path), DEBUG_FOLDER "/.build-id/%.2s/%s.debug",
                  binary->build_id, binary->build_id + 2))
    fd = try_path(binary, search, path, 0);
  if (fd < 0 && slash && elf_section(binary->elf, ".gnu_debuglink", &header) &&
      header.sh_size < PATH_MAX)
    link = dwelf_elf_gnu_debuglink(binary->elf, &checksum);
  for (size_t i = 0; fd < 0 && link && i < COUNT_OF(places); i++)
    if (text_format(path, sizeof(path), "%s%.*s%s/%s", places[i][0],
                    (int)(slash - search->path), search->path, places[i][1],
                    link) &&
        strcmp(path, search->path) != 0)
      fd = try_path(binary, search, path, checksum);
  if (fd < 0 && slash && *binary->build_id)
    fd = try_place(binary, search, FILE_DEBUG_FROM_SERVER, binary->build_id, 0);
  return fd;
}

/* DWARF */

static bool charge_dwarf(struct binary *binary,
                         const struct debug_search *search, uint64_t bytes) {
  if (!bytes || bytes > search->dwarf_room - binary->dwarf_bytes)
    return false;
  binary->dwarf_bytes += bytes;
  return true;
}

/* Debian's files name it by its whole path, and Fedora's by a relative one. */
static void load_shared_dwarf(struct binary *binary,
                              const struct debug_search *search) {
  char path[PATH_MAX], build_id[BUILD_ID_SIZE];
  const char *named = debug_info_shared_path(binary->debug_info, build_id);
  const char *rest = named ? strstr(named, "/.dwz/") : NULL;

  if (!rest || !text_format(path, sizeof(path), DEBUG_FOLDER "%s", rest))
    return;

  int fd = search->open(search->data, FILE_DEBUG_IN_ROOT, path);
  if (fd < 0)
    fd = search->open(search->data, FILE_DEBUG_ON_HOST, path);
  if (fd < 0)
    fd = search->open(search->data, FILE_DEBUG_FROM_SERVER, build_id);

  Elf *elf = fd < 0 ? NULL : elf_open(fd);
  if (elf && charge_dwarf(binary, search, debug_info_cost(elf, fd, true)))
    debug_info_add_shared(binary->debug_info, elf, fd);
  else
    elf_end(elf);
  if (fd >= 0)
    close(fd);
}

void binary_load_dwarf(struct binary *binary, const struct debug_search *search,
                       Elf *elf, int fd) {
  GElf_Shdr header;

  if (binary->debug_info || binary->go.count ||
      gelf_getclass(elf) != ELFCLASS64)
    return;

  bool wants_lines =
      !search->skips_lines && elf_section(elf, ".debug_line", &header);
  bool with_lines = wants_lines && charge_dwarf(binary, search,
                                                debug_info_cost(elf, fd, true));
  uint64_t rule_bytes = debug_info_cost(elf, fd, false);

  binary->lacks_room_for_lines |= wants_lines && !with_lines;
  if (with_lines || (rule_bytes && binary_charge(binary, rule_bytes)))
    binary->debug_info = debug_info_load(elf, fd, with_lines);
  if (with_lines && binary->debug_info)
    load_shared_dwarf(binary, search);
}
