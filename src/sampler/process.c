// SPDX-License-Identifier: MIT
#include "sampler/process.h"

#include "base/text.h"

#include "stacks/search.h"

#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define MAX_PROCESSES 32768
#define MAX_MAPPINGS 262144 /* of code, in all processes */

#define MAX_IDLE_SWEEPS 256
/*
 * In case its EXIT record was lost, each is looked for once in so many sweeps.
 */
#define SWEEPS_BETWEEN_LOOKS 32

void processes_init(struct processes *table, const struct host *host) {
  *table = (struct processes){.images.host = host, .sweep = 1};
  if (getrandom(&table->images.seed, sizeof(uint64_t), GRND_NONBLOCK) < 0)
    table->images.seed = (uintptr_t)table;
}

static void clear_mappings(struct processes *table, struct process *process) {
  ARRAY_FOREACH (mapping, &process->mappings)
    image_release(mapping->image);
  table->nr_mappings -= process->mappings.count;
  process->mappings.count = 0;
}

bool process_begin_reading(const struct process *process,
                           struct hazard *ret_outer) {
  return hazard_begin(
      (struct hazard){.kind = HAZARD_PROCESS, .key = (uint64_t)process->pid},
      ret_outer);
}

static void destroy(struct processes *table, struct process *process) {
  map_remove(&table->by_pid, (uint64_t)process->pid);
  LIST_REMOVE(process, link);
  clear_mappings(table, process);
  perf_map_close(&process->perf_map);
  root_release(process->root);
  free(process->mappings.items);
  free(process);
}

/* An empty process, in the place of any that had the pid before. */
static struct process *create(struct processes *table, pid_t pid) {
  struct process *process = map_get(&table->by_pid, (uint64_t)pid);

  if (process)
    destroy(table, process);
  process =
      table->by_pid.count < MAX_PROCESSES ? calloc(1, sizeof(*process)) : NULL;
  if (!process || map_put(&table->by_pid, (uint64_t)pid, process) < 0) {
    free(process);
    return NULL;
  }
  process->pid = pid;
  process->program = ++table->programs;
  process->used = table->sweep;
  process->perf_map = (struct perf_map_file){.pid = pid, .fd = -1};
  LIST_INSERT_HEAD(&table->all, process, link);
  return process;
}

/* Most processes have the root of the one before, and can share it. */
static void find_root(struct processes *table, struct process *process,
                      pid_t tid) {
  struct hazard outer;

  if (!process->root)
    process->root = root_hold(table->last_root);
  process->has_root = process_begin_reading(process, &outer) &&
                      root_follow(&process->root, table->images.host, tid);
  hazard_end(outer);
  root_release(table->last_root);
  table->last_root = root_hold(process->root);
}

/* It may be gone by the time that a sample needs its perf map. */
static void expect_jit(struct processes *table, struct process *process,
                       pid_t tid) {
  if (process->perf_map.inner_pid ||
      !perf_map_identify(&process->perf_map, table->images.host, tid))
    return;
  find_root(table, process, tid);
  perf_map_open(&process->perf_map, process->root);
}

int process_perf_map(struct processes *table, struct process *process) {
  expect_jit(table, process, process->pid);
  perf_map_open(&process->perf_map, process->root);
  return process->perf_map.fd;
}

static size_t mappings_up_to(const struct process *process, uint64_t address) {
  return count_up_to(process->mappings.items, process->mappings.count,
                     sizeof(struct mapping), address);
}

const struct mapping *process_mapping(const struct process *process,
                                      uint64_t address) {
  size_t after = mappings_up_to(process, address);

  return after && address < process->mappings.items[after - 1].end
             ? &process->mappings.items[after - 1]
             : NULL;
}

bool process_has_role(const struct process *process, unsigned roles) {
  ARRAY_FOREACH (mapping, &process->mappings)
    if (mapping->image && mapping->image->roles & roles)
      return true;
  return false;
}

