// SPDX-License-Identifier: MIT
#include "sampler/records.h"

#include "unit.h"

TEST(a_sample_is_taken_whole_or_refused) {
  struct {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t time, period, depth, kernel[2], abi, registers[NR_REGISTERS], room,
        stack[4], used, cgroup;
  } bytes = {
      .header = {PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, sizeof(bytes)},
      .pid = 7,
      .tid = 8,
      .period = 9,
      .depth = 2,
      .abi = PERF_SAMPLE_REGS_ABI_64,
      .room = 32,
      .used = 16};
  struct record record;

  assert_int_equal(
      record_parse(&bytes, sizeof(bytes), PERF_SAMPLE_PERIOD, &record), 0);
  assert_true(record.pid == 7 && record.tid == 8 && record.sample.period == 9 &&
              record.sample.in_kernel);
  assert_ptr_equal(record.sample.kernel, bytes.kernel);
  assert_ptr_equal(record.sample.stack, bytes.stack);
  assert_int_equal(record.sample.stack_size, 16);

  for (size_t size = 0; size < sizeof(bytes); size++)
    assert_int_equal(record_parse(&bytes, size, PERF_SAMPLE_PERIOD, &record),
                     -EBADMSG);
  bytes.used = 40;
  assert_int_equal(
      record_parse(&bytes, sizeof(bytes), PERF_SAMPLE_PERIOD, &record),
      -EBADMSG);
  bytes.depth = UINT64_C(1) << 61;
  assert_int_equal(
      record_parse(&bytes, sizeof(bytes), PERF_SAMPLE_PERIOD, &record),
      -EBADMSG);
}

SUITE(PLAIN(a_sample_is_taken_whole_or_refused));
