// SPDX-License-Identifier: MIT
#include "base/model.h"

#include "base/array.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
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

/* The first CPU is enough: the whole file is slow. */
static int read_cpuinfo(const struct host *host, char *text, size_t size) {
  int fd = openat(host->root, "proc/cpuinfo", O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return -errno;

  ssize_t length = read(fd, text, size - 1);
  int status = length < 0 ? -errno : 0;
  close(fd);
  text[length < 0 ? 0 : length] = '\0';
  return status;
}

int model_detect(const struct host *host, struct model *ret) {
  char text[4096] = "";
  uint64_t smt = 0;

  int status =
      file_read_u64(host->root, "sys/devices/system/cpu/smt/active", &smt);
  if (status == 0 || status == -ENOENT)
    status = read_cpuinfo(host, text, sizeof(text));
  if (status < 0 && status != -ENOENT)
    return status;
  *ret = (struct model){.smt = smt};

  const char *vendor = value_of(text, "vendor_id");
  const char *brand = value_of(text, "model name");
  if (brand)
    text_format(ret->brand, sizeof(ret->brand), "%.*s",
                (int)strcspn(brand, "\n"), brand);
  if (vendor) {
    text_format(ret->name, sizeof(ret->name), "%.*s-%lu-%lX-%lX",
                (int)strcspn(vendor, "\n"), vendor,
                number_of(text, "cpu family"), number_of(text, "model"),
                number_of(text, "stepping"));
    ret->vendor =
        text_after(vendor, "AuthenticAMD") ? VENDOR_AMD : VENDOR_OTHER;
    ret->may_be_vm = text_has_word(text, " \n", "hypervisor");
  } else if (value_of(text, "CPU implementer")) {
    text_format(ret->name, sizeof(ret->name), "arm-%lx-%lx-r%lup%lu",
                number_of(text, "CPU implementer"), number_of(text, "CPU part"),
                number_of(text, "CPU variant"),
                number_of(text, "CPU revision"));
    ret->vendor = VENDOR_ARM;
    ret->may_be_vm = true;
  }
  return 0;
}
