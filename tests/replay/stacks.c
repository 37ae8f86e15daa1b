// SPDX-License-Identifier: MIT
/* A whole recording, from stored perf records and binaries to named stacks. */
#include "profile/profile.h"
#include "replay/recording.h"
#include "replay/replay.h"

#include <linux/perf_event.h>

#define MAIN "program;_start;main;"
#define JIT_ADDRESS "20000000"

static const char all_stacks[] = "program;[truncated];deep;touch 1\n" //
    MAIN "edges 3\n"                                                  //
    MAIN "in_child;touch 1\n"                                         //
    MAIN "interrupted;[signal];handler;touch 1\n"                     //
    MAIN "outer;inner;touch 1\n"                                      //
    MAIN "outer;touch 1\n"                                            //
    MAIN "shop::Cart::total;touch 1\n"                                //
    MAIN "through_jit;[jit];touch 1\n"                                //
    MAIN "through_library;exported;library.so+0x220;touch 1\n"
                                 "# 11 samples of cpu-clock at ";

static struct sampler *sampler;

static void sample(const char *cgroup, struct sampling sampling) {
  assert_int_equal(recording_start(cgroup, sampling, &sampler), 0);
}

static const char *finish(void) {
  const char *text = recording_take(sampler);

  sampler_free(sampler);
  assert_non_null(text);
  return text;
}

static void assert_begins(const char *text, const char *start) {
  if (strncmp(text, start, strlen(start)) != 0)
    assert_string_equal(text, start);
}

static void assert_no_samples(const char *text) {
  assert_begins(text, "# 0 samples");
}

TEST(a_program_that_starts_during_the_recording) {
  recording_prepare("/a/below");
  sample("/a", (struct sampling){0});
  recording_play();
  assert_begins(recording_take(sampler), all_stacks);
  assert_no_samples(finish());
}

TEST(a_program_that_was_there_before) {
  recording_prepare("/a");
  recording_play_start();
  sample("/a", (struct sampling){0});
  recording_play();

  const char *text = finish();
  assert_begins(text, all_stacks);
  assert_contains(text, "at 99 Hz, 1 truncated (9.1%), 0 lost (0.0%)\n");
}

static void assert_staggered(unsigned frequency, uint64_t ns) {
  sample("/a", (struct sampling){.frequency = frequency});
  for (int cpu = 1; cpu < NR_CPUS; cpu++)
    assert_int_equal(perf_sampling_started(cpu) - perf_sampling_started(0),
                     (uint64_t)cpu * ns + TIMER_SLACK);
  sampler_free(sampler);
}

TEST(no_two_cpus_are_sampled_at_the_same_moment) {
  recording_prepare("/a");
  assert_staggered(19, NS_PER_MS);
  assert_staggered(1000, NS_PER_MS / NR_CPUS);
}

/* Above 1,000 Hz, the events are opened on the cgroup. */
TEST(a_high_frequency_gives_the_same_stacks) {
  recording_prepare("/a");
  sample("/a", (struct sampling){.frequency = 1999});
  recording_play();
  assert_begins(finish(), all_stacks);
}

TEST(a_program_that_has_ended_when_its_samples_are_read) {
  recording_prepare("/a");
  sample("/a", (struct sampling){0});
  recording_play();
  for (size_t i = 0; i < machine.nr_tasks; i++)
    end_task(&machine.tasks[i]);
  assert_begins(finish(), all_stacks);
}

TEST(a_neighbour_is_left_out) {
  recording_prepare("/ab");
  make_cgroup("/a");
  sample("/a", (struct sampling){0});
  recording_play();
  assert_no_samples(finish());
}

TEST(a_cgroup_that_is_made_during_the_recording_is_included) {
  struct task *task = recording_prepare("/a");

  sample("/a", (struct sampling){0});
  move_task(task, "/a/job", NULL);
  recording_play();
  assert_begins(finish(), all_stacks);
}

TEST(a_debug_file_and_a_perf_map_give_the_missing_names) {
  recording_prepare("/a");
  recording_install("library.debug", "usr/lib/debug/opt/library.debug");
  fixture_file("tmp/perf-7.map", JIT_ADDRESS " 8 compiled\n");
  sample("/a", (struct sampling){0});
  recording_play();

  const char *text = finish();
  assert_contains(text, MAIN "through_library;exported;local;touch 1\n");
  assert_contains(text, MAIN "through_jit;compiled;touch 1\n");
}

TEST(a_library_that_was_replaced_gives_no_false_name) {
  recording_prepare("/a");
  sample("/a", (struct sampling){0});
  recording_play();
  fixture_remove("opt/library.so");
  recording_install("program", "opt/library.so");

  const char *text = finish();
  assert_contains(text, "program;[truncated];library.so+0x225;touch 1\n");
  assert_contains(text, "files such as library.so had gone or changed");
}

TEST(a_short_copy_of_the_stack_is_marked) {
  recording_prepare("/a");
  sample("/a", (struct sampling){.stack_bytes = 8});
  recording_play();
  assert_contains(finish(), "program;[truncated];inner;touch 1\n");
}

/* A return address may be the first byte of the next function. */
TEST(kernel_frames_stand_on_the_users) {
  const uint64_t text = 0xffffffff81000000;
  const struct task *task = recording_prepare("/a");

  fixture_file("proc/kallsyms", "ffffffff81000000 T asm_exc_page_fault\n"
                                "ffffffff81000100 t unrelated\n"
                                "ffffffff81000200 T handle_mm_fault\n"
                                "ffffffff81000300 T _etext\n");
  sample("/a", (struct sampling){0});
  recording_play();
  recording_take(sampler);
  recorded_sample.nr_kernel = 3;
  memcpy(
      recorded_sample.kernel,
      (uint64_t[]){(uint64_t)PERF_CONTEXT_KERNEL, text + 0x200, text + 0x100},
      3 * sizeof(text));
  emit_sample(0, task, &recorded_sample);
  assert_begins(finish(), MAIN "in_child;touch;asm_exc_page_fault;"
                               "handle_mm_fault 1\n# 1 samples");
}

