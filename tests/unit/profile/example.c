// SPDX-License-Identifier: MIT
#include "profile/example.h"

#include "profile/folded.h"
#include "unit.h"

struct profile *example_folded(const char *text) {
  struct profile *profile = NULL;
  struct error error;

  assert_int_equal(folded_parse(text, strlen(text), &profile, &error), 0);
  return profile;
}

struct profile *example_cpu(void) {
  struct profile *profile = profile_new();

  assert_int_equal(profile_add_type(profile, "samples", "count"), 0);
  assert_int_equal(profile_add_type(profile, "cpu", "nanoseconds"), 0);
  assert_int_equal(profile_set_period_type(profile, "cpu", "nanoseconds"), 0);
  assert_int_equal(profile_comment(profile, "%d samples lost", 12), 0);
  profile->time = 1;
  profile->duration = 2000000000;
  profile->period = 10000000;

  uint32_t program = profile_add_mapping(
      profile, &(struct profile_mapping){0x1000, 0x2000, 64, "/bin/x", "ab12"});
  uint32_t kernel = profile_add_mapping(
      profile, &(struct profile_mapping){.file = PROFILE_KERNEL});
  struct profile_line lines[] = {
      {profile_add_function(
           profile, &(struct profile_function){"inlined", "_Z1i", "x.c", 3}),
       4},
      {profile_add_function(profile,
                            &(struct profile_function){.name = "main"}),
       20}};
  uint32_t stack[] = {
      profile_add_frame(profile, kernel, "read"),
      profile_add_location(
          profile, &(struct profile_location){0x1100, program, 2, lines})};
  struct profile_label labels[] = {{.key = PROFILE_PROCESS, .text = "x"},
                                   {.key = "pid", .number = 7}};

  assert_int_equal(
      profile_add_sample(
          profile, &(struct profile_sample){stack, labels,
                                            (int64_t[]){3, 30000000}, 2, 2}),
      0);
  return profile;
}

char *example_written(const struct profile *profile, enum profile_format format,
                      size_t *ret_size) {
  struct error error;
  size_t size;
  char *data;
  FILE *out = open_memstream(&data, &size);

  assert_int_equal(profile_write(profile, format, "title", out, &error), 0);
  fclose(out);
  if (ret_size)
    *ret_size = size;
  return data;
}

void assert_folds_to(const struct profile *profile, const char *wanted) {
  char *text = example_written(profile, PROFILE_FOLDED, NULL);

  assert_string_equal(text, wanted);
  free(text);
}
