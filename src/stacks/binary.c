// SPDX-License-Identifier: MIT
#include "stacks/binary.h"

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

Elf_Data *binary_read_section(struct binary *binary, const char *name,
                              uint64_t *ret_address) {
  GElf_Shdr header;
  Elf_Scn *section = elf_section(binary->elf, name, &header);

  if (!section || !binary_charge(binary, header.sh_size))
    return NULL;
  *ret_address = header.sh_addr;

  Elf_Data *data = elf_rawdata(section, NULL);
  return data && data->d_buf ? data : NULL;
}

static void load_layout(struct binary *binary) {
  GElf_Ehdr file;
  GElf_Phdr segment;

  if (gelf_getehdr(binary->elf, &file))
    binary->entry = file.e_entry;
  for (int i = 0; binary->nr_segments < BINARY_MAX_SEGMENTS &&
                  gelf_getphdr(binary->elf, i, &segment);
       i++) {
    if (segment.p_type == PT_LOAD && segment.p_offset == 0 && segment.p_filesz)
      binary->first_address = segment.p_vaddr;
    if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
      binary->segments[binary->nr_segments++] =
          (struct segment){segment.p_vaddr, segment.p_offset, segment.p_filesz};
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
      binary_read_section(binary, ".eh_frame_hdr", &binary->index_address);
  if (index || !indexed)
    binary->eh_frame = dwarf_getcfi_elf(binary->elf);
  if (index && index->d_size > INDEX_HEADER &&
      memcmp(index->d_buf, usual, sizeof(usual)) == 0)
    binary->index = index;
}

static void load_debug_data(struct binary *binary, int fd,
                            const struct debug_search *search) {
  GElf_Shdr header;
  bool has_symbols = elf_section(binary->elf, ".symtab", &header);
  bool has_lines = elf_section(binary->elf, ".debug_line", &header);
  struct hazard outer;
  int debug_fd = -ENOENT;

  bool is_allowed = hazard_begin(search->hazard, &outer);
  if (is_allowed && !(has_symbols && (has_lines || binary->go.count)))
    debug_fd = binary_find_debug_file(binary, search);
  if (debug_fd < 0)
    hazard_end(outer);
  binary_load_symbols(binary, fd, debug_fd);
  binary->lacks_debug_file = !has_symbols && debug_fd < 0;

  hazard_begin(search->hazard, &(struct hazard){0});
  if (debug_fd >= 0) {
    binary_load_dwarf(binary, search, binary->debug_elf, debug_fd);
    elf_cntl(binary->debug_elf, ELF_C_FDDONE);
    close(debug_fd);
  }
  if (is_allowed)
    binary_load_dwarf(binary, search, binary->elf, fd);
  hazard_end(outer);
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
  binary_load_go(binary, fd);
  load_debug_data(binary, fd, search);
  elf_cntl(binary->elf, ELF_C_FDDONE);
  return binary;
}

void binary_free(struct binary *binary) {
  if (!binary)
    return;
  dwarf_cfi_end(binary->eh_frame);
  debug_info_free(binary->debug_info);
  elf_end(binary->elf);
  elf_end(binary->debug_elf);
  free(binary->names_path);
  free(binary->symbols.items);
  free(binary->own_names.items);
  free(binary->stubs.items);
  free(binary);
}

/* A range begins at the start of a page, so it may begin before its segment. */
bool binary_bias(const struct binary *binary, const struct code_range *range,
                 uint64_t *ret) {
  for (size_t i = binary->nr_segments; i-- > 0;) {
    const struct segment *segment = &binary->segments[i];
    uint64_t from = range->flags & RANGE_IS_MOVED
                        ? segment->address - binary->first_address
                        : segment->offset;

    if (from < range->offset + (range->end - range->start) &&
        range->offset < from + segment->size) {
      *ret = range->start - range->offset + from - segment->address;
      return true;
    }
  }
  return false;
}

bool binary_offset(const struct binary *binary, uint64_t address,
                   uint64_t *ret) {
  for (size_t i = 0; i < binary->nr_segments; i++) {
    const struct segment *segment = &binary->segments[i];

    if (address - segment->address < segment->size) {
      *ret = segment->offset + (address - segment->address);
      return true;
    }
  }
  return false;
}

Dwarf_Frame *binary_rule(struct binary *binary, uint64_t address) {
  Dwarf_CFI *debug_frame = debug_info_rules(binary->debug_info);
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

bool binary_function_start(const struct binary *binary, uint64_t address,
                           uint64_t *ret) {
  size_t low = 0,
         high = binary->index ? (binary->index->d_size - INDEX_HEADER) / 8 : 0;

  while (low < high) {
    size_t middle = low + (high - low) / 2;
    int32_t distance;

    memcpy(&distance,
           (const char *)binary->index->d_buf + INDEX_HEADER + 8 * middle,
           sizeof(distance));
    uint64_t start = binary->index_address + (uint64_t)(int64_t)distance;
    if (start <= address) {
      *ret = start;
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low > 0;
}
