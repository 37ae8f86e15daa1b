// SPDX-License-Identifier: MIT
#include "stacks/binary.h"

#include "base/text.h"

#include <dwarf.h>
#include <malloc.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define BYTES_PER_SECTION 320 /* in libelf */
#define MAX_RULE_BYTES 4096
#define INDEX_HEADER 12

/* Without an index, libdw keeps a note of every rule that it passes. */
#define UNINDEXED_COST 4

bool binary_charge(struct binary *binary, uint64_t bytes) {
  if (bytes > binary->room - binary->bytes) {
    binary->incomplete = true;
    return false;
  }
  binary->bytes += bytes;
  return true;
}

static const Elf_Data *read_section(struct binary *binary, const char *name,
                                    uint64_t *ret_address) {
  GElf_Shdr header;
  Elf_Scn *section = elf_section(binary->elf, name, &header);

  if (!section || !binary_charge(binary, header.sh_size))
    return NULL;
  *ret_address = header.sh_addr;

  const Elf_Data *data = elf_rawdata(section, NULL);
  return data && data->d_buf ? data : NULL;
}

static void load_layout(struct binary *binary) {
  GElf_Ehdr file;
  GElf_Phdr segment;

  if (gelf_getehdr(binary->elf, &file))
    binary->entry = file.e_entry;
  for (int i = 0; binary->nr_segments < BINARY_MAX_SEGMENTS &&
                  gelf_getphdr(binary->elf, i, &segment);
       i++)
    if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
      binary->segments[binary->nr_segments++] =
          (struct segment){segment.p_vaddr, segment.p_offset, segment.p_filesz};

  for (Elf_Scn *section = NULL;
       (section = elf_nextscn(binary->elf, section));) {
    GElf_Shdr header;

    if (text_has_word(".plt .plt.sec .plt.got .iplt", " ",
                      elf_section_name(binary->elf, section, &header)))
      binary->incomplete |=
          array_push(&binary->stubs,
                     (struct segment){header.sh_addr, header.sh_offset,
                                      header.sh_size}) < 0;
  }
}

static void load_eh_frame(struct binary *binary, int fd) {
  static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4,
                                  DW_EH_PE_udata4,
                                  DW_EH_PE_datarel | DW_EH_PE_sdata4};
  GElf_Shdr header;

  /* Without sections, libdw reads from the index to the end of the file. */
  if (!elf_section(binary->elf, ".eh_frame", &header)) {
    if (!elf_nextscn(binary->elf, NULL) &&
        binary_charge(binary, (uint64_t)lseek(fd, 0, SEEK_END)))
      binary->eh_frame = dwarf_getcfi_elf(binary->elf);
    return;
  }

  uint64_t size = header.sh_size;
  bool indexed = elf_section(binary->elf, ".eh_frame_hdr", &header);
  if (!binary_charge(binary,
                     MIN(size, UINT32_MAX) * (indexed ? 1 : UNINDEXED_COST)))
    return;
  const Elf_Data *index =
      read_section(binary, ".eh_frame_hdr", &binary->index_address);
  if (index || !indexed)
    binary->eh_frame = dwarf_getcfi_elf(binary->elf);
  if (index && index->d_size > INDEX_HEADER &&
      memcmp(index->d_buf, usual, sizeof(usual)) == 0)
    binary->index = index;
}

/* To give .debug_frame, libdw reads and inflates all debugging sections. */
static void load_debug_frame(struct binary *binary, Elf *elf, int fd) {
  GElf_Shdr header;
  uint64_t bytes = 0;

  if (binary->dwarf || !elf || !elf_section(elf, ".debug_frame", &header))
    return;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
    const char *name = elf_section_name(elf, section, &header);
    Elf64_Chdr packed = {0};

    if (text_after(name, ".zdebug") || text_after(name, ".gnu.debuglto"))
      return;
    if (!text_after(name, ".debug"))
      continue;
    if (header.sh_flags & SHF_COMPRESSED &&
        pread(fd, &packed, sizeof(packed), (off_t)header.sh_offset) < 0)
      return;
    bytes += MIN(header.sh_size, UINT32_MAX) + MIN(packed.ch_size, UINT32_MAX);
  }
  /* It is seldom needed beside .eh_frame, so it may not crowd others out. */
  if (bytes < (binary->room - binary->bytes) / 4 &&
      binary_charge(binary, bytes))
    binary->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
}

