// SPDX-License-Identifier: MIT
/* For a build without BPF. As there is never a copier, the rest is not run. */
#include "sampler/copier.h"

#include <errno.h>

int copier_new(const struct host *host, size_t nr_cpus, size_t max_stack_bytes,
               struct copier **ret, struct error *error) {
  (void)host, (void)nr_cpus, (void)max_stack_bytes, (void)ret;
  return fail(error, ENOSYS, "cgperf was built without BPF");
}

void copier_free(struct copier *copier) {
  (void)copier;
}

int copier_program(const struct copier *copier) {
  (void)copier;
  return -1;
}

int copier_fd(const struct copier *copier) {
  (void)copier;
  return -1;
}

int copier_read(struct copier *copier, record_visitor *visit, void *data) {
  (void)copier, (void)visit, (void)data;
  return -ENOSYS;
}

uint64_t copier_lost(const struct copier *copier) {
  (void)copier;
  return 0;
}

void copier_ignore(struct copier *copier, uint64_t cgroup) {
  (void)copier, (void)cgroup;
}

void copier_want_all(struct copier *copier, pid_t pid) {
  (void)copier, (void)pid;
}
