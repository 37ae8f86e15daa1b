// SPDX-License-Identifier: MIT
#include "cgroup/lasting.h"
#include "unit.h"

#include "base/text.h"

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
    lasting_workload(cases[i][0], workload);
    assert_string_equal(workload, cases[i][1]);
  }
}

TEST(a_unit_loses_the_part_that_never_recurs) {
  static const char *const cases[][2] = {
      {"ssh@12-192.0.2.1:22-192.0.2.2:50001", "ssh"},
      {"ssh@12-4097-192.0.2.1:22-192.0.2.2:50001", "ssh"},
      {"ssh@0-::1:22-fe80::2:50001", "ssh"},
      {"ssh@3-2:22-3:1025", "ssh"},
      {"systemd-coredump@4-8123-0", "systemd-coredump"},
      {"systemd-coredump@4-4097-8123_8124-0", "systemd-coredump"},
      {"check@9-unknown", "check"},
      {"run-u17", "run"},
      {"run-u17-s2", "run"},
      {"run-p812-i913", "run"},
      {"run-r0123456789abcdef0123456789abcdef", "run"},
      {"dbus-:1.4-org.example.Thing@7", "org.example.Thing"},
      {"postgresql@15-main", "postgresql@15-main"},
      {"worker@1", "worker@1"},
      {"worker@1-2", "worker@1-2"},
      {"usb@1-1.2:1.0", "usb@1-1.2:1.0"},
      {"proxy@0-192.0.2.1:80", "proxy@0-192.0.2.1:80"},
      {"shard@1-2-3", "shard@1-2-3"},
      {"tunnel@10-0-200-1", "tunnel@10-0-200-1"},
      {"fwd@1-localhost:80-db:5432", "fwd@1-localhost:80-db:5432"},
      {"run-user", "run-user"},
  };
  char unit[NAME_MAX + 1];

  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    text_format(unit, sizeof(unit), "%s", cases[i][0]);
    lasting_unit(unit);
    assert_string_equal(unit, cases[i][1]);
  }
}

SUITE(PLAIN(a_unit_loses_the_part_that_never_recurs),
      PLAIN(a_workload_is_its_pod_less_the_generated_suffixes));
