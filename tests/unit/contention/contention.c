// SPDX-License-Identifier: MIT
#include "contention/internal.h"

#include "base/text.h"
#include "feed.h"
#include "unit.h"

#define MAX_ACTORS 24

/* What a target does in an interval. With no CPUs it is absent. */
struct actor {
  double cpus, cpi, references, miss_share; /* references per instruction */
  double bandwidth, occupancy;              /* 0: there is no RDT */
  double waiting, throttled;
};

static const struct actor calm = {1, 1, 0.02, 0.25, 0, 0, 0, 0};
static const struct actor hog = {1, 3, 0.06, 0.9, 0, 0, 0, 0};
static const struct actor absent;

/* The first target is the victim. */
struct scene {
  struct feed feed;
  struct actor actors[MAX_ACTORS];
  unsigned tick;
  size_t warnings, ends;
  struct finding last;
};

static void begin(struct scene *scene, bool has_pmu,
                  const struct contention_settings *settings,
                  const char *const *names) {
  *scene = (struct scene){.actors = {calm}};
  feed_init(&scene->feed, settings, has_pmu, names);
}

#define BEGIN(scene, has_pmu, ...)                                             \
  begin(scene, has_pmu, &CONTENTION_DEFAULTS,                                  \
        (const char *const[]){__VA_ARGS__, NULL})

static void act(struct feed *feed, const struct actor *actor, double noise) {
  double instructions = 2e9 * actor->cpus / actor->cpi * noise;
  double references = instructions * actor->references;

  feed_value(feed, IN_CPUS, actor->cpus);
  feed_value(feed, IN_CPU_SOME, actor->waiting);
  feed_value(feed, IN_CPU_FULL, actor->waiting);
  feed_value(feed, IN_THROTTLED, actor->throttled);
  if (!feed->has_pmu)
    return;
  feed_value(feed, IN_CPI, actor->cpi / noise);
  feed_value(feed, IN_INSTRUCTIONS, instructions);
  if (actor->references > 0) {
    feed_value(feed, IN_REFERENCES, references);
    feed_value(feed, IN_MISSES, references * actor->miss_share);
  }
  if (actor->bandwidth > 0) {
    feed_value(feed, IN_BANDWIDTH, actor->bandwidth);
    feed_value(feed, IN_OCCUPANCY, actor->occupancy);
  }
}

static void play(struct scene *scene, int intervals) {
  struct feed *feed = &scene->feed;
  size_t count;

  while (intervals--) {
    feed_begin(feed);
    scene->tick++;
    for (unsigned i = 0; feed->names[i]; i++)
      if (scene->actors[i].cpus > 0) {
        feed_target(feed, feed->names[i]);
        act(feed, &scene->actors[i], 1 + 0.03 * sin(scene->tick * (2.1 + i)));
      }
    feed_end(feed);

    const struct finding *found = contention_findings(feed->contention, &count);
    for (size_t i = 0; i < count; i++) {
      scene->last = found[i];
      *(found[i].kind == FOUND_VICTIM ? &scene->warnings : &scene->ends) += 1;
    }
  }
}

/* NaN if the last read does not have it. */
static double value_of(const struct scene *scene, const char *target,
                       const char *label) {
  const struct snapshot *snapshot = &scene->feed.snapshot;

  ARRAY_FOREACH (value, &snapshot->values)
    if (strcmp(value_target(snapshot, value), target) == 0 &&
        strcmp(value->series->label, label) == 0)
      return value->number;
  return NAN;
}

static void end_with(struct scene *scene, size_t warnings,
                     const char *suspect) {
  assert_int_equal(scene->warnings, warnings);
  assert_string_equal(scene->last.suspects[0].name, suspect);
  feed_done(&scene->feed);
}

static void attack(struct scene *scene, size_t attacker, int intervals) {
  scene->actors[0].cpi = 2;
  scene->actors[attacker] = hog;
  play(scene, intervals);
}

static void relent(struct scene *scene, size_t attacker, int intervals) {
  scene->actors[0] = calm;
  scene->actors[attacker] = absent;
  play(scene, intervals);
}

