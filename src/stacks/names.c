// SPDX-License-Identifier: MIT
#include "stacks/names.h"

#include "stacks/search.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_LINE 1024 /* the rest of a longer name is cut */
#define MAX_UNSORTED 1024
#define MAX_KERNEL_FUNCTION 65536
#define MAX_READ ((size_t)32 << 20) /* in one call */
#define CHUNK 65536

size_t names_bytes(const struct names *names) {
  return names->text.count + names->ranges.count * sizeof(struct named_range);
}

static void add_range(struct names *names, uint64_t start, uint32_t size,
                      const char *name) {
  struct named_range range = {start, size, (uint32_t)names->text.count};
  size_t length = strlen(name) + 1;

  if (names_bytes(names) + names->withheld >= NAMES_MAX_BYTES ||
      array_reserve(&names->text, length) < 0 ||
      array_push(&names->ranges, range) < 0) {
    names->full = true;
    return;
  }
  memcpy(names->text.items + names->text.count, name, length);
  names->text.count += length;
}

static size_t add_lines(struct names *names, const char *text, size_t size,
                        void (*add_line)(struct names *, char *)) {
  size_t used = 0;

  for (const char *end;
       used < size && (end = memchr(text + used, '\n', size - used));
       used = (size_t)(end - text) + 1) {
    size_t length = MIN((size_t)(end - text) - used, MAX_LINE);
    char line[MAX_LINE + 1];

    memcpy(line, text + used, length);
    while (length && (line[length - 1] == '\r' || line[length - 1] == ' '))
      length--;
    line[length] = '\0';
    add_line(names, line);
  }
  return used;
}

/* "START SIZE NAME" */
static void add_jit_line(struct names *names, char *line) {
  uint64_t start = strtoull(line, &line, 16);
  uint64_t size = *line == ' ' ? strtoull(line, &line, 16) : 0;

  if (*line == ' ' && size && size <= UINT32_MAX && start + size > start)
    add_range(names, start, (uint32_t)size, line + strspn(line, " "));
}

/*
 * "ADDRESS TYPE NAME\t[MODULE]". What is not code only ends what precedes it.
 */
static void add_kernel_line(struct names *names, char *line) {
  uint64_t start = strtoull(line, &line, 16);

  /* Those who may not see the addresses are given zeros. */
  if (!start || strnlen(line, 4) < 4 || line[0] != ' ' || line[2] != ' ')
    return;

  char *name = line + 3;
  name[strcspn(name, "\t ")] = '\0';
  if (strchr("tTwW", line[1]) && strcmp(name, "_etext") != 0 &&
      strcmp(name, "_einittext") != 0)
    add_range(names, start, MAX_KERNEL_FUNCTION, name);
  else
    add_range(names, start, 0, "");
}

size_t names_add_perf_map(struct names *names, const char *text, size_t size) {
  return add_lines(names, text, size, add_jit_line);
}

size_t names_add_kallsyms(struct names *names, const char *text, size_t size) {
  return add_lines(names, text, size, add_kernel_line);
}

void names_read(struct names *names, int fd,
                size_t (*add)(struct names *, const char *, size_t)) {
  char buffer[CHUNK];
  size_t held = 0, total = 0;

  for (ssize_t n; !names->full &&
                  (n = read(fd, buffer + held, sizeof(buffer) - held)) > 0;) {
    held += (size_t)n;
    total += (size_t)n;
    names->full = total > MAX_READ;

    size_t used = add(names, buffer, held);
    held = used == 0 && held == sizeof(buffer) ? 0 : held - used;
    memmove(buffer, buffer + used, held);
  }
  /* Its writer is in the middle of a line. */
  if (held)
    lseek(fd, -(off_t)held, SEEK_CUR);
}

static int by_start(const void *left, const void *right) {
  const struct named_range *a = left, *b = right;

  return a->start != b->start ? ORDER(a->start, b->start)
                              : ORDER(a->name, b->name);
}

void names_end_kallsyms(struct names *names) {
  array_sort(&names->ranges, by_start);
  names->nr_sorted = names->ranges.count;
  for (size_t i = 1; i < names->ranges.count; i++) {
    struct named_range *range = &names->ranges.items[i - 1];

    range->size = (uint32_t)MIN(range->size, range[1].start - range->start);
  }
}

static bool holds(const struct named_range *range, uint64_t address) {
  return address - range->start < range->size;
}

/* Sorts, and drops code whose place newer code has taken. */
static void settle(struct names *names) {
  struct named_range *kept = names->ranges.items;
  size_t count = 0;

  array_sort(&names->ranges, by_start);
  ARRAY_FOREACH (range, &names->ranges) {
    if (!count || !holds(&kept[count - 1], range->start))
      kept[count++] = *range;
    else if (range->name > kept[count - 1].name)
      kept[count - 1] = *range;
  }
  names->ranges.count = names->nr_sorted = count;
}

const char *names_find(struct names *names, uint64_t address) {
  const struct named_range *ranges = names->ranges.items;

  if (names->ranges.count - names->nr_sorted > MAX_UNSORTED)
    settle(names);
  for (size_t i = names->ranges.count; i-- > names->nr_sorted;)
    if (holds(&ranges[i], address))
      return names->text.items + ranges[i].name;

  size_t after =
      count_up_to(ranges, names->nr_sorted, sizeof(*ranges), address);
  return after && holds(&ranges[after - 1], address)
             ? names->text.items + ranges[after - 1].name
             : NULL;
}

void names_done(struct names *names) {
  free(names->ranges.items);
  free(names->text.items);
  *names = (struct names){0};
}
