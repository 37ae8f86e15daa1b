// SPDX-License-Identifier: MIT
#include "report/digest.h"

#include "base/text.h"
#include "profile/save.h"
#include "unit.h"

TEST(an_event_may_have_a_long_name) {
  static const char event[] =
      "cpu/event=0xa3,umask=0x14,cmask=20,inv=0,edge=0,offcore_rsp=0x10001/u";
  struct profile *profile = profile_new();
  char path[PATH_MAX];
  struct digest *digest;
  struct error error;

  assert_int_equal(profile_add_type(profile, event, "count"), 0);
  assert_int_equal(
      profile_add_sample(profile,
                         &(struct profile_sample){.values = &(int64_t){7}}),
      0);
  text_format(path, sizeof(path), "%s/a.pb.gz", fixture.prefix);
  assert_int_equal(profile_save(profile, PROFILE_PPROF, NULL, path, &error), 0);

  assert_int_equal(digest_files((char *[]){path, path}, 2, &digest, &error), 0);
  assert_string_equal(digest->tracks[0][KIND_CPU].type, event);
  assert_near(digest->tracks[0][KIND_CPU].total, 14);
  digest_free(digest);
  profile_free(profile);
}

SUITE(WITH_FIXTURE(an_event_may_have_a_long_name));
