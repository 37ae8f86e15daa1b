// SPDX-License-Identifier: MIT
/* Finds the files of an event table that are for this CPU. */
#include "counters/event_table.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <regex.h>
#include <string.h>
#include <sys/stat.h>

#define MAP_NAME "mapfile.csv"
#define MAP_MAX_BYTES ((size_t)1 << 20)

/* The columns of a map. perf's has the first four. */
enum { CPU, VERSION, PATH, TYPE, CORE_TYPE, CORE_MODEL, CORE_ROLE, NR_COLUMNS };

static bool is_folder(const char *path) {
  struct stat about;

  return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static int load_file(struct event_table *table, const char *path,
                     const char *core, struct error *error) {
  yajl_val file;

  int status = json_load(AT_FDCWD, path, &file, error);
  if (status == 0) {
    status = event_table_add(table, file, core, error);
    yajl_tree_free(file);
  }
  return status < 0 ? fail_in(error, status, "%s", path) : 0;
}

static int load_folder(struct event_table *table, const char *folder,
                       struct error *error) {
  strings_t paths = {0};
  int status = 0;

  DIR *listing = dir_open(AT_FDCWD, folder);
  if (!listing)
    return fail_in(error, fail_errno(error, -errno), "%s", folder);
  for (const struct dirent *entry; status == 0 && (entry = readdir(listing));) {
    char path[PATH_MAX];

    text_format(path, sizeof(path), "%s/%s", folder, entry->d_name);
    if (*entry->d_name != '.' && text_ends_with(path, ".json") &&
        strings_add(&paths, path) < 0)
      status = fail_errno(error, -ENOMEM);
  }
  closedir(listing);
  strings_sort(&paths);
  ARRAY_FOREACH (path, &paths)
    if (status == 0)
      status = load_file(table, *path, "cpu", error);
  strings_done(&paths);
  return status;
}

/* Each repetition can double the memory that regcomp() takes. */
static bool is_simple(const char *expression) {
  size_t repetitions = 0;

  for (const char *at = expression; (at = strpbrk(at, "+*?")); at++)
    repetitions++;
  return repetitions <= 4 && !strpbrk(expression, "{\\");
}

/* On x86 a CPU is a regular expression, and on Arm the value of its MIDR. */
static bool is_this_cpu(const char *cpu, const struct model *model) {
  char whole[256];
  uint64_t midr;
  regex_t regex;

  if (text_to_literal(cpu, &midr) == 0) {
    text_format(whole, sizeof(whole), "arm-%x-%x-",
                (unsigned)(midr >> 24 & 0xff), (unsigned)(midr >> 4 & 0xfff));
    return text_after(model->name, whole);
  }
  if (!is_simple(cpu) ||
      !text_format(whole, sizeof(whole), "^(%s)(-|$)", cpu) ||
      regcomp(&regex, whole, REG_EXTENDED | REG_NOSUB) != 0)
    return false;

  bool matches = regexec(&regex, model->name, 0, NULL, 0) == 0;
  regfree(&regex);
  return matches;
}

static int load_row(struct event_table *table, const char *top,
                    const char *const row[NR_COLUMNS], struct error *error) {
  const char *core = strcmp(row[CORE_ROLE], "Core") == 0   ? "cpu_core"
                     : strcmp(row[CORE_ROLE], "Atom") == 0 ? "cpu_atom"
                                                           : "cpu";
  char path[PATH_MAX];

  if (!text_has_word("core,hybridcore,uncore,uncore experimental", ",",
                     row[TYPE]) ||
      (*row[CORE_ROLE] && strcmp(core, "cpu") == 0))
    return 0;
  text_format(path, sizeof(path), "%s/%s", top,
              row[PATH] + (*row[PATH] == '/'));
  return is_folder(path) ? load_folder(table, path, error)
                         : load_file(table, path, core, error);
}

/* The first row for this CPU counts, and the others that spell it the same. */
static int load_map(struct event_table *table, const char *top, char *map,
                    const struct model *model, struct error *error) {
  const char *chosen = NULL;
  int status = 0;

  for (char *rest = map + text_mark_length(map); rest && status == 0;) {
    char *line = strsep(&rest, "\n");
    const char *row[NR_COLUMNS];

    for (int i = 0; i < NR_COLUMNS; i++)
      row[i] = line ? text_trim(strsep(&line, ",")) : "";
    if (!chosen && *row[PATH] && is_this_cpu(row[CPU], model))
      chosen = row[CPU];
    if (chosen && strcmp(row[CPU], chosen) == 0)
      status = load_row(table, top, row, error);
  }
  if (!chosen)
    log_message(LOG_WARNING,
                "%s/" MAP_NAME " has no events for this CPU (%s); try newer "
                "tables",
                top, model->name);

  /* Arm's folders only list names, and the codes are beside the map. */
  table->takes_only_standard = true;
  if (status == 0 && chosen && model->vendor == VENDOR_ARM)
    status = load_folder(table, top, error);
  table->takes_only_standard = false;
  return status;
}

int event_table_load(struct event_table *table, const char *path,
                     const struct model *model, struct error *error) {
  size_t before = table->entries.count;
  char map_path[PATH_MAX], *map;

  text_format(map_path, sizeof(map_path), "%s/" MAP_NAME, path);
  int status = file_read_text(AT_FDCWD, map_path, MAP_MAX_BYTES, &map, error);
  if (status == 0) {
    status = load_map(table, path, map, model, error);
    free(map);
    return status;
  }
  if (status != -ENOENT && status != -ENOTDIR)
    return fail_in(error, status, "%s", map_path);

  status = is_folder(path) ? load_folder(table, path, error)
                           : load_file(table, path, "cpu", error);
  if (status == 0 && table->entries.count == before)
    return fail(error, EINVAL,
                "%s: has no event with a name and a code; give a file such as "
                "graniterapids_core.json, or the folder that has " MAP_NAME
                ", such as tools/perf/pmu-events/arch/x86 or arm64",
                path);
  return status;
}
