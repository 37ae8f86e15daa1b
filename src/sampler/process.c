// SPDX-License-Identifier: MIT
#include "sampler/process.h"

#include "base/text.h"
#include "sampler/budget.h"
#include "sampler/search.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define MAX_PROCESSES 32768
#define MAX_MAPPINGS 262144 /* of code, in all processes */

void processes_init(struct processes *table, const struct host *host) {
  *table = (struct processes){
      .images = {.host = host, .max_bytes = BUDGET_LEAST_FOR_NAMES},
      .jits.images = &table->images,
      .sweep = 1};
}

static void clear_mappings(struct processes *table, struct process *process) {
  ARRAY_FOREACH (mapping, &process->mappings)
    image_release(mapping->image);
  table->nr_mappings -= process->mappings.count;
  process->mappings.count = 0;
}

static void clear_jit(struct process *process) {
  jit_free(process->jit);
  process->jit = NULL;
}

static void destroy(struct processes *table, struct process *process) {
  map_remove(&table->by_pid, (uint64_t)process->pid);
  LIST_REMOVE(process, link);
  clear_mappings(table, process);
  clear_jit(process);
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
  LIST_INSERT_HEAD(&table->all, process, link);
  return process;
}

/* Most processes have the root of the one before, and can share it. */
static void find_root(struct processes *table, struct process *process,
                      pid_t tid) {
  if (!process->root)
    process->root = root_hold(table->last_root);
  root_follow(&process->root, table->images.host, tid);
  root_release(table->last_root);
  table->last_root = root_hold(process->root);
}

static void expect_jit(struct processes *table, struct process *process,
                       pid_t tid) {
  if (process->jit || !(process->jit = jit_new(&table->jits, tid)))
    return;
  find_root(table, process, tid);
  jit_open(process->jit, process->root);
}

const char *process_jit_name(struct processes *table, struct process *process,
                             uint64_t address) {
  expect_jit(table, process, process->pid);
  return process->jit ? jit_name(process->jit, process->root, address) : NULL;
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

static void add_area(struct processes *table, struct process *process,
                     pid_t tid, const struct area *area) {
  struct mapping mapping = {area->start, area->end, area->offset, NULL};

  /* [vsyscall] has a kernel address. */
  if (!area->executable || area->start > INT64_MAX)
    return;
  if (area->inode || strcmp(area->path, "[vdso]") == 0)
    mapping.image = images_get(&table->images, tid, process->root, area);
  if (!mapping.image || mapping.image->is_foreign)
    expect_jit(table, process, tid);
  place(table, process, mapping);
  image_release(mapping.image);
}

/* If the process has gone, what is known of it stays. */
static void scan(struct processes *table, struct process *process, pid_t tid) {
  FILE *maps = proc_open(table->images.host, tid, "maps");
  char *line = NULL;
  struct area area;

  process->scanned = table->sweep;
  process->stale = false;
  find_root(table, process, tid);
  for (size_t size = 0; maps && getline(&line, &size, maps) > 0;)
    if (area_parse(line, &area))
      add_area(table, process, tid, &area);
  free(line);
  if (maps)
    fclose(maps);
}

void process_rescan(struct processes *table, struct process *process,
                    pid_t tid) {
  if (process->scanned != table->sweep)
    scan(table, process, tid);
}

struct process *processes_get(struct processes *table, pid_t pid, pid_t tid) {
  struct process *process = map_get(&table->by_pid, (uint64_t)pid);

  if (process && process->stale) {
    process_rescan(table, process, tid);
  } else if (!process && pid > 0 && (process = create(table, pid))) {
    proc_comm(table->images.host, pid, process->comm);
    scan(table, process, tid);
  }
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
    clear_mappings(table, process);
    clear_jit(process);
    find_root(table, process, record->tid);
    process->stale = false;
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
  else if (record->type == PERF_RECORD_MMAP2 &&
           (process = processes_get(table, record->pid, record->tid)))
    add_area(table, process, record->tid, &record->area);
}

void processes_doubt(struct processes *table) {
  struct process *process;

  LIST_FOREACH (process, &table->all, link)
    process->stale = true;
}

/* EXIT records would not do: threads outlive them, and a process may leave. */
void processes_mark(struct processes *table) {
  struct process *process;

  LIST_FOREACH (process, &table->all, link)
    process->gone = kill(process->pid, 0) < 0 && errno == ESRCH;
}

void processes_sweep(struct processes *table) {
  for (struct process *process = LIST_FIRST(&table->all), *next; process;
       process = next) {
    next = LIST_NEXT(process, link);
    if (process->gone)
      destroy(table, process);
  }
  /* It keeps a filesystem from being unmounted. */
  root_release(table->last_root);
  table->last_root = NULL;
  images_sweep(&table->images);
  table->sweep++;
}

void processes_done(struct processes *table) {
  struct process *process;

  LIST_FOREACH (process, &table->all, link)
    process->gone = true;
  processes_sweep(table);
  map_done(&table->by_pid);
  images_done(&table->images);
}
