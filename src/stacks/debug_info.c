// SPDX-License-Identifier: MIT
#include "stacks/debug_info.h"

#include "base/array.h"
#include "stacks/search.h"
#include "stacks/sections.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

#define PACKED_BY_ZSTD 2  /* ELFCOMPRESS_ZSTD, which older headers lack */
#define LINE_TABLE_COST 4 /* decoded, it is so many times as large */
#define MAX_NESTING 256

/* The addresses of a compilation unit or of a function. */
struct die_range {
  uint64_t start, end;
  Dwarf_Off die;
};

typedef ARRAY(struct die_range) die_ranges_t;

/* One file as libdw has it. */
struct dwarf_file {
  Dwarf *dwarf;
  ARRAY(void *) unpacked; /* the sections that we have decompressed */
};

struct debug_info {
  struct dwarf_file own, shared;
  Elf *shared_elf;
  die_ranges_t units;
  die_ranges_t functions; /* of the units that have been looked into */
  ARRAY(Dwarf_Off) seen_units;
};

/* Loading */

/*
 * libdw reads each section that it knows, and most of that is about variables.
 */
static bool is_needed(const char *name, bool with_lines) {
  return strcmp(name, ".debug_frame") == 0 ||
         (with_lines &&
          text_has_word(".debug_info .debug_abbrev .debug_str .debug_addr "
                        ".debug_str_offsets .debug_line .debug_line_str "
                        ".debug_ranges .debug_rnglists .gnu_debugaltlink",
                        " ", name));
}

static Elf64_Chdr packing_of(int fd, const GElf_Shdr *header) {
  Elf64_Chdr packing = {0};

  if (header->sh_flags & SHF_COMPRESSED &&
      pread(fd, &packing, sizeof(packing), (off_t)header->sh_offset) < 0)
    packing.ch_size = UINT32_MAX;
  return packing;
}

uint64_t debug_info_cost(Elf *elf, int fd, bool with_lines) {
  GElf_Shdr header;
  uint64_t bytes = 0;

  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
    const char *name = elf_section_name(elf, section, &header);

    if (!is_needed(name, with_lines))
      continue;

    uint64_t size = MAX(header.sh_size, packing_of(fd, &header).ch_size);
    bytes += MIN(size, UINT32_MAX) *
             (strcmp(name, ".debug_line") == 0 ? LINE_TABLE_COST : 1);
  }
  return bytes;
}

/* libelf can do this itself only from version 0.189. */
static bool unpack_zstd(struct dwarf_file *file, Elf_Scn *section,
                        GElf_Shdr *header, size_t size) {
  Elf_Data *raw = elf_rawdata(section, NULL);
  Elf_Data *data = elf_getdata(section, NULL);
  void *bytes = raw && data && raw->d_buf && raw->d_size > sizeof(Elf64_Chdr)
                    ? malloc(size)
                    : NULL;

  if (!bytes ||
      ZSTD_decompress(bytes, size, (char *)raw->d_buf + sizeof(Elf64_Chdr),
                      raw->d_size - sizeof(Elf64_Chdr)) != size ||
      array_push(&file->unpacked, bytes) < 0) {
    free(bytes);
    return false;
  }
  raw->d_buf = data->d_buf = bytes;
  raw->d_size = data->d_size = size;
  header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
  return true;
}

/*
 * Before version 0.189, libdw takes it on trust that the last text has an end.
 */
static void end_texts(Elf *elf) {
  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
    const char *name = elf_section_name(elf, section, &(GElf_Shdr){0});
    Elf_Data *data = text_has_word(".debug_str .debug_line_str", " ", name)
                         ? elf_getdata(section, NULL)
                         : NULL;

    if (data && data->d_buf && data->d_size)
      ((char *)data->d_buf)[data->d_size - 1] = '\0';
  }
}

