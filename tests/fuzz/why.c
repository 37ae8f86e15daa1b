// SPDX-License-Identifier: MIT
/* The diagnosis: any evidence has an answer, and any profile has its places. */
#include "fuzz.h"

#include "profile/load.h"
#include "unit/why/stored.h"
#include "why/places.h"
#include "why/print.h"
#include "why/rules.h"

#include <string.h>

static void explain(const struct evidence *evidence) {
  struct diagnosis diagnosis;
  yajl_val answer = NULL;
  char *text = NULL;
  size_t size;

  diagnose(evidence, &diagnosis);
  for (size_t i = 0; i < diagnosis.nr_causes; i++)
    HOLDS(diagnosis.causes[i].share > 0 && diagnosis.causes[i].share <= 1);

  FILE *out = open_memstream(&text, &size);
  HOLDS(out && why_print_json(evidence, out) == 0 && fclose(out) == 0);
  HOLDS(json_parse(text, &answer, &(struct error){0}) == 0);
  HOLDS(!strchr(json_get_string(answer, "text"), '\033'));
  yajl_tree_free(answer);
  free(text);
}

static void stored_evidence(char *input, size_t size) {
  yajl_val object;

  (void)size;
  if (json_parse(input, &object, &(struct error){0}) < 0)
    return;

  struct evidence *evidence = evidence_of_json(object);
  explain(evidence);
  free(evidence);
  yajl_tree_free(object);
}

static void places(char *input, size_t size) {
  struct evidence *evidence = evidence_new();
  struct profile *profile = NULL;

  HOLDS(evidence);
  if (profile_parse(input, size, &profile, &(struct error){0}) == 0 &&
      profile->nr_types) {
    evidence->seconds = 1;
    evidence->nr_earlier = 1;
    HOLDS(places_find(profile, 1e-9, evidence->activities) == 0);
    HOLDS(places_weigh(profile, evidence->activities,
                       evidence->earlier->shares) == 0);
    explain(evidence);
  }
  profile_free(profile);
  free(evidence);
}

const struct fuzzer why_fuzzers[] = {
    {"evidence", stored_evidence,
     .seed =
         "{\"target\": \"a\", \"argument\": \"/a\", \"seconds\": 5, "
         "\"running\": 0.5, "
         "\"waiting\": 0.9, \"waiting_others\": 0.5, \"limited\": 0.4, "
         "\"allowed_cpus\": 1, "
         "\"memory_some\": 0.1, \"io_some\": 0.3, \"has_wait_profile\": true, "
         "\"cycles\": 3, \"instructions\": 1, \"cache_misses\": 1, "
         "\"neighbours\": [{\"name\": \"b\", \"caused\": 0.5}], "
         "\"earlier\": [{\"seconds_ago\": 60, \"time\": 2, \"count\": 90, "
         "\"shares\": [0]}], "
         "\"activities\": {\"running\": {\"time\": 1, \"count\": 99, "
         "\"places\": "
         "[{\"function\": \"f\", \"time\": 1, \"count\": 99}]}, \"lock\": "
         "{\"time\": 2, \"places\": "
         "[{\"function\": \"g\", \"time\": 2, \"count\": 3, \"dedicated\": "
         "1}]}}}"},
    {"places", places,
     .seed = "main;parse.isra.0;memcpy 30\nmain;fill;handle_mm_fault_[k] 9\n"},
    {0},
};
