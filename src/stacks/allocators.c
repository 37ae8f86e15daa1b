// SPDX-License-Identifier: MIT
#include "stacks/allocators.h"

#include "stacks/disassembly.h"

#include <sys/param.h>

/*
 * libstdc++'s "new" calls malloc(), but jemalloc and tcmalloc have their
 * own. So all after the first NR_USUAL count only in a file that has one of
 * the marks.
 */
// clang-format off
#define FUNCTIONS(X) \
  X("free", FREE) X("malloc", MALLOC) X("calloc", CALLOC) \
  X("realloc", REALLOC) X("posix_memalign", POSIX_MEMALIGN) \
  X("aligned_alloc", MEMALIGN) X("memalign", MEMALIGN) \
  X("valloc", VALLOC) X("pvalloc", VALLOC) \
  /* jemalloc's and tcmalloc's own */ \
  X("mallocx", MALLOC) X("rallocx", REALLOC) X("dallocx", FREE) \
  X("sdallocx", FREE) X("free_sized", FREE) X("tc_free_sized", FREE) \
  /* "new" */ \
  X("_Znwm", NEW) X("_Znam", NEW) \
  X("_ZnwmRKSt9nothrow_t", VALLOC) X("_ZnamRKSt9nothrow_t", VALLOC) \
  X("_ZnwmSt11align_val_t", NEW) X("_ZnamSt11align_val_t", NEW) \
  /* "delete" */ \
  X("_ZdlPv", FREE) X("_ZdaPv", FREE) X("_ZdlPvm", FREE) X("_ZdaPvm", FREE) \
  X("_ZdlPvRKSt9nothrow_t", FREE) X("_ZdaPvRKSt9nothrow_t", FREE) \
  X("_ZdlPvSt11align_val_t", FREE) X("_ZdaPvSt11align_val_t", FREE) \
  X("_ZdlPvmSt11align_val_t", FREE) X("_ZdaPvmSt11align_val_t", FREE)
// clang-format on
#define NR_USUAL 9
#define MARKS "mallocx", "tc_malloc"
#define NR_MARKS 2

#define NAME(name, kind) name,
#define KIND(name, kind) LIKE_##kind,
static const char *const names[] = {FUNCTIONS(NAME) MARKS};
static const uint8_t kinds[] = {FUNCTIONS(KIND)};

_Static_assert(COUNT_OF(kinds) <= MAX_ALLOCATOR_FUNCTIONS,
               "too many functions");

/* Aliases share their code, which gets one probe. */
static void add_function(struct allocator_finding *finding, uint64_t offset,
                         uint8_t kind) {
  for (size_t i = 0; i < finding->count; i++)
    if (finding->offsets[i] == offset)
      return;
  finding->offsets[finding->count] = offset;
  finding->kinds[finding->count++] = kind;
}

static uint64_t place_for_probe(struct elf_file file, uint64_t start,
                                uint8_t kind) {
  static const uint8_t nr_arguments[NR_ALLOCATOR_FUNCTIONS] = {
      [LIKE_REALLOC] = 2,
      [LIKE_CALLOC] = 2,
      [LIKE_MEMALIGN] = 2,
      [LIKE_POSIX_MEMALIGN] = 3};

  return code_cheap_probe(&(struct code){elf_file_read, &file, start, 0},
                          MAX(nr_arguments[kind], 1U), kind != LIKE_FREE);
}

static void examine(const struct binary *binary, int fd, int names_fd,
                    struct allocator_finding *ret) {
  GElf_Sym symbols[COUNT_OF(names)] = {0};
  const GElf_Sym *marks = symbols + COUNT_OF(names) - NR_MARKS;
  uint64_t offset;

  elf_find_symbols(fd, ".dynsym", names, COUNT_OF(names), symbols);
  if (!symbols[0].st_value)
    elf_find_symbols(names_fd, ".symtab", names, COUNT_OF(names), symbols);
  /* Without its free(), everything would look like a leak. */
  if (!symbols[0].st_value || gelf_getclass(binary->elf) != ELFCLASS64)
    return;

  size_t count =
      marks[0].st_value || marks[1].st_value ? COUNT_OF(kinds) : NR_USUAL;
  for (size_t i = 0; i < count; i++)
    if (GELF_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
        binary_offset(binary,
                      place_for_probe((struct elf_file){binary->elf, fd},
                                      symbols[i].st_value, kinds[i]),
                      &offset))
      add_function(ret, offset, kinds[i]);
}

static const struct allocator_finding *
functions_of(struct walk *walk, const struct code_range *range) {
  struct code_file *file = library_get(walk->library, range, walk->user);
  struct hazard outer;

  if (!file || !file->binary)
    return NULL;
  if (file->allocator ||
      !(file->allocator = calloc(1, sizeof(*file->allocator))))
    return file->allocator;
  if (hazard_begin(file->hazard, &outer)) {
    int names_fd = library_names_fd(walk->library, file, walk->user);

    examine(file->binary, library_code_fd(walk->library, file), names_fd,
            file->allocator);
  }
  hazard_end(outer);
  file->allocator->inode = file->hazard.key;
  return file->allocator;
}

void allocators_announce(struct walk *walk) {
  for (size_t i = 0; walk->status == 0 && i < walk->user->nr_ranges; i++) {
    const struct code_range *range = &walk->ranges[i];
    bool is_program = range->file && range->file == walk->ranges[0].file;
    const struct allocator_finding *functions =
        (is_program || range->flags & RANGE_MAY_ALLOCATE) &&
                !(range->flags & RANGE_IS_MOVED)
            ? functions_of(walk, range)
            : NULL;

    /* Of a file's ranges, the one that has free() stands for all. */
    if (!functions || !functions->count ||
        functions->offsets[0] - range->offset >= range->end - range->start)
      continue;

    struct allocator_finding finding = *functions;
    finding.pid = walk->user->pid;
    finding.address = range->start;
    walk->status = channel_put(walk->out, FROM_STACKS_ALLOCATOR, &finding,
                               sizeof(finding));
  }
}
