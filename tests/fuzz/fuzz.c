// SPDX-License-Identifier: MIT
/*
 * CGPERF_FUZZ names the parser; without it, the names are listed.
 * CGPERF_FUZZ_FOLDER is where the seed and the fake host go.
 */
#include "fuzz.h"

#include "base/array.h"
#include "base/text.h"
#include "cgroup/name.h"

#include <string.h>
#include <sys/stat.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct host fake;
static const struct fuzzer *chosen;

static FILE *create(const char *folder, const char *path) {
  char full[2 * PATH_MAX];

  text_format(full, sizeof(full), "%s/%s", folder, path);
  FILE *file = fopen(full, "w");
  for (char *slash = full; !file && (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(full, 0755);
    *slash = '/';
  }
  file = file ? file : fopen(full, "w");
  HOLDS(file);
  return file;
}

void fake_bytes(const char *path, const void *bytes, size_t size) {
  FILE *file = create(fake.prefix, path);

  HOLDS(fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

void fake_file(const char *path, const char *text) {
  fake_bytes(path, text, strlen(text));
}

bool could_be_cgroup_path(const char *path) {
  return *path == '/' && strlen(path) < PATH_MAX && !strstr(path, "//") &&
         (!path[1] || !text_ends_with(path, "/"));
}

void check_target_name(const char *name) {
  HOLDS(text_is_made_of(name, NAME_CHARACTERS) && strlen(name) < NAME_SIZE);
  HOLDS(strcmp(name, NAME_SELF) != 0 && strcmp(name, NAME_HOST) != 0);
}

char *next_part(char **rest) {
  static char nothing[1];

  return *rest ? strsep(rest, "\f") : nothing;
}

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  const struct fuzzer *const lists[] = {text_fuzzers,    file_fuzzers,
                                        profile_fuzzers, elf_fuzzers,
                                        runtime_fuzzers, why_fuzzers};
  const char *name = getenv("CGPERF_FUZZ"),
             *folder = getenv("CGPERF_FUZZ_FOLDER");
  struct error error;

  (void)argc;
  (void)argv;
  for (size_t i = 0; i < COUNT_OF(lists); i++) {
    for (const struct fuzzer *fuzzer = lists[i]; fuzzer->name; fuzzer++) {
      if (!name)
        puts(fuzzer->name);
      else if (strcmp(name, fuzzer->name) == 0)
        chosen = fuzzer;
    }
  }
  if (!name)
    exit(0);
  HOLDS(chosen && folder && host_open(&fake, folder, &error) == 0);

  FILE *seed = create(folder, "corpus/seed");
  if (chosen->seed)
    fputs(chosen->seed, seed);
  else
    chosen->write_seed(seed);
  return fclose(seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *input = malloc(size + 1);

  HOLDS(input);
  memcpy(input, data, size);
  input[size] = '\0';
  chosen->run(input, size);
  free(input);
  return 0;
}
