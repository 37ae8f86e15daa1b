// SPDX-License-Identifier: MIT
#include "why/places.h"

#include "base/clock.h"
#include "base/text.h"
#include "why/stack_reader.h"

#include <stddef.h>
#include <string.h>

/* A thread does "nothing else" if one activity has this share of the time. */
#define DEDICATED_SHARE 0.9

/* One sample of the profile. */
struct place_row {
  struct stack_reading at;
  int64_t thread;
  double time, count;
  bool is_dedicated;
};

/* Some adjacent rows. */
struct row_range {
  struct place_row *first, *end;
};

typedef int row_order(const void *a, const void *b);

#define ROW(pointer) ((const struct place_row *)(pointer))

static int by_thread(const void *a, const void *b) {
  return ORDER(ROW(a)->thread, ROW(b)->thread);
}

static int by_place(const void *a, const void *b) {
  int order = ORDER(ROW(a)->at.activity, ROW(b)->at.activity);

  return order ? order : strcmp(ROW(a)->at.function, ROW(b)->at.function);
}

static int by_process(const void *a, const void *b) {
  return strcmp(ROW(a)->at.process, ROW(b)->at.process);
}

static int by_caller(const void *a, const void *b) {
  return strcmp(ROW(a)->at.caller, ROW(b)->at.caller);
}

static int by_callee(const void *a, const void *b) {
  return strcmp(ROW(a)->at.callee, ROW(b)->at.callee);
}

static int by_line(const void *a, const void *b) {
  int order = ORDER(ROW(a)->at.line, ROW(b)->at.line);

  return order ? order : strcmp(ROW(a)->at.file, ROW(b)->at.file);
}

/* Takes the next group of equal rows from the front of sorted rows. */
static struct row_range take_range(struct row_range *rows, row_order *order) {
  struct row_range group = {rows->first, rows->first};

  while (group.end < rows->end && order(group.first, group.end) == 0)
    group.end++;
  rows->first = group.end;
  return group;
}

static struct row_range sorted(struct row_range rows, row_order *order) {
  qsort(rows.first, (size_t)(rows.end - rows.first), sizeof(*rows.first),
        order);
  return rows;
}

#define FOR_EACH_RANGE(group, rows, order)                                     \
  for (struct row_range rest = sorted(rows, order),                            \
                        group = take_range(&rest, order);                      \
       group.first < group.end; group = take_range(&rest, order))

#define FOR_EACH_ROW(row, rows)                                                \
  for (struct place_row *row = (rows).first; row < (rows).end; row++)

static double time_of(struct row_range rows) {
  double time = 0;

  FOR_EACH_ROW (row, rows)
    time += row->time;
  return time;
}

/*
 * A thread that sleeps between two requests also waits for each request, though
 * perhaps only for a moment. So the number of its other waits counts too.
 */
static void mark_dedicated(struct row_range thread) {
  double times[NR_ACTIVITIES] = {0}, counts[NR_ACTIVITIES] = {0};

  FOR_EACH_ROW (row, thread) {
    times[row->at.activity] += row->time;
    counts[row->at.activity] += row->count;
  }

  double for_work = counts[ACTIVITY_LISTENING] + counts[ACTIVITY_IDLE];
  FOR_EACH_ROW (row, thread)
    row->is_dedicated = times[row->at.activity] >= DEDICATED_SHARE &&
                        for_work < counts[row->at.activity] / 2;
}

/* A row of the group with the most time, if it has at least that share. */
static struct stack_reading most_of(struct row_range rows, row_order *order,
                                    double least_share) {
  struct stack_reading best = {
      .process = "", .caller = "", .callee = "", .file = ""};
  double most = least_share * time_of(rows);

  FOR_EACH_RANGE (group, rows, order) {
    if (time_of(group) >= most) {
      most = time_of(group);
      best = group.first->at;
    }
  }
  return best;
}