/* Changes the headers in memory, so that libdw sees only what we need. */
static void open_file(struct dwarf_file *file, Elf *elf, int fd,
                      bool with_lines) {
  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
    GElf_Shdr header;
    const char *name = elf_section_name(elf, section, &header);

    if (!strstr(name, "debug"))
      continue;

    Elf64_Chdr packing = packing_of(fd, &header);
    if (!is_needed(name, with_lines) ||
        (packing.ch_type == PACKED_BY_ZSTD &&
         !unpack_zstd(file, section, &header, packing.ch_size)))
      header.sh_type = SHT_NOBITS;
    gelf_update_shdr(section, &header);
  }
  file->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
  end_texts(elf);
}

static void close_file(struct dwarf_file *file) {
  dwarf_end(file->dwarf);
  ARRAY_FOREACH (bytes, &file->unpacked)
    free(*bytes);
  free(file->unpacked.items);
}

/* Code that the linker has dropped is left at the address 0. */
static int add_ranges(Dwarf_Die *die, void *data) {
  die_ranges_t *ranges = data;
  Dwarf_Addr base, start, end;

  for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
    if (start > 1 && start < end &&
        array_push(ranges,
                   (struct die_range){start, end, dwarf_dieoffset(die)}) < 0)
      return DWARF_CB_ABORT;
  return DWARF_CB_OK;
}

/* clang writes no .debug_aranges, so we make the index of the units. */
struct debug_info *debug_info_load(Elf *elf, int fd, bool with_lines) {
  struct debug_info *info = calloc(1, sizeof(*info));
  Dwarf_Die die;

  if (info)
    open_file(&info->own, elf, fd, with_lines);
  if (!info || !info->own.dwarf) {
    debug_info_free(info);
    return NULL;
  }
  for (Dwarf_CU *unit = NULL;
       with_lines && dwarf_get_units(info->own.dwarf, unit, &unit, NULL, NULL,
                                     &die, NULL) == 0;)
    if (die.addr)
      add_ranges(&die, &info->units);
  array_sort(&info->units, compare_starts);
  return info;
}

void debug_info_free(struct debug_info *info) {
  if (!info)
    return;
  close_file(&info->own);
  close_file(&info->shared);
  elf_end(info->shared_elf);
  free(info->units.items);
  free(info->functions.items);
  free(info->seen_units.items);
  free(info);
}

const char *debug_info_shared_path(struct debug_info *info,
                                   char ret_build_id[BUILD_ID_SIZE]) {
  const char *path;
  const void *id;
  ssize_t size = dwelf_dwarf_gnu_debugaltlink(info->own.dwarf, &path, &id);

  if (size <= 0)
    return NULL;
  build_id_format(id, (size_t)size, ret_build_id);
  return path;
}

void debug_info_add_shared(struct debug_info *info, Elf *elf, int fd) {
  const void *wanted, *found;
  const char *path;
  ssize_t size = dwelf_dwarf_gnu_debugaltlink(info->own.dwarf, &path, &wanted);

  info->shared_elf = elf;
  if (size > 0 && dwelf_elf_gnu_build_id(elf, &found) == size &&
      memcmp(wanted, found, (size_t)size) == 0)
    open_file(&info->shared, elf, fd, true);
  if (info->shared.dwarf)
    dwarf_setalt(info->own.dwarf, info->shared.dwarf);
  elf_cntl(elf, ELF_C_FDDONE);
}

Dwarf_CFI *debug_info_rules(struct debug_info *info) {
  return info ? dwarf_getcfi(info->own.dwarf) : NULL;
}

/* Lines */

static bool find_die(struct debug_info *info, const die_ranges_t *ranges,
                     uint64_t address, Dwarf_Die *ret) {
  size_t after = count_up_to(ranges->items, ranges->count,
                             sizeof(*ranges->items), address);

  return after && address < ranges->items[after - 1].end &&
         dwarf_offdie(info->own.dwarf, ranges->items[after - 1].die, ret);
}

