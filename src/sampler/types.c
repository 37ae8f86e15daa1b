// SPDX-License-Identifier: MIT
#include "sampler/types.h"

#include <string.h>

const char *const type_names[NR_TYPES] = {"cpu", "faults", "heap", "offcpu",
                                          "allocs"};
const char *const type_titles[NR_TYPES] = {"CPU time", "Page faults",
                                           "Resident memory", "Time blocked",
                                           "New memory still in use"};

enum recording_type type_named(const char *name) {
  enum recording_type type = 0;

  while (type < NR_TYPES && strcmp(name, type_names[type]) != 0)
    type++;
  return type;
}