TEST(an_episode_is_told_once_with_its_suspect_and_ends) {
  struct scene scene;
  char text[256];

  BEGIN(&scene, true, "web", "hog", "steady");
  scene.actors[2] = hog;
  scene.actors[2].cpus = 8;
  play(&scene, 50);
  assert_true(fabs(value_of(&scene, "web", "contention-slowdown") - 1) < 0.05);
  assert_true(isnan(value_of(&scene, "web", "contention-victim")));
  attack(&scene, 1, 4);
  assert_int_equal(scene.warnings, 0);
  play(&scene, 1);
  finding_describe(&scene.last, text, sizeof(text));
  assert_string_equal(text, "web is slowed: CPI 1.99, 99% above its 1.00; "
                            "suspect hog, score 1.00 by cache misses");

  /* Long after the window has nothing usual left in it. */
  play(&scene, 1000);
  assert_true(value_of(&scene, "web", "contention-slowdown") > 1.9);
  assert_near(value_of(&scene, "web", "contention-victim"), 1);
  assert_true(value_of(&scene, "hog", "contention-suspect") > 0.95);
  assert_true(isnan(value_of(&scene, "steady", "contention-suspect")));

  relent(&scene, 1, 29);
  assert_int_equal(scene.ends, 0);
  play(&scene, 1);
  assert_int_equal(scene.ends, 1);
  assert_int_equal(scene.last.kind, FOUND_END);
  assert_true(value_of(&scene, "web", "contention-victim") == 0);
  assert_true(value_of(&scene, "hog", "contention-suspect") == 0);
  play(&scene, 1);
  assert_true(isnan(value_of(&scene, "hog", "contention-suspect")));
  end_with(&scene, 1, "");
}

TEST(a_suspect_that_has_left_is_no_longer_blamed) {
  struct scene scene;

  BEGIN(&scene, true, "web", "hog");
  play(&scene, 50);
  attack(&scene, 1, 10);
  scene.actors[1] = absent;
  play(&scene, 29);
  assert_true(value_of(&scene, "hog", "contention-suspect") > 0.7);
  play(&scene, 1);
  assert_true(value_of(&scene, "hog", "contention-suspect") == 0);
  play(&scene, 1);
  assert_true(isnan(value_of(&scene, "hog", "contention-suspect")));
  assert_near(value_of(&scene, "web", "contention-victim"), 1);
  end_with(&scene, 1, "hog");
}

TEST(an_episode_becomes_the_baseline_only_after_its_time) {
  struct scene scene;

  BEGIN(&scene, true, "web", "hog");
  play(&scene, 50);
  attack(&scene, 1, 2164);
  assert_int_equal(scene.ends, 0);
  play(&scene, 100);
  assert_int_equal(scene.last.kind, FOUND_NEW_NORMAL);
  assert_true(fabs(value_of(&scene, "web", "contention-slowdown") - 1) < 0.05);
  end_with(&scene, 1, "");
}

TEST(stray_values_do_not_move_a_baseline) {
  struct scene scene;

  BEGIN(&scene, true, "web", "hog");
  for (int i = 0; i < 20; i++) {
    scene.actors[0].cpi = 50;
    play(&scene, 1);
    relent(&scene, 1, 9);
  }
  play(&scene, 30);
  attack(&scene, 1, 5);
  assert_true(fabs(scene.last.baseline - 1) < 0.03);
  end_with(&scene, 1, "hog");
}

TEST(when_nobody_lines_up_nobody_is_blamed) {
  struct scene scene;
  char text[256];

  BEGIN(&scene, true, "web", "steady", "early");
  scene.actors[1] = hog;
  play(&scene, 35);
  scene.actors[2] = hog;
  play(&scene, 15);
  scene.actors[0].cpi = 2;
  play(&scene, 30);
  finding_describe(&scene.last, text, sizeof(text));
  assert_contains(text, "no other target lines up");
  end_with(&scene, 1, "");
}

TEST(ancestors_and_descendants_are_no_suspects) {
  for (size_t other = 1; other <= 4; other++) {
    struct scene scene;

    BEGIN(&scene, true, "a_web", "root", "a", "a_web_x", "a_webx");
    play(&scene, 50);
    attack(&scene, other, 30);
    end_with(&scene, 1, other == 4 ? "a_webx" : "");
  }
}

TEST(a_fellow_victim_is_no_suspect) {
  struct scene scene;

  BEGIN(&scene, true, "web", "db");
  scene.actors[0] = scene.actors[1] = calm;
  play(&scene, 50);
  for (size_t i = 0; i < 2; i++)
    scene.actors[i] = (struct actor){2, 2, 0.02, 0.9, 0, 0, 0, 0};
  play(&scene, 30);
  end_with(&scene, 2, "");
}

