// SPDX-License-Identifier: MIT
#include "profile/load.h"

#include "base/file.h"
#include "base/text.h"
#include "profile/folded.h"
#include "profile/gunzip.h"
#include "profile/pprof.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define HEAD_BYTES 4096 /* are enough to tell a format by */

#define CONVERT "; convert it: "
#define FOLD_PERF_SCRIPT "stackcollapse-perf.pl"

/* The first that fits names the file. A mark is at the start, or anywhere. */
static const struct {
  const char *start, *anywhere, *what;
} foreign_formats[] = {
    {"PERFILE2", NULL,
     "perf's perf.data" CONVERT "perf script -i FILE | " FOLD_PERF_SCRIPT
     " >FILE.folded"},
    {"FLR", NULL,
     "a Java Flight Recorder (JFR) file" CONVERT
     "jfrconv --cpu -o collapsed FILE FILE.folded"},
    {"\xff\xfe", NULL,
     "text in UTF-16" CONVERT "iconv -f UTF-16 -t UTF-8 FILE >FILE.folded"},
    {"\xfe\xff", NULL,
     "text in UTF-16" CONVERT "iconv -f UTF-16 -t UTF-8 FILE >FILE.folded"},
    {"\x28\xb5\x2f\xfd", NULL, "compressed with zstd; unpack it: unzstd FILE"},
    {"\xfd"
     "7zXZ",
     NULL, "compressed with xz; unpack it: unxz FILE"},
    {"BZh", NULL, "compressed with bzip2; unpack it: bunzip2 FILE"},
    {"PK\x03\x04", NULL, "a zip archive; unpack it: unzip FILE"},
    {"go 1.", " trace",
     "a Go execution trace" CONVERT
     "go tool trace -pprof=sched FILE >FILE.pb.gz"},
    {"heap profile:", NULL,
     "pprof's old text format" CONVERT
     "go tool pprof -proto PROGRAM FILE >FILE.pb.gz"},
    {"gmon", NULL,
     "gprof's gmon.out, which has no stacks; record with \"cgperf profile "
     "run\""},
    {NULL, "\nevents: ",
     "Callgrind's output, which has no stacks; record with \"cgperf profile "
     "run\""},
    {"{", "speedscope",
     "speedscope's JSON" CONVERT "jq -r '.shared.frames as $f | .profiles[] | "
     "[.samples, .weights] | transpose[] | "
     "(.[0] | map($f[.].name) | join(\";\")) + \" \\(.[1])\"' FILE "
     ">FILE.folded"},
    {"{", "\"traceEvents\"",
     "a Chrome trace" CONVERT
     "stackcollapse-chrome-tracing.py FILE >FILE.folded"},
    {"{", "\"callFrame\"",
     "a V8 .cpuprofile" CONVERT
     "jq -r 'INDEX(.nodes[]; .id) as $n | ([.nodes[] | {key: "
     "\"\\(.children[]?)\", value: .id}] | from_entries) as $up | "
     ".samples[] | [recurse($up[\"\\(.)\"] // empty) | "
     "$n[\"\\(.)\"].callFrame.functionName] | "
     "reverse | join(\";\") + \" 1\"' FILE >FILE.folded"},
    {"{", NULL,
     "JSON; have its tool write pprof, or folded (\"collapsed\") stacks"},
    {"<", NULL,
     "a picture or a page, such as a flame graph; give the pprof or folded "
     "file that it was drawn from"},
    {NULL, ": \n\t",
     "the output of perf script" CONVERT FOLD_PERF_SCRIPT " FILE >FILE.folded"},
};

/* Replaces the error, if the bytes are of a format that we know. */
static void name_format(const char *data, size_t size, struct error *error) {
  char head[HEAD_BYTES + 1];

  size = MIN(size, HEAD_BYTES);
  for (size_t i = 0; i < size; i++)
    head[i] = (char)(data[i] ? data[i] : ' ');
  head[size] = '\0';
  for (size_t i = 0; i < COUNT_OF(foreign_formats); i++) {
    const char *start = foreign_formats[i].start;
    const char *anywhere = foreign_formats[i].anywhere;

    if ((!start || text_after(head + text_mark_length(head), start)) &&
        (!anywhere || strstr(head, anywhere))) {
      fail(error, EINVAL, "this is %s", foreign_formats[i].what);
      return;
    }
  }
}

/* pprof is full of small numbers, which text has no use for. */
static bool is_text(const char *data, size_t size) {
  for (size_t i = 0; i < MIN(size, HEAD_BYTES); i++)
    if ((unsigned char)data[i] < '\t')
      return false;
  return true;
}

static int parse_unpacked(const char *data, size_t size, struct profile **ret,
                          struct error *error) {
  struct profile *profile = NULL;
  int status = is_text(data, size) && size
                   ? folded_parse(data, size, &profile, error)
                   : pprof_parse(data, size, &profile, error);

  if (status == -EINVAL)
    name_format(data, size, error);
  if (status == 0 && is_text(data, size) && !profile->samples.count) {
    profile_free(profile);
    return fail(error, EINVAL, "empty, and so not a profile");
  }
  if (status == 0)
    *ret = profile;
  return status;
}

int profile_parse(const char *data, size_t size, struct profile **ret,
                  struct error *error) {
  bytes_t plain = {0};

  if (!is_gzip(data, size))
    return parse_unpacked(data, size, ret, error);

  int status = gunzip(data, size, PPROF_MAX_BYTES, &plain, error);
  if (status == 0)
    status = parse_unpacked((char *)plain.items, plain.count, ret, error);
  free(plain.items);
  return status;
}

/* A perf.data is often too large for us, but its size is not what is wrong. */
static void name_format_of_large_file(const char *path, struct error *error) {
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  char head[HEAD_BYTES];

  if (fd < 0)
    return;
  if (read(fd, head, sizeof(head)) == sizeof(head))
    name_format(head, sizeof(head), error);
  close(fd);
}

int profile_load(const char *path, struct profile **ret, struct error *error) {
  size_t size;
  char *data;

  int status =
      file_read_bytes(AT_FDCWD, path, PPROF_MAX_BYTES, &data, &size, error);
  if (status == 0) {
    status = profile_parse(data, size, ret, error);
    free(data);
  } else if (status == -EFBIG) {
    name_format_of_large_file(path, error);
  }
  return status < 0 ? fail_in(error, status, "%s", path) : 0;
}
