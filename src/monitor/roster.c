// SPDX-License-Identifier: MIT
#include "monitor/roster.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "run/cgperf"
#define FILE_NAME "targets.json"
#define DRAFT_NAME "targets.new"

struct publisher {
  const struct host *host;
  int folder;
};

strings_t *roster_add(struct roster *roster, const char *name) {
  struct roster_entry entry = {0};

  text_format(entry.name, sizeof(entry.name), "%s", name);
  if (array_push(&roster->entries, entry) < 0)
    return NULL;
  return &roster->entries.items[roster->entries.count - 1].cgroups;
}

static int compare_entries(const void *a, const void *b) {
  const struct roster_entry *x = a, *y = b;

  return strcmp(x->name, y->name);
}

void roster_sort(struct roster *roster) {
  array_sort(&roster->entries, compare_entries);
  ARRAY_FOREACH (entry, &roster->entries) {
    strings_t *cgroups = &entry->cgroups;
    size_t kept = 0;

    strings_sort(cgroups);
    ARRAY_FOREACH (path, cgroups) {
      if (kept && strcmp(*path, cgroups->items[kept - 1]) == 0)
        free(*path);
      else
        cgroups->items[kept++] = *path;
    }
    cgroups->count = kept;
  }
}

void roster_done(struct roster *roster) {
  ARRAY_FOREACH (entry, &roster->entries)
    strings_done(&entry->cgroups);
  free(roster->entries.items);
  *roster = (struct roster){0};
}

void roster_put_entry(yajl_gen json, const struct roster_entry *entry) {
  json_put_string(json, "name");
  json_put_string(json, entry->name);
  json_put_string(json, "cgroups");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (path, &entry->cgroups)
    json_put_string(json, *path);
  yajl_gen_array_close(json);
}

int roster_print_json(const struct roster *roster, FILE *out) {
  yajl_gen json = json_writer(out);
  if (!json)
    return -ENOMEM;

  yajl_gen_map_open(json);
  json_put_string(json, "targets");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (entry, &roster->entries) {
    yajl_gen_map_open(json);
    roster_put_entry(json, entry);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
  yajl_gen_free(json);
  return 0;
}

static int open_folder(const struct host *host) {
  return openat(host->root, FOLDER,
                O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool roster_plugin_runs(const struct host *host) {
  int folder = open_folder(host);
  if (folder < 0)
    return false;

  bool locked = flock(folder, LOCK_SH | LOCK_NB) < 0;
  close(folder);
  return locked;
}

uint64_t roster_version(const struct host *host) {
  struct stat about;

  if (!roster_plugin_runs(host) ||
      fstatat(host->root, FOLDER "/" FILE_NAME, &about, 0) < 0)
    return 0;
  return (uint64_t)about.st_mtim.tv_sec * NS_PER_SECOND +
         (uint64_t)about.st_mtim.tv_nsec;
}

static int take_entry(struct roster *roster, yajl_val entry) {
  const char *name = json_get_string(entry, "name");
  yajl_val paths = json_get(entry, "cgroups");

  if (!name)
    return -EINVAL;
  strings_t *cgroups = roster_add(roster, name);
  int status = cgroups ? 0 : -ENOMEM;
  for (size_t i = 0; status == 0 && i < json_length(paths); i++) {
    const char *path = YAJL_GET_STRING(paths->u.array.values[i]);
    status = path ? strings_add(cgroups, path) : -EINVAL;
  }
  return status;
}

int roster_load(const struct host *host, struct roster *ret) {
  struct error ignored;
  yajl_val file;

  *ret = (struct roster){0};
  if (!roster_plugin_runs(host))
    return -ESRCH;
  int status = json_load(host->root, FOLDER "/" FILE_NAME, &file, &ignored);
  if (status < 0)
    return status == -ENOENT ? -ESRCH : status;

  yajl_val targets = json_get(file, "targets");
  for (size_t i = 0; status == 0 && i < json_length(targets); i++)
    status = take_entry(ret, targets->u.array.values[i]);
  yajl_tree_free(file);
  return status;
}

int publisher_new(const struct host *host, struct publisher **ret) {
  if (mkdirat(host->root, FOLDER, 0755) < 0 && errno != EEXIST)
    return -errno;
  int folder = fd_keep(open_folder(host));
  if (folder < 0)
    return folder;

  int status = flock(folder, LOCK_EX | LOCK_NB) < 0 ? -errno : 0;
  struct publisher *publisher = status < 0 ? NULL : malloc(sizeof(*publisher));
  if (!publisher) {
    fd_drop(&folder);
    return status < 0 ? status : -ENOMEM;
  }
  *publisher = (struct publisher){.host = host, .folder = folder};
  *ret = publisher;
  return 0;
}

int publisher_write(struct publisher *publisher, const struct roster *roster) {
  int folder = publisher->folder;

  int fd = openat(folder, DRAFT_NAME,
                  O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
  if (fd < 0)
    return -errno;
  FILE *out = fdopen(fd, "w");
  if (!out) {
    close(fd);
    return -ENOMEM;
  }

  int status = roster_print_json(roster, out);
  if (ferror(out))
    status = -EIO;
  if (fclose(out) != 0 ||
      (status == 0 && renameat(folder, DRAFT_NAME, folder, FILE_NAME) < 0))
    status = -errno;
  return status;
}

void publisher_free(struct publisher *publisher) {
  if (!publisher)
    return;
  unlinkat(publisher->folder, DRAFT_NAME, 0);
  unlinkat(publisher->folder, FILE_NAME, 0);
  unlinkat(publisher->host->root, FOLDER, AT_REMOVEDIR);
  fd_drop(&publisher->folder);
  free(publisher);
}
