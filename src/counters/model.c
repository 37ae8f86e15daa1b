// SPDX-License-Identifier: MIT
#include "counters/model.h"

#include "base/array.h"
#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* What follows "KEY<tabs>: " on the first line that has it, or NULL. */
static const char *value_of(const char *text, const char *key) {
  for (const char *line = text; line; line = strchr(line, '\n')) {
    line += *line == '\n';

    const char *rest = text_after(line, key);
    if (rest && (rest = text_after(rest + strspn(rest, "\t "), ": ")))
      return rest;
  }
  return NULL;
}

static unsigned long number_of(const char *text, const char *key) {
  const char *value = value_of(text, key);

  return value ? strtoul(value, NULL, 0) : 0;
}

void model_detect(const struct host *host, struct model *ret) {
  char text[2048] = ""; /* the first CPU is enough: the whole file is slow */
  uint64_t smt = 0;

  file_read_u64(host->root, "sys/devices/system/cpu/smt/active", &smt);
  *ret = (struct model){.smt = smt};
  int fd = openat(host->root, "proc/cpuinfo", O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return;
  ssize_t length = read(fd, text, sizeof(text) - 1);
  close(fd);
  if (length <= 0)
    return;

  const char *vendor = value_of(text, "vendor_id");
  if (vendor)
    text_format(ret->name, sizeof(ret->name), "%.*s-%lu-%lX-%lX",
                (int)strcspn(vendor, "\n"), vendor,
                number_of(text, "cpu family"), number_of(text, "model"),
                number_of(text, "stepping"));
  else if (value_of(text, "CPU implementer"))
    text_format(ret->name, sizeof(ret->name), "arm-%lx-%lx-r%lup%lu",
                number_of(text, "CPU implementer"), number_of(text, "CPU part"),
                number_of(text, "CPU variant"),
                number_of(text, "CPU revision"));
}
