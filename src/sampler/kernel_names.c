// SPDX-License-Identifier: MIT
#include "sampler/kernel_names.h"

#include "base/clock.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* systemd loads BPF programs for each unit that it starts. */
#define MIN_TIME_BETWEEN_LOADS_FOR_BPF (900 * NS_PER_SECOND)

/* /proc/modules begins with the one that was loaded last. */
static void find_newest_module(const struct host *host, char *ret,
                               size_t size) {
  int fd = openat(host->root, "proc/modules", O_RDONLY | O_CLOEXEC);
  ssize_t count = fd < 0 ? 0 : read(fd, ret, size - 1);

  ret[count < 0 ? 0 : count] = '\0';
  ret[strcspn(ret, " ")] = '\0';
  if (fd >= 0)
    close(fd);
}

void kernel_names_load(struct kernel_names *ret, const struct host *host) {
  *ret = (struct kernel_names){.loaded = clock_now()};
  find_newest_module(host, ret->newest_module, sizeof(ret->newest_module));

  int fd = openat(host->root, "proc/kallsyms", O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return;
  names_read(&ret->names, fd, names_add_kallsyms);
  names_end_kallsyms(&ret->names);
  close(fd);
}

void kernel_names_done(struct kernel_names *kernel) {
  names_done(&kernel->names);
}

bool kernel_names_are_outdated(const struct kernel_names *kernel,
                               const struct host *host) {
  char module[sizeof(kernel->newest_module)];

  find_newest_module(host, module, sizeof(module));
  return strcmp(module, kernel->newest_module) != 0 ||
         (kernel->bpf_has_changed &&
          clock_now() - kernel->loaded > MIN_TIME_BETWEEN_LOADS_FOR_BPF);
}

const char *kernel_names_find(struct kernel_names *kernel, uint64_t address) {
  const char *name = names_find(&kernel->names, address);
  const char *tag = name ? text_after(name, "bpf_prog_") : NULL;

  /* Another program may have taken its place. A tag is 16 hex digits. */
  return kernel->bpf_has_changed && tag && strspn(tag, TEXT_HEX) == 16 ? "[bpf]"
                                                                       : name;
}