TEST(each_sample_weighs_its_period) {
  recording_prepare("/a");
  sample("/a", (struct sampling){.type = TYPE_FAULTS, .period = 50});
  recording_play();
  assert_contains(finish(), MAIN "edges 150\n");
}

TEST(samples_that_find_the_ring_full_are_counted) {
  const struct task *task = recording_prepare("/a");
  struct window *window;
  struct error error;

  sample("/a", (struct sampling){.stack_bytes = SAMPLER_MAX_STACK_BYTES});
  recording_play();
  for (int i = 0; i < 200; i++)
    emit_sample(0, task, &recorded_sample);
  assert_int_equal(sampler_take(sampler, &window, &error), 0);
  assert_true(window->totals.lost_samples > 0);
  assert_int_equal(window->samples + window->totals.lost_samples,
                   RECORDED_SAMPLES + 200);
  window_free(window);
  assert_contains(finish(), " 0 lost");
}

TEST(a_cpu_that_comes_online_is_sampled) {
  recording_prepare("/a");
  set_online(3, false);
  sample("/a", (struct sampling){0});
  set_online(3, true);
  recording_take(sampler);
  recording_play();
  assert_begins(finish(), all_stacks);
}

static int64_t samples_in(const struct window *window, const char *cgroup) {
  struct profile *profile = recording_extract(window, cgroup);
  int64_t samples = profile_total(profile, 0);

  profile_free(profile);
  return samples;
}

/* At the second rate, the events are opened on the cgroups. */
TEST(the_scope_changes_without_a_gap) {
  static const uint64_t frequencies[] = {99, 1999};
  struct window *window;
  struct error error;

  const struct task *kept = recording_prepare("/a");
  const struct task *joining = spawn("/b", 1), *leaving = spawn("/c", 1);
  recording_play();
  for (size_t i = 0; i < COUNT_OF(frequencies); i++) {
    sample("/a", (struct sampling){.frequency = frequencies[i]});
    assert_int_equal(recording_set_scope(sampler, "/a /c"), 0);
    for (int round = 0; round < 3; round++) {
      emit_sample(0, kept, &recorded_sample);
      emit_sample(1, joining, &recorded_sample);
      emit_sample(2, leaving, &recorded_sample);
      assert_int_equal(recording_set_scope(sampler, "/a /b"), 0);
    }
    assert_int_equal(sampler_take(sampler, &window, &error), 0);
    assert_int_equal(samples_in(window, "/a"), 3);
    assert_int_equal(samples_in(window, "/b"), 2);
    assert_int_equal(samples_in(window, "/c"), 1);
    window_free(window);
    sampler_free(sampler);
  }
}

/* The plugin names a new cgroup only after its first samples. */
TEST(a_continuous_sampler_keeps_the_first_samples_of_a_new_cgroup) {
  struct task *task = recording_prepare("/a");

  recording_play();
  sample("/a", (struct sampling){.is_continuous = true});
  move_task(task, "/job", NULL);
  emit_sample(0, task, &recorded_sample);
  assert_contains(recording_take(sampler), "# 1 samples");
  machine_pass(10 * NS_PER_SECOND);
  emit_sample(0, task, &recorded_sample);
  assert_no_samples(finish());
}

TEST(a_sample_carries_its_target_process_and_thread) {
  const struct task *task = recording_prepare("/a");
  struct window *window;
  struct error error;

  sample("/a", (struct sampling){0});
  recording_play();
  assert_int_equal(sampler_take(sampler, &window, &error), 0);
  sampler_free(sampler);

  struct profile *profile = recording_extract(window, "/a");
  const struct profile_sample *first = profile->samples.items;
  assert_string_equal(profile_label_text(first, "target"), "it");
  assert_string_equal(profile_label_text(first, "thread"), "program");
  assert_string_equal(first->labels[0].key, "pid");
  assert_int_equal(first->labels[0].number, task->tid);

  profile_free(profile);
  window_free(window);
}

SUITE(REPLAY(the_scope_changes_without_a_gap),
      REPLAY(a_continuous_sampler_keeps_the_first_samples_of_a_new_cgroup),
      REPLAY(a_sample_carries_its_target_process_and_thread),
      REPLAY(a_program_that_starts_during_the_recording),
      REPLAY(a_program_that_was_there_before),
      REPLAY(no_two_cpus_are_sampled_at_the_same_moment),
      REPLAY(a_high_frequency_gives_the_same_stacks),
      REPLAY(a_program_that_has_ended_when_its_samples_are_read),
      REPLAY(a_neighbour_is_left_out),
      REPLAY(a_cgroup_that_is_made_during_the_recording_is_included),
      REPLAY(a_debug_file_and_a_perf_map_give_the_missing_names),
      REPLAY(a_library_that_was_replaced_gives_no_false_name),
      REPLAY(a_short_copy_of_the_stack_is_marked),
      REPLAY(kernel_frames_stand_on_the_users),
      REPLAY(each_sample_weighs_its_period),
      REPLAY(samples_that_find_the_ring_full_are_counted),
      REPLAY(a_cpu_that_comes_online_is_sampled));