static void copy_text(char to[EVIDENCE_TEXT_SIZE], const char *text) {
  utf8_repair(text, to, EVIDENCE_TEXT_SIZE);
}

static void describe(struct place *place, struct row_range rows) {
  struct stack_reading hottest = most_of(rows, by_line, 0);

  copy_text(place->function, rows.first->at.function);
  copy_text(place->process, most_of(rows, by_process, 0.5).process);
  copy_text(place->caller, most_of(rows, by_caller, 0.5).caller);
  copy_text(place->callee, most_of(rows, by_callee, 0.5).callee);
  copy_text(place->file, hottest.file);
  place->line = hottest.line;
  FOR_EACH_RANGE (thread, rows, by_thread)
    place->threads++;
}

static void add_place(struct activity_total *total, struct row_range rows) {
  struct place place = {0};
  size_t at = total->nr_places;

  FOR_EACH_ROW (row, rows) {
    place.time += row->time;
    place.count += row->count;
    place.dedicated += row->is_dedicated ? row->time : 0;
  }
  total->time += place.time;
  total->count += place.count;
  total->dedicated += place.dedicated;

  while (at > 0 && total->places[at - 1].time < place.time)
    at--;
  if (at == MAX_PLACES)
    return;
  describe(&place, rows);
  total->nr_places += total->nr_places < MAX_PLACES;
  memmove(&total->places[at + 1], &total->places[at],
          (total->nr_places - at - 1) * sizeof(place));
  total->places[at] = place;
}

/*
 * The root cgroup has the kernel's threads, which are no neighbour. And a
 * target may have cgperf's own helpers, which wait on their sockets.
 */
static bool is_bystander(const struct stack_reading *at) {
  return at->is_kernel_thread ||
         (at->activity >= NR_CPU_ACTIVITIES &&
          text_fits_any("cgperf cgperf-*", at->process));
}

int places_find(const struct profile *profile, double seconds,
                struct activity_total totals[NR_ACTIVITIES]) {
  struct place_row *all = calloc(profile->samples.count + 1, sizeof(*all));
  struct row_range rows = {all, all};
  struct stack_reader reader;
  int status = stack_reader_init(&reader, profile);

  if (!all)
    status = -ENOMEM;
  ARRAY_FOREACH (sample, &profile->samples) {
    if (status < 0 || (status = stack_read(&reader, sample, &rows.end->at)) < 0)
      break;
    if (is_bystander(&rows.end->at))
      continue;
    rows.end->thread = profile_label_number(sample, PROFILE_TID);
    rows.end->count = (double)sample->values[0];
    rows.end->time = (double)sample->values[profile->default_type] /
                     (double)NS_PER_SECOND / seconds;
    rows.end++;
  }
  if (status == 0) {
    FOR_EACH_RANGE (thread, rows, by_thread)
      mark_dedicated(thread);
    FOR_EACH_RANGE (place, rows, by_place)
      add_place(&totals[place.first->at.activity], place);
  }
  stack_reader_done(&reader);
  free(all);
  return status;
}

int places_weigh(const struct profile *profile,
                 const struct activity_total *running,
                 double ret_shares[MAX_PLACES]) {
  double total = (double)profile_total(profile, profile->default_type);
  struct stack_reader reader;
  struct stack_reading at;
  int status = stack_reader_init(&reader, profile);

  memset(ret_shares, 0, MAX_PLACES * sizeof(*ret_shares));
  ARRAY_FOREACH (sample, &profile->samples) {
    char function[EVIDENCE_TEXT_SIZE];

    if (status < 0 || (status = stack_read(&reader, sample, &at)) < 0)
      break;
    copy_text(function, at.function);
    for (size_t i = 0; total > 0 && i < running->nr_places; i++)
      if (at.activity == ACTIVITY_RUNNING &&
          strcmp(function, running->places[i].function) == 0)
        ret_shares[i] += (double)sample->values[profile->default_type] / total;
  }
  stack_reader_done(&reader);
  return status;
}