TEST(of_two_that_line_up_the_larger_is_named) {
  struct scene scene;

  BEGIN(&scene, true, "web", "small", "large");
  play(&scene, 50);
  scene.actors[1] = hog;
  scene.actors[1].cpus = 0.3;
  attack(&scene, 2, 30);
  end_with(&scene, 1, "large");
}

TEST(a_suspect_is_judged_by_the_best_measure_that_it_has) {
  static const struct actor attackers[NR_MEASURES] = {
      [BY_BANDWIDTH] = {1, 3, 0.06, 0.9, 1e9, 0, 0, 0},
      [BY_OCCUPANCY] = {1, 3, 0.06, 0.9, 1e8, 1e7, 0, 0},
      [BY_MISSES] = {1, 3, 0.06, 0.9, 0, 0, 0, 0},
      [BY_CPUS] = {1, 3, 0, 0, 0, 0, 0, 0},
  };

  for (enum measure measure = 0; measure < NR_MEASURES; measure++) {
    struct scene scene;

    BEGIN(&scene, true, "web", "hog");
    scene.actors[1] = attackers[measure];
    scene.actors[1].cpus = 0.1;
    scene.actors[1].bandwidth = attackers[measure].bandwidth > 0 ? 1e8 : 0;
    scene.actors[1].occupancy /= 10;
    play(&scene, 50);
    scene.actors[0].cpi = 2;
    scene.actors[1] = attackers[measure];
    play(&scene, 5);
    assert_int_equal(scene.last.measure, measure);
    end_with(&scene, 1, "hog");
  }
}

TEST(its_own_new_work_or_load_is_no_contention) {
  static const struct actor changes[] = {{1, 2, 0.05, 0.25, 0, 0, 0, 0},
                                         {6, 2, 0.02, 0.25, 0, 0, 0, 0}};

  for (size_t i = 0; i < COUNT_OF(changes); i++) {
    struct scene scene;

    BEGIN(&scene, true, "web", "sidecar");
    play(&scene, 50);
    scene.actors[0] = changes[i];
    scene.actors[1] = hog;
    play(&scene, 40);
    assert_true(value_of(&scene, "web", "contention-slowdown") < 1.05);
    end_with(&scene, 0, "");
  }
}

TEST(a_victim_that_changes_has_not_recovered) {
  static const struct actor changes[] = {{1, 2, 0.05, 0.25, 0, 0, 0, 0},
                                         {6, 2, 0.02, 0.25, 0, 0, 0, 0}};

  for (size_t i = 0; i < COUNT_OF(changes); i++) {
    struct scene scene;

    BEGIN(&scene, true, "web", "hog");
    play(&scene, 50);
    attack(&scene, 1, 100);
    scene.actors[0] = changes[i];
    play(&scene, 200);
    assert_int_equal(scene.ends, 0);
    assert_true(value_of(&scene, "web", "contention-slowdown") > 1.9);

    scene.actors[1] = absent;
    play(&scene, 100);
    assert_int_equal(scene.last.kind, FOUND_NEW_NORMAL);
    assert_true(value_of(&scene, "web", "contention-slowdown") < 1.05);
    end_with(&scene, 1, "");
  }
}

TEST(bursts_convince_even_where_the_work_looks_different) {
  struct scene scene;

  BEGIN(&scene, true, "web", "hog");
  play(&scene, 50);
  for (int i = 0; i < 10; i++) {
    scene.actors[0].references = 0.05;
    attack(&scene, 1, 3);
    relent(&scene, 1, 3);
  }
  end_with(&scene, 1, "hog");
}

TEST(a_target_that_hardly_runs_is_not_judged) {
  struct scene scene;

  BEGIN(&scene, true, "web", "hog");
  play(&scene, 50);
  scene.actors[0].cpus = 0.2;
  attack(&scene, 1, 30);
  assert_true(isnan(value_of(&scene, "web", "contention-slowdown")));
  end_with(&scene, 0, "");
}

TEST(a_baseline_outlasts_idling_and_an_episode_ends_with_its_victim) {
  struct scene scene;

  BEGIN(&scene, true, "web", "hog");
  play(&scene, 50);
  scene.actors[0] = absent;
  play(&scene, 1000);
  relent(&scene, 1, 5);
  attack(&scene, 1, 5);
  scene.actors[0] = scene.actors[1] = absent;
  play(&scene, 30);
  assert_int_equal(scene.ends, 1);
  assert_int_equal(scene.last.kind, FOUND_UNKNOWN);
  play(&scene, 8640);
  assert_int_equal(scene.feed.contention->targets.count, 0);
  end_with(&scene, 1, "");
}