/* Puts a mapping over whatever was there, and keeps what sticks out. */
static void place(struct processes *table, struct process *process,
                  struct mapping added) {
  if (table->nr_mappings >= MAX_MAPPINGS ||
      array_reserve(&process->mappings, 2) < 0)
    return;

  struct mapping *all = process->mappings.items, pieces[3];
  size_t first = mappings_up_to(process, added.start), count = 0;
  size_t after = mappings_up_to(process, added.end - 1);

  if (first && all[first - 1].end > added.start)
    first--;
  if (first < after && all[first].start < added.start) {
    pieces[count] = all[first];
    pieces[count++].end = added.start;
  }
  pieces[count++] = added;
  if (first < after && all[after - 1].end > added.end) {
    pieces[count] = all[after - 1];
    pieces[count].offset += added.end - pieces[count].start;
    pieces[count++].start = added.end;
  }

  for (size_t i = 0; i < count; i++)
    image_hold(pieces[i].image);
  for (size_t i = first; i < after; i++)
    image_release(all[i].image);
  memmove(all + first + count, all + after,
          (process->mappings.count - after) * sizeof(*all));
  memcpy(all + first, pieces, count * sizeof(*all));
  process->mappings.count += count - (after - first);
  table->nr_mappings += count - (after - first);
}

/* The file that a scan has last seen, and where its areas so far end. */
struct last_file {
  struct area first; /* it has the file's first byte */
  char path[PATH_MAX];
  uint64_t end;
};

/*
 * To get huge pages, a program may move its code to anonymous memory at the
 * same address. That lies right after the file's areas before it.
 */
static bool may_be_moved(struct last_file *last, const struct area *area) {
  bool follows = area->start == last->end;
  bool is_same = area->inode == last->first.inode;

  if (follows && (is_same || area->executable)) {
    last->end = area->end;
  } else if (area->inode && area->offset == 0) {
    last->first = *area;
    last->first.path = last->path;
    last->end = area->end;
    text_format(last->path, sizeof(last->path), "%s", area->path);
  }
  return follows && !is_same && area->executable;
}

/* `origin` is the file from which its code may have been moved, or NULL. */
static void add_area(struct processes *table, struct process *process,
                     pid_t tid, const struct area *area,
                     const struct area *origin) {
  struct mapping mapping = {area->start, area->end, area->offset, NULL, false};

  /* [vsyscall] has a kernel address. */
  if (!area->executable || area->start > INT64_MAX)
    return;
  if (area->inode || strcmp(area->path, "[vdso]") == 0)
    mapping.image = images_get(&table->images, tid, process->root, area);
  if (!mapping.image || mapping.image->is_foreign) {
    expect_jit(table, process, tid);
    if (origin) {
      image_release(mapping.image);
      mapping.image = images_get(&table->images, tid, process->root, origin);
      mapping.offset = area->start - origin->start;
      mapping.is_moved = true;
    }
  }
  place(table, process, mapping);
  image_release(mapping.image);
}

/* If the process has gone, what is known of it stays. */
static void scan(struct processes *table, struct process *process, pid_t tid) {
  struct hazard outer;
  FILE *maps = process_begin_reading(process, &outer)
                   ? proc_open(table->images.host, tid, "maps")
                   : NULL;
  struct last_file last = {0};
  char *line = NULL;
  struct area area;

  process->scanned = table->sweep;
  process->stale = false;
  find_root(table, process, tid);
  for (size_t size = 0; maps && getline(&line, &size, maps) > 0;)
    if (area_parse(line, &area))
      add_area(table, process, tid, &area,
               may_be_moved(&last, &area) ? &last.first : NULL);
  free(line);
  if (maps)
    fclose(maps);
  hazard_end(outer);
}

void process_rescan(struct processes *table, struct process *process,
                    pid_t tid) {
  if (process->scanned != table->sweep)
    scan(table, process, tid);
}

static void begin_program(struct processes *table, struct process *process) {
  clear_mappings(table, process);
  perf_map_close(&process->perf_map);
  process->program = ++table->programs;
  process->is_surveyed = false;
}

/* The records that were lost may have said that it executed a program. */
static void catch_up(struct processes *table, struct process *process,
                     pid_t tid) {
  char comm[COMM_SIZE];

  if (process->scanned == table->sweep)
    return;
  if (proc_comm(table->images.host, process->pid, comm) &&
      strcmp(comm, process->comm) != 0) {
    memcpy(process->comm, comm, sizeof(comm));
    begin_program(table, process);
  }
  scan(table, process, tid);
}

struct process *processes_get(struct processes *table, pid_t pid, pid_t tid) {
  struct process *process = map_get(&table->by_pid, (uint64_t)pid);