static void load_go(struct binary *binary) {
  /* A C linker merges the second into the third. */
  static const char *const homes[] = {".gopclntab", ".data.rel.ro.gopclntab",
                                      ".data.rel.ro"};
  static const char *const module_homes[] = {".go.module", ".noptrdata"};
  const Elf_Data *data = NULL;
  uint64_t address = 0, unused;
  GElf_Shdr header;

  if (!elf_section(binary->elf, ".go.buildinfo", &header))
    return;
  for (size_t i = 0; !data && i < COUNT_OF(homes); i++)
    data = read_section(binary, homes[i], &address);
  for (size_t at = 0; data && at < data->d_size; at += 8, address += 8)
    if (go_table_parse((const char *)data->d_buf + at, data->d_size - at,
                       &binary->go))
      break;

  for (size_t i = 0;
       binary->go.count && !binary->go.text && i < COUNT_OF(module_homes);
       i++) {
    data = read_section(binary, module_homes[i], &unused);
    if (data)
      go_table_find_text(&binary->go, address, data->d_buf, data->d_size);
  }
}

struct binary *binary_load(int fd, const struct debug_search *search,
                           size_t room) {
  struct binary *binary = malloc(sizeof(*binary));
  size_t sections;

  if (!binary)
    return NULL;
  *binary = (struct binary){.room = room, .elf = elf_open(fd)};
  if (binary->elf)
    load_layout(binary);
  if (!binary->nr_segments || elf_getshdrnum(binary->elf, &sections) < 0) {
    binary_free(binary);
    return NULL;
  }
  binary_charge(binary, sizeof(*binary) + sections * BYTES_PER_SECTION);
  elf_build_id(binary->elf, binary->build_id);
  load_eh_frame(binary, fd);
  load_go(binary);

  int debug_fd = binary_load_symbols(binary, fd, search);
  bool needs_rules =
      !binary->go.count && gelf_getclass(binary->elf) == ELFCLASS64;
  if (needs_rules)
    load_debug_frame(binary, binary->elf, fd);
  elf_cntl(binary->elf, ELF_C_FDDONE);
  if (debug_fd >= 0) {
    struct hazard outer;

    hazard_begin(search->hazard, &outer);
    if (needs_rules)
      load_debug_frame(binary, binary->debug_elf, debug_fd);
    elf_cntl(binary->debug_elf, ELF_C_FDDONE);
    close(debug_fd);
    hazard_end(outer);
  }
  return binary;
}

void binary_free(struct binary *binary) {
  if (!binary)
    return;
  dwarf_cfi_end(binary->eh_frame);
  dwarf_end(binary->dwarf);
  elf_end(binary->elf);
  elf_end(binary->debug_elf);
  free(binary->names_path);
  free(binary->symbols.items);
  free(binary->stubs.items);
  free(binary);
}

bool binary_address(const struct binary *binary, uint64_t offset,
                    uint64_t *ret) {
  for (size_t i = 0; i < binary->nr_segments; i++) {
    const struct segment *segment = &binary->segments[i];

    if (offset - segment->offset < segment->size) {
      *ret = segment->address + (offset - segment->offset);
      return true;
    }
  }
  return false;
}

Dwarf_Frame *binary_rule(struct binary *binary, uint64_t address) {
  Dwarf_CFI *debug_frame = dwarf_getcfi(binary->dwarf);
  Dwarf_Frame *rule;

  if (binary->has_bad_rules || (!binary->eh_frame && !debug_frame))
    return NULL;

  errno = 0;
  if (dwarf_cfi_addrframe(binary->eh_frame, address, &rule) != 0 &&
      dwarf_cfi_addrframe(debug_frame, address, &rule) != 0)
    rule = NULL;
  /* It has a slot for each register up to the highest that the file names. */
  binary->has_bad_rules =
      rule ? malloc_usable_size(rule) > MAX_RULE_BYTES : errno == ENOMEM;

  if (binary->has_bad_rules) {
    binary->incomplete = true;
    free(rule);
    return NULL;
  }
  return rule;
}

uint64_t binary_function_start(const struct binary *binary, uint64_t address) {
  size_t low = 0,
         high = binary->index ? (binary->index->d_size - INDEX_HEADER) / 8 : 0;
  uint64_t best = address;

  while (low < high) {
    size_t middle = low + (high - low) / 2;
    int32_t distance;

    memcpy(&distance,
           (const char *)binary->index->d_buf + INDEX_HEADER + 8 * middle,
           sizeof(distance));
    uint64_t start = binary->index_address + (uint64_t)(int64_t)distance;
    if (start <= address) {
      best = start;
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return best;
}

bool binary_is_stub(const struct binary *binary, uint64_t address) {
  ARRAY_FOREACH (stubs, &binary->stubs)
    if (address - stubs->address < stubs->size)
      return true;
  return false;
}
