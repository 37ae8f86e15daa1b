// SPDX-License-Identifier: MIT
/* For a build without BPF. As there is never a copier, the rest is not run. */
#include "sampler/copier.h"

#include <errno.h>

int copier_new(const struct host *host, size_t nr_cpus,
               const struct sampling *sampling, struct copier **ret,
               struct error *error) {
  (void)host, (void)nr_cpus, (void)sampling, (void)ret;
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

void copier_want(struct copier *copier, uint64_t cgroup, bool is_wanted) {
  (void)copier, (void)cgroup, (void)is_wanted;
}

void copier_want_anew(struct copier *copier, pid_t pid) {
  (void)copier, (void)pid;
}

int copier_start(struct copier *copier, struct error *error) {
  (void)copier;
  return fail_errno(error, -ENOSYS);
}

void copier_settle(struct copier *copier, struct window *window) {
  (void)copier, (void)window;
}

bool copier_has_stopped(const struct copier *copier) {
  (void)copier;
  return true;
}

int copier_take_finding(struct copier *copier, const struct message *message) {
  (void)copier, (void)message;
  return -ENOSYS;
}
