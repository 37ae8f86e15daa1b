// SPDX-License-Identifier: MIT
#include "counters/event_list.h"
#include "unit.h"

#include "base/text.h"

/* Each event and the number of its braces, or the error. */
static const char *parsed(const char *text) {
  static struct error result;
  struct event_list list = {0};

  if (event_list_parse(&list, text, &result) == 0 &&
      event_list_expand(&list, &fixture, &result) == 0) {
    *result.text = '\0';
    ARRAY_FOREACH (event, &list.events)
      text_append(result.text, sizeof(result.text), "[%zu %s]", event->braces,
                  event->name);
  }
  event_list_done(&list);
  return result.text;
}

TEST(lists_are_read_as_perf_reads_them) {
  assert_string_equal(parsed(" a, b ,\n c,"), "[0 a][0 b][0 c]");
  assert_string_equal(parsed("{a,b}, c,named{ d }"), "[1 a][1 b][0 c][2 d]");
  assert_string_equal(parsed("{a:k,cpu/x,y/,s:t}:u,z"),
                      "[1 a:ku][1 cpu/x,y/u][1 s:t:u][0 z]");
  assert_string_equal(parsed("a/name='x/{,'/,b"), "[0 a/name='x/{,'/][0 b]");
}

TEST(patterns_become_their_tracepoints) {
  fixture_file("sys/kernel/tracing/events/sched/sched_b/id", "2\n");
  fixture_file("sys/kernel/tracing/events/sched/sched_a/id", "1\n");
  fixture_file("sys/kernel/tracing/events/sched/enable", "0\n");
  fixture_file("sys/kernel/tracing/events/irq/entry/id", "3\n");
  assert_string_equal(
      parsed("{sched:*}:k,x,*:e?try,none:*"),
      "[1 sched:sched_a:k][1 sched:sched_b:k][0 x][0 irq:entry]");
}

TEST(a_broken_list_is_explained) {
  assert_contains(parsed("{a,b"), "without its \"}\"");
  assert_contains(parsed("{a,{b}}"), "without its \"}\"");
  assert_contains(parsed("a,b}"), "without its \"{\"");
  assert_contains(parsed("{a}{b}"), "must be followed by a comma");
  assert_contains(parsed("{a}:x"), "must be followed by a comma");
  assert_contains(parsed(" , {}"), "is empty");
}

SUITE(WITH_FIXTURE(lists_are_read_as_perf_reads_them),
      WITH_FIXTURE(patterns_become_their_tracepoints),
      WITH_FIXTURE(a_broken_list_is_explained));
