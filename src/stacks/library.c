// SPDX-License-Identifier: MIT
#include "stacks/library.h"

#include "base/clock.h"
#include "base/text.h"
#include "stacks/files.h"

#include <malloc.h>
#include <string.h>
#include <unistd.h>

#define MAX_FILES 2048
#define MAX_IDLE_TIME (300 * NS_PER_SECOND)
/* A file that was used so lately is kept, or two might evict each other. */
#define RECENTLY (2 * NS_PER_SECOND)
/* Then it is parsed again, which finds a debug package installed since. */
#define MAX_AGE (3600 * NS_PER_SECOND)

void library_init(struct library *library, int opener, size_t max_bytes) {
  *library = (struct library){.opener = opener, .max_bytes = max_bytes};
  TAILQ_INIT(&library->all);
}

/* On FUSE even close() waits for the server. */
static void close_files(struct code_file *file) {
  struct hazard outer;

  if (file->names_fd < 0 && file->code_fd < 0)
    return;
  hazard_begin(file->hazard, &outer);
  if (file->names_fd >= 0)
    close(file->names_fd);
  if (file->code_fd >= 0)
    close(file->code_fd);
  hazard_end(outer);
  file->names_fd = file->code_fd = -1;
}

static void forget(struct library *library, struct code_file *file) {
  map_remove(&library->by_id, file->id);
  TAILQ_REMOVE(&library->all, file, link);
  library->bytes -= file->binary ? file->binary->bytes : 0;
  library->dwarf_bytes -= file->binary ? file->binary->dwarf_bytes : 0;
  binary_free(file->binary);
  close_files(file);
  free(file->python);
  free(file->allocator);
  free(file);
}

void library_done(struct library *library) {
  for (struct code_file *file = TAILQ_FIRST(&library->all), *next; file;
       file = next) {
    next = TAILQ_NEXT(file, link);
    forget(library, file);
  }
  map_done(&library->by_id);
}

static void make_room(struct library *library) {
  for (struct code_file *file = TAILQ_FIRST(&library->all), *next; file;
       file = next) {
    bool crowded = library->bytes > library->max_bytes / 2 &&
                   library->now - file->used > RECENTLY;

    if (!crowded && library->by_id.count < MAX_FILES)
      break;
    next = TAILQ_NEXT(file, link);
    forget(library, file);
  }
}

struct asker {
  int opener;
  struct file_question question;
};

static int ask_for_debug_file(void *data, enum file_kind place,
                              const char *path) {
  struct asker *asker = data;

  asker->question.kind = place;
  text_format(asker->question.path, sizeof(asker->question.path), "%s", path);
  return files_ask(asker->opener, &asker->question, NULL);
}

static void parse(struct library *library, struct code_file *file, int fd,
                  struct asker *asker, bool skips_lines) {
  struct debug_search search = {.path = file->path,
                                .open = ask_for_debug_file,
                                .data = asker,
                                .hazard = file->hazard,
                                .dwarf_room = library->max_dwarf_bytes -
                                              library->dwarf_bytes,
                                .skips_lines = skips_lines};
  struct hazard outer;
  bool allowed = hazard_begin(file->hazard, &outer);

  search.hazard.kind = HAZARD_DEBUG_FILE;
  if (allowed && fd >= 0 && file_has_version(fd, &file->version))
    file->binary = binary_load(fd, &search, library_room(library));
  if (fd >= 0)
    close(fd);
  hazard_end(outer);
  library->bytes += file->binary ? file->binary->bytes : 0;
  library->dwarf_bytes += file->binary ? file->binary->dwarf_bytes : 0;
}

static struct code_file *add(struct library *library,
                             const struct code_range *range,
                             const struct user_state *user) {
  uint64_t id = range->file;
  struct asker asker = {library->opener, {.file = id, .pid = user->pid}};
  struct file_answer answer;

  make_room(library);

  int fd = files_ask(library->opener, &asker.question, &answer);
  size_t size = strlen(answer.path) + 1;
  struct code_file *file = malloc(sizeof(*file) + size);
  if (!file || map_put(&library->by_id, id, file) < 0) {
    free(file);
    if (fd >= 0)
      close(fd);
    return NULL;
  }
  *file =
      (struct code_file){.serial = ++library->serial,
                         .is_vdso = strcmp(answer.path, "[vdso]") == 0,
                         .hazard = {HAZARD_FILE, answer.inode, answer.device},
                         .id = id,
                         .version = answer.version,
                         .parsed = library->now,
                         .names_fd = -1,
                         .code_fd = -1};
  memcpy(file->path, answer.path, size);
  /* An interpreter's own lines are costly, and Python's frames replace it. */
  parse(library, file, fd, &asker, range->flags & RANGE_MAY_BE_PYTHON);
  file->lacked_root =
      !user->has_root && file->binary && file->binary->lacks_debug_file;
  return file;
}

struct code_file *library_get(struct library *library,
                              const struct code_range *range,
                              const struct user_state *user) {
  struct code_file *file = map_get(&library->by_id, range->file);

  if (file && !(file->lacked_root && user->has_root)) {
    TAILQ_REMOVE(&library->all, file, link);
  } else {
    if (file)
      forget(library, file);
    if (!(file = add(library, range, user)))
      return NULL;
  }
  TAILQ_INSERT_TAIL(&library->all, file, link);
  file->used = library->now;
  return file;
}

/* Returns the descriptor, unless its file has changed since it was parsed. */
static int if_unchanged(struct library *library, struct code_file *file, int fd,
                        const struct file_version *version) {
  file->idle_sweeps = 0;
  if (fd >= 0 && file_has_version(fd, version))
    return fd;
  /* The next sweep drops it, so that it is parsed as it is now. */
  file->parsed = library->now - MAX_AGE;
  close_files(file);
  return -1;
}

int library_code_fd(struct library *library, struct code_file *file) {
  if (file->code_fd < 0)
    file->code_fd = files_ask(library->opener,
                              &(struct file_question){.file = file->id}, NULL);
  return if_unchanged(library, file, file->code_fd, &file->version);
}

int library_names_fd(struct library *library, struct code_file *file,
                     const struct user_state *user) {
  const struct binary *binary = file->binary;

  if (!binary->names_path)
    return library_code_fd(library, file);
  if (file->names_fd < 0)
    file->names_fd = ask_for_debug_file(
        &(struct asker){library->opener, {.file = file->id, .pid = user->pid}},
        binary->names_place, binary->names_path);
  return if_unchanged(library, file, file->names_fd, &binary->names_version);
}

void library_sweep(struct library *library) {
  size_t before = library->bytes + library->dwarf_bytes;

  for (struct code_file *file = TAILQ_FIRST(&library->all), *next; file;
       file = next) {
    next = TAILQ_NEXT(file, link);
    if (library->now - file->used > MAX_IDLE_TIME ||
        library->now - file->parsed >= MAX_AGE)
      forget(library, file);
    else if (file->idle_sweeps++ >= IDLE_SWEEPS_WITH_FILE)
      close_files(file);
  }
  if (library->bytes + library->dwarf_bytes < before)
    malloc_trim(0);
}
