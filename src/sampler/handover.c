// SPDX-License-Identifier: MIT
#include "sampler/handover.h"

#include "base/channel.h"
#include "base/fd.h"
#include "base/text.h"
#include "sampler/fetcher.h"
#include "stacks/files.h"

#include <fcntl.h>
#include <string.h>

#define RUNTIMES (RANGE_MAY_BE_PYTHON | RANGE_MAY_BE_JVM)

static bool has_mapped(const struct process *process,
                       const struct image *image) {
  ARRAY_FOREACH (mapping, &process->mappings)
    if (mapping->image == image)
      return true;
  return false;
}

/* Whether it is in the image's own folder, or in ".debug" there. */
static bool is_beside(const struct image *image, const char *path) {
  size_t folder = (size_t)(basename(image->path) - image->path);

  if (folder == 0 || strncmp(path, image->path, folder) != 0)
    return false;

  const char *name = text_after(path + folder, ".debug/");
  return !strchr(name ? name : path + folder, '/');
}

/*
 * The workload chooses the path, and the helper may have been taken over. So a
 * root that is not known to be the image's own gives one folder only.
 */
static bool is_place_for_debug_file(const struct image *image, const char *path,
                                    const struct process *in_root_of) {
  return !strstr(path, "/../") &&
         (text_after(path, DEBUG_FOLDER "/") ||
          (in_root_of && has_mapped(in_root_of, image) &&
           is_beside(image, path)));
}

static int send_debug_file(const struct processes *table,
                           const struct debuginfod_settings *debuginfod,
                           const struct image *image,
                           const struct file_question *question, int socket) {
  const struct process *process = processes_find(table, question->pid);
  bool on_host = question->kind == FILE_DEBUG_ON_HOST;
  int root = on_host                    ? table->images.host->root
             : process && process->root ? process->root->dir
                                        : -1;
  struct hazard hazard = image->hazard, outer;
  int fd = -1;

  hazard.kind = HAZARD_DEBUG_FILE;
  bool is_allowed = hazard_begin(hazard, &outer);
  if (is_allowed && question->kind == FILE_DEBUG_FROM_SERVER)
    fd = fetch_debug_file(debuginfod, question->path);
  else if (is_allowed && root >= 0 &&
           is_place_for_debug_file(image, question->path,
                                   on_host ? NULL : process))
    fd = unpin_file(open_inside(root, question->path));

  int status =
      packet_send(socket, &(struct file_answer){0}, sizeof(struct file_answer),
                  fd >= 0 && is_elf(fd) ? fd : -1);
  fd_drop(&fd);
  hazard_end(outer);
  return status;
}

/* Our table lags behind, and by now the process may run another program. */
static bool still_has_runtime(const struct processes *table,
                              const struct process *process) {
  FILE *maps = proc_open(table->images.host, process->pid, "maps");
  char *line = NULL;
  bool found = false;
  struct area area;

  for (size_t size = 0; maps && !found && getline(&line, &size, maps) > 0;) {
    const struct mapping *mapping =
        area_parse(line, &area) ? process_mapping(process, area.start) : NULL;

    found = mapping && mapping->image && mapping->image->roles & RUNTIMES &&
            mapping->image->hazard.key == area.inode;
  }
  free(line);
  if (maps)
    fclose(maps);
  return found;
}

static int send_memory(const struct processes *table,
                       const struct process *process, int socket) {
  struct hazard outer;
  char path[64];
  int fd = -1;

  text_format(path, sizeof(path), "proc/%d/mem", process->pid);
  if (process_begin_reading(process, &outer) && !process->ended &&
      process_has_role(process, RUNTIMES))
    fd = fd_keep(openat(table->images.host->root, path, O_RDONLY | O_CLOEXEC));
  if (fd >= 0 && !still_has_runtime(table, process))
    fd_drop(&fd);
  hazard_end(outer);

  int status = packet_send(socket, &(struct file_answer){0},
                           sizeof(struct file_answer), fd < 0 ? -1 : fd);
  fd_drop(&fd);
  return status;
}

int hand_over_file(struct processes *table,
                   const struct debuginfod_settings *debuginfod, int socket) {
  struct file_question question;
  struct file_answer answer = {0};
  int fd = -1;
  int status = packet_receive(socket, &question, sizeof(question), NULL);

  if (status < 0)
    return status;
  question.path[sizeof(question.path) - 1] = '\0';

  const struct image *image = images_find(&table->images, question.file);
  struct process *process = processes_find(table, question.pid);
  if (question.kind == FILE_MEMORY && process)
    return send_memory(table, process, socket);
  if (question.kind == FILE_PERF_MAP) {
    fd = process ? process_perf_map(table, process) : -1;
  } else if (image && question.kind != FILE_BINARY) {
    return send_debug_file(table, debuginfod, image, &question, socket);
  } else if (image) {
    fd = image->is_foreign ? -1 : image->fd;
    answer.device = image->hazard.device;
    answer.inode = image->hazard.key;
    answer.version = file_version_of(&image->about);
    text_format(answer.path, sizeof(answer.path), "%s", image->path);
  }
  return packet_send(socket, &answer, sizeof(answer), fd);
}