TEST(without_a_pmu_waiting_counts_unless_it_is_throttling) {
  for (int throttled = 0; throttled <= 1; throttled++) {
    struct scene scene;
    char text[256];

    BEGIN(&scene, false, "web", "hog");
    play(&scene, 50);
    /* Starved below MinCPUs. */
    scene.actors[0] = (struct actor){0.2, 1, 0, 0, 0, 0, 80, 0.8 * throttled};
    scene.actors[1] = hog;
    play(&scene, 30);
    finding_describe(&scene.last, text, sizeof(text));
    if (!throttled)
      assert_string_equal(text, "web is slowed: CPU pressure 80%, usually 0%; "
                                "suspect hog, score 1.00 by CPU use");
    end_with(&scene, !throttled, throttled ? "" : "hog");
  }
}

TEST(many_victims_take_turns_and_all_get_their_suspect) {
  char texts[MAX_ACTORS][8];
  const char *names[MAX_ACTORS + 1] = {0};
  struct scene scene;

  for (size_t i = 0; i < MAX_ACTORS; i++) {
    text_format(texts[i], sizeof(texts[i]), "t%zu", i);
    names[i] = texts[i];
  }
  begin(&scene, true, &CONTENTION_DEFAULTS, names);
  for (int cpi = 1; cpi <= 2; cpi++) {
    for (size_t i = 1; i < MAX_ACTORS; i++) {
      scene.actors[i] = calm;
      scene.actors[i].cpi = cpi;
    }
    scene.actors[0] = cpi == 2 ? hog : absent;
    play(&scene, cpi == 2 ? 7 : 50);
  }
  end_with(&scene, MAX_ACTORS - 1, "t0");
}

TEST(targets_that_come_and_go_take_bounded_memory) {
  struct feed feed;
  char name[16];

  feed_init(&feed, &CONTENTION_DEFAULTS, true, (const char *const[]){NULL});
  for (int read = 0; read < 100; read++) {
    feed_begin(&feed);
    for (int i = 0; i < 200; i++) {
      text_format(name, sizeof(name), "job%d-%d", read, i);
      feed_target(&feed, name);
      act(&feed, &calm, 1);
    }
    feed_end(&feed);
    assert_in_range(feed.contention->targets.count, 1, 2000);
  }
  feed_done(&feed);
}

TEST(the_longest_names_leave_room_for_the_suspect) {
  struct finding finding = {.signal = SIGNAL_CPI,
                            .slowdown = 2,
                            .nr_suspects = 1,
                            .suspects[0].score = 1};
  char text[256];

  memset(finding.victim, 'v', NAME_SIZE - 1);
  memset(finding.suspects[0].name, 's', NAME_SIZE - 1);
  finding_describe(&finding, text, sizeof(text));
  assert_contains(text, finding.suspects[0].name);
  assert_contains(text, "score 1.00 by memory bandwidth");
}

SUITE(PLAIN(an_episode_is_told_once_with_its_suspect_and_ends),
      PLAIN(a_suspect_that_has_left_is_no_longer_blamed),
      PLAIN(an_episode_becomes_the_baseline_only_after_its_time),
      PLAIN(stray_values_do_not_move_a_baseline),
      PLAIN(when_nobody_lines_up_nobody_is_blamed),
      PLAIN(ancestors_and_descendants_are_no_suspects),
      PLAIN(a_fellow_victim_is_no_suspect),
      PLAIN(of_two_that_line_up_the_larger_is_named),
      PLAIN(a_suspect_is_judged_by_the_best_measure_that_it_has),
      PLAIN(its_own_new_work_or_load_is_no_contention),
      PLAIN(a_victim_that_changes_has_not_recovered),
      PLAIN(bursts_convince_even_where_the_work_looks_different),
      PLAIN(a_target_that_hardly_runs_is_not_judged),
      PLAIN(a_baseline_outlasts_idling_and_an_episode_ends_with_its_victim),
      PLAIN(without_a_pmu_waiting_counts_unless_it_is_throttling),
      PLAIN(many_victims_take_turns_and_all_get_their_suspect),
      PLAIN(targets_that_come_and_go_take_bounded_memory),
      PLAIN(the_longest_names_leave_room_for_the_suspect));