/* Functions lie in namespaces and classes, and in Rust also in each other. */
static void list_functions(Dwarf_Die *parent, die_ranges_t *ret, int depth) {
  Dwarf_Die die;

  for (int status = dwarf_child(parent, &die); status == 0;
       status = dwarf_siblingof(&die, &die)) {
    int tag = dwarf_tag(&die);

    if (tag == DW_TAG_subprogram)
      add_ranges(&die, ret);
    if (depth < MAX_NESTING &&
        (tag == DW_TAG_namespace || tag == DW_TAG_structure_type ||
         tag == DW_TAG_class_type || tag == DW_TAG_enumeration_type ||
         tag == DW_TAG_module || tag == DW_TAG_subprogram ||
         tag == DW_TAG_lexical_block))
      list_functions(&die, ret, depth + 1);
  }
}

static void look_into(struct debug_info *info, Dwarf_Die *unit) {
  ARRAY_FOREACH (seen, &info->seen_units)
    if (*seen == dwarf_dieoffset(unit))
      return;
  if (array_push(&info->seen_units, dwarf_dieoffset(unit)) < 0)
    return;
  list_functions(unit, &info->functions, 0);
  array_sort(&info->functions, compare_starts);
}

/* Moves `scope` to the block or the inlined call in it that has the address. */
static bool descend(Dwarf_Die *scope, uint64_t address) {
  Dwarf_Die die;

  for (int status = dwarf_child(scope, &die); status == 0;
       status = dwarf_siblingof(&die, &die)) {
    int tag = dwarf_tag(&die);

    if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
        dwarf_haspc(&die, address) > 0) {
      *scope = die;
      return true;
    }
  }
  return false;
}

static const char *text_of(Dwarf_Die *die, unsigned name) {
  Dwarf_Attribute attribute;

  return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;

  dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
  return number;
}

/* A mangled name has the namespace and the class. In C it is only an alias. */
static const char *name_of(Dwarf_Die *function) {
  const char *mangled = text_of(function, DW_AT_linkage_name);
  const char *plain = text_of(function, DW_AT_name);

  if (mangled && strlen(mangled) < PLACE_NAME_SIZE &&
      (text_after(mangled, "_Z") || text_after(mangled, "_R")))
    return mangled;
  return plain ? plain : "[inlined]";
}

static void add_line(struct source_lines *lines, Dwarf_Die *unit,
                     Dwarf_Die *function, const char *file, uint64_t number) {
  const char *folder = text_of(unit, DW_AT_comp_dir);
  struct source_line *line =
      source_add(lines, name_of(function), file ? file : "", (uint32_t)number);

  if (file && *file != '/' && folder && *folder == '/')
    text_format(line->file, sizeof(line->file), "%s/%s", folder, file);
}

void debug_info_lines(struct debug_info *info, uint64_t address,
                      struct source_lines *ret) {
  Dwarf_Die unit, scope, calls[MAX_NESTING + 1];
  Dwarf_Files *files;
  size_t count = 0;
  int number = 0;

  if (!info || !find_die(info, &info->units, address, &unit))
    return;
  look_into(info, &unit);

  Dwarf_Line *line = dwarf_getsrc_die(&unit, address);
  if (!line || dwarf_getsrcfiles(&unit, &files, NULL) < 0)
    return;
  /* With -gline-tables-only, a function without inlined calls has no entry. */
  if (!find_die(info, &info->functions, address, &scope))
    scope = unit;
  calls[count++] = scope;
  for (int depth = 0; depth < MAX_NESTING && descend(&scope, address); depth++)
    if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
      calls[count++] = scope;

  dwarf_lineno(line, &number);
  add_line(ret, &unit, &calls[count - 1], dwarf_linesrc(line, NULL, NULL),
           (unsigned)number);
  while (--count)
    add_line(ret, &unit, &calls[count - 1],
             dwarf_filesrc(files, number_of(&calls[count], DW_AT_call_file),
                           NULL, NULL),
             number_of(&calls[count], DW_AT_call_line));
}
