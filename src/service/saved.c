// SPDX-License-Identifier: MIT
#include "service/saved.h"

#include "base/file.h"
#include "base/text.h"
#include "profile/pprof.h"
#include "profile/save.h"
#include "service/store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_BYTES ((uint64_t)64 << 20)
#define NR_KINDS (NR_TYPES + 1) /* the last is a warning's */

/* Where the profiles of one target and kind are. */
struct saved_files {
  const char *kind;
  char folder[PATH_MAX];
  char label[NAME_SIZE + sizeof("-faults")];
};

/*
 * A cleaner of /tmp may remove a temporary folder, and anyone may then take its
 * name. Call it with the lock held.
 */
static void forget_lost_folder(struct saved *saved) {
  struct stat about;

  if (!*saved->directory &&
      (lstat(saved->folder, &about) < 0 || !S_ISDIR(about.st_mode) ||
       about.st_uid != geteuid()))
    *saved->folder = '\0';
}

static struct saved_files files_of(struct saved *saved, const char *target,
                                   size_t kind) {
  struct saved_files files = {.kind = kind < NR_TYPES ? type_names[kind]
                                                      : "warning"};

  pthread_mutex_lock(&saved->lock);
  forget_lost_folder(saved);
  text_format(files.folder, PATH_MAX, "%s",
              kind < NR_TYPES ? saved->folder : saved->directory);
  pthread_mutex_unlock(&saved->lock);
  text_format(files.label, sizeof(files.label), "%s", target);
  if (kind < NR_TYPES)
    text_append(files.label, sizeof(files.label), "-%s", files.kind);
  return files;
}

void saved_init(struct saved *saved, const char *directory) {
  *saved =
      (struct saved){.directory = directory, .lock = PTHREAD_MUTEX_INITIALIZER};
  if (*directory)
    text_format(saved->folder, PATH_MAX, "%s/requested", directory);
}

void saved_done(struct saved *saved) {
  forget_lost_folder(saved);
  if (*saved->directory || !*saved->folder)
    return;
  store_prune(saved->folder, 0, "", "");
  rmdir(saved->folder);
}

/* With the lock held. */
static int make_folder(struct saved *saved, struct error *error) {
  const char *temporary = getenv("TMPDIR");

  if (*saved->directory) {
    mkdir(saved->directory, 0750);
    return mkdir(saved->folder, 0750) < 0 && errno != EEXIST
               ? fail(error, EIO, "cannot make %s: %s", saved->folder,
                      strerror(errno))
               : 0;
  }
  if (*saved->folder)
    return 0;
  if (!temporary || *temporary != '/')
    temporary = "/tmp";
  text_format(saved->folder, PATH_MAX, "%s/cgperf-XXXXXX", temporary);
  if (mkdtemp(saved->folder))
    return 0;
  *saved->folder = '\0';
  return fail(error, EIO, "cannot make a folder in %s: %s", temporary,
              strerror(errno));
}

/* A second profile within the same second takes the next stamp. */
static int save(const struct saved_files *files, const struct profile *profile,
                struct stamp *ret, struct error *error) {
  time_t time = profile->time / (int64_t)NS_PER_SECOND;
  char path[PATH_MAX];

  do {
    *ret = stamp_of(time++);
    if (!store_path(files->folder, files->label, ret->text, STORE_PPROF, path))
      return fail_errno(error, -ENAMETOOLONG);
  } while (access(path, F_OK) == 0);

  int status = profile_save(profile, PROFILE_PPROF, NULL, path, error);
  if (status == 0)
    store_prune(files->folder, MAX_BYTES, files->label, ret->text);
  return status;
}

int saved_add(struct saved *saved, const char *target, enum recording_type type,
              const struct profile *profile, char ret_id[SAVED_ID_SIZE],
              struct error *error) {
  struct saved_files files = files_of(saved, target, type);
  struct stamp stamp;

  pthread_mutex_lock(&saved->lock);

  int status = make_folder(saved, error);
  memcpy(files.folder, saved->folder, PATH_MAX);
  if (status == 0)
    status = save(&files, profile, &stamp, error);
  pthread_mutex_unlock(&saved->lock);
  if (status == 0)
    text_format(ret_id, SAVED_ID_SIZE, "%s-%s", files.kind, stamp.text);
  return status;
}

int saved_list(struct saved *saved, const char *target, strings_t *ids) {
  int status = 0;

  for (size_t kind = 0; status == 0 && kind < NR_KINDS; kind++) {
    struct saved_files files = files_of(saved, target, kind);
    strings_t stamps = {0};
    char id[SAVED_ID_SIZE];

    if (store_list(files.folder, files.label, &stamps) == -ENOMEM)
      status = -ENOMEM;
    ARRAY_FOREACH (stamp, &stamps) {
      text_format(id, sizeof(id), "%s-%s", files.kind, *stamp);
      if (status == 0)
        status = strings_add(ids, id);
    }
    strings_done(&stamps);
  }
  return status;
}

int saved_read(struct saved *saved, const char *target, const char *id,
               const char *ending, char **ret, size_t *ret_size,
               struct error *error) {
  int status = -ENOENT;

  for (size_t kind = 0; kind < NR_KINDS; kind++) {
    struct saved_files files = files_of(saved, target, kind);
    const char *rest = text_after(id, files.kind);
    char path[PATH_MAX];

    if (rest && *rest == '-' && is_stamp(rest + 1) && *files.folder &&
        store_path(files.folder, files.label, rest + 1, ending, path))
      status = file_read_bytes(AT_FDCWD, path, PPROF_MAX_BYTES, ret, ret_size,
                               error);
  }
  return status == -ENOENT
             ? fail(error, ENOENT,
                    "the profile \"%s\" of %s is no longer kept; newer ones "
                    "have "
                    "taken its room%s",
                    id, target,
                    *saved->directory ? "" : ", or the service was restarted")
             : status;
}
