// SPDX-License-Identifier: MIT
#include "cgroup/identity.h"
#include "unit.h"

#define LONG_NAME "a-deployment-with-a-name-so-long-that-its-hash-is-cut"

TEST(a_workload_is_its_pod_less_the_generated_suffixes) {
  static const char *const cases[][2] = {
      {"web-7d4b9c6f58-x2k9q", "web"},
      {"web-7d4b9c6f5-x2k9q", "web"},
      {"api-2-7d4b9c6f58-x2k9q", "api-2"},
      {"node-exporter-x2k9q", "node-exporter"},
      {"app-db-x2k9q", "app-db"},
      {"backup-29123456-x2k9q", "backup"},
      {"train-3-x2k9q", "train"},
      {"backup-29123456-0-x2k9q", "backup"},
      {"redis-6379", "redis-6379"},
      {"postgres-0", "postgres"},
      {"my-redis", "my-redis"},
      {"etcd", "etcd"},
      {LONG_NAME "-7d4bx2k9q", LONG_NAME},
      {LONG_NAME "-too-x2k9q", LONG_NAME "-too"},
  };
  char workload[RUNTIME_TEXT_SIZE];

  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    identity_workload(cases[i][0], workload);
    assert_string_equal(workload, cases[i][1]);
  }
}

SUITE(PLAIN(a_workload_is_its_pod_less_the_generated_suffixes));