  if (process && process->stale) {
    catch_up(table, process, tid);
  } else if (!process && pid > 0 && (process = create(table, pid))) {
    proc_comm(table->images.host, pid, process->comm);
    scan(table, process, tid);
  }
  if (process)
    process->used = table->sweep;
  return process;
}

static void apply_fork(struct processes *table, const struct record *record) {
  const struct process *parent =
      processes_get(table, record->parent, record->parent);
  struct process *child = create(table, record->pid);

  if (!child)
    return;
  child->stale = !parent || !parent->mappings.count;
  if (!parent) {
    proc_comm(table->images.host, child->pid, child->comm);
    return;
  }
  memcpy(child->comm, parent->comm, sizeof(child->comm));
  child->root = root_hold(parent->root);
  find_root(table, child, child->pid); /* the parent's may be a guess */
  ARRAY_FOREACH (mapping, &parent->mappings)
    place(table, child, *mapping);
}

static void apply_comm(struct processes *table, const struct record *record) {
  struct process *process = map_get(&table->by_pid, (uint64_t)record->pid);

  if (!process)
    process = record->comm.is_exec
                  ? create(table, record->pid)
                  : processes_get(table, record->pid, record->tid);
  if (!process)
    return;
  text_format(process->comm, sizeof(process->comm), "%s", record->comm.name);
  if (record->comm.is_exec) {
    begin_program(table, process);
    find_root(table, process, record->tid);
    process->stale = false;
  }
}

/* Only a scan can tell whether code over a file's is that file's, moved. */
static void apply_mmap(struct processes *table, struct process *process,
                       const struct record *record) {
  const struct mapping *before = process_mapping(process, record->area.start);
  bool had_file = before && before->image && !before->image->is_foreign &&
                  !before->is_moved;

  add_area(table, process, record->tid, &record->area, NULL);

  const struct mapping *after = process_mapping(process, record->area.start);
  if (had_file && after && (!after->image || after->image->is_foreign)) {
    process->stale = true;
    process->scanned = 0;
  }
}

void processes_apply(struct processes *table, const struct record *record) {
  struct process *process;

  if (record->pid <= 0)
    return;
  if (record->type == PERF_RECORD_FORK && record->pid != record->parent)
    apply_fork(table, record);
  else if (record->type == PERF_RECORD_COMM && record->pid == record->tid)
    apply_comm(table, record);
  else if (record->type == PERF_RECORD_EXIT && record->pid == record->tid &&
           (process = processes_find(table, record->pid)))
    process->is_ending = true;
  else if (record->type == PERF_RECORD_MMAP2 &&
           (process = processes_get(table, record->pid, record->tid)))
    apply_mmap(table, process, record);
}

void processes_doubt(struct processes *table) {
  struct process *process;

  LIST_FOREACH (process, &table->all, link)
    process->stale = true;
}

/* An EXIT record is no proof, as other threads may outlive the first. */
static bool has_ended(const struct processes *table,
                      const struct process *process) {
  char path[32];

  if (!process->is_ending && process->mappings.count &&
      (table->sweep + (uint64_t)process->pid) % SWEEPS_BETWEEN_LOOKS)
    return false;
  text_format(path, sizeof(path), "proc/%d", process->pid);
  return faccessat(table->images.host->root, path, F_OK, 0) < 0 &&
         errno == ENOENT;
}

/* Held roots and files keep a filesystem from being unmounted. */
static void release_last_root(struct processes *table) {
  root_release(table->last_root);
  table->last_root = NULL;
}

void processes_sweep(struct processes *table) {
  for (struct process *process = LIST_FIRST(&table->all), *next; process;
       process = next) {
    next = LIST_NEXT(process, link);
    if (!process->ended && has_ended(table, process))
      process->ended = table->sweep;
    if ((process->ended && table->sweep - process->ended >= 2) ||
        table->sweep - process->used > MAX_IDLE_SWEEPS)
      destroy(table, process);
  }
  release_last_root(table);
  images_sweep(&table->images);
  table->sweep++;
}

void processes_done(struct processes *table) {
  for (struct process *process = LIST_FIRST(&table->all), *next; process;
       process = next) {
    next = LIST_NEXT(process, link);
    destroy(table, process);
  }
  release_last_root(table);
  map_done(&table->by_pid);
  images_done(&table->images);
}
