// SPDX-License-Identifier: MIT
#include "profile/save.h"

#include "base/text.h"
#include "profile/draft.h"
#include "profile/flame.h"
#include "profile/folded.h"
#include "profile/pprof.h"

#include <string.h>
#include <sys/stat.h>

static const struct {
  const char *name, *ending;
  enum profile_format format;
} formats[] = {
    {"pprof", ".pb.gz", PROFILE_PPROF},    {"pprof", ".pprof", PROFILE_PPROF},
    {"folded", ".folded", PROFILE_FOLDED}, {"svg", ".svg", PROFILE_SVG},
    {"html", ".html", PROFILE_HTML},
};

int profile_format_parse(const char *name, enum profile_format *ret,
                         struct error *error) {
  for (size_t i = 0; i < COUNT_OF(formats); i++) {
    if (strcmp(name, formats[i].name) == 0) {
      *ret = formats[i].format;
      return 0;
    }
  }
  return fail(error, EINVAL,
              "unknown format \"%s\": use pprof, folded, svg or html", name);
}

int profile_format_of(const char *path, enum profile_format *ret,
                      struct error *error) {
  for (size_t i = 0; i < COUNT_OF(formats); i++) {
    if (text_ends_with(path, formats[i].ending)) {
      *ret = formats[i].format;
      return 0;
    }
  }
  return fail(error, EINVAL,
              "\"%s\" must end in .pb.gz, .svg, .html or .folded", path);
}

static int write_as(const struct profile *profile, enum profile_format format,
                    const char *title, FILE *out) {
  if (format == PROFILE_PPROF)
    return pprof_write(profile, out);
  if (format == PROFILE_FOLDED)
    return folded_write(profile, out);

  struct flame flame = {.title = title, .type = profile->default_type};
  return format == PROFILE_HTML ? flame_write_page(profile, flame, out)
                                : flame_write(profile, &flame, out);
}

int profile_write(const struct profile *profile, enum profile_format format,
                  const char *title, FILE *out, struct error *error) {
  int status = write_as(profile, format, title, out);

  if (status == 0 && (fflush(out) != 0 || ferror(out)))
    status = errno ? -errno : -EIO;
  if (status < 0)
    return fail(error, -status, "cannot write the profile: %s",
                strerror(-status));
  return 0;
}

int profile_save(const struct profile *profile, enum profile_format format,
                 const char *title, const char *path, struct error *error) {
  struct file_draft draft;

  int status = draft_open(&draft, path, error);
  if (status < 0)
    return status;
  return draft_close(&draft, write_as(profile, format, title, draft.out),
                     error);
}

int profile_can_save(const char *path, struct error *error) {
  struct file_draft draft;
  struct stat about;

  /* Its reader would take the trial for the end. */
  if (stat(path, &about) == 0 && S_ISFIFO(about.st_mode))
    return 0;

  int status = draft_open(&draft, path, error);
  if (status == 0)
    draft_close(&draft, -ECANCELED, &(struct error){0});
  return status;
}
