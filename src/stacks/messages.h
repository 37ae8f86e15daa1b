// SPDX-License-Identifier: MIT
/*
 * What the stacks helper reads and writes. Samples come to it from the opener,
 * and its answers go to the sampler, in the same order. It cannot open files,
 * so it asks the opener for them on a third socket.
 */
#ifndef CGPERF_STACKS_MESSAGES_H
#define CGPERF_STACKS_MESSAGES_H

#include "base/child.h"
#include "stacks/arch.h"

#include <limits.h>

#define COMM_SIZE 64
#define MAX_USER_FRAMES 1024
#define MAX_HELPER_MESSAGE ((size_t)64 << 20)

/* Both helpers get these descriptors. */
enum {
  FD_INPUT = HELPER_FIRST_FD,
  FD_OUTPUT,
  FD_FILES, /* for questions about files, and their answers */
  FD_PAGE,  /* see hazards.h */
  FD_HOST,  /* the host's root folder, for the opener alone */
};

/* What it is sent */

enum {
  /* A `struct user_state`, its `struct code_range`s, and then the stack. */
  TO_STACKS_SAMPLE,
  /* Empty. It lets go of what has been unused for some sweeps. */
  TO_STACKS_SWEEP,
};

/* A range of a process's addresses that holds code. */
struct code_range {
  uint64_t start, end, offset;
  uint64_t file; /* stands for the file's contents; 0 for a JIT's code */
};

struct task_names {
  char process[COMM_SIZE], thread[COMM_SIZE];
};

enum user_mode { USER_NONE, USER_32_BITS, USER_64_BITS };

/* The user half of a sample. */
struct user_state {
  uint64_t registers[NR_REGISTERS];
  uint64_t mode; /* a kernel thread has none */
  int32_t pid, tid;
  uint32_t stack_size, in_kernel;

  /* The opener fills in the rest, but keeps a thread's name that it is given.
   */
  struct task_names names;
  uint64_t program;   /* it changes when a process executes a program */
  uint32_t nr_ranges; /* they are sorted */
  uint32_t has_root;  /* its root folder is known, and is not a guess */
};

/* What it answers */

enum {
  FROM_STACKS_READY,  /* the first: empty, or else a text with the failure */
  FROM_STACKS_PLACE,  /* a `struct place_facts`, then PLACE_TEXTS texts */
  FROM_STACKS_FRAME,  /* a uint32_t: the next frame is at this slot's place */
  FROM_STACKS_NAME,   /* a text: the next frame has only this name */
  FROM_STACKS_SAMPLE, /* a `struct stack_facts`, after its frames */
  FROM_STACKS_SWEPT,
};

/*
 * A place in the code is described once, and is then known by the number of its
 * slot, until another place is given that slot.
 */
#define PLACE_BITS 14
#define NR_PLACES (1U << PLACE_BITS)

/* Why some names are missing. */
enum name_problem {
  NAMES_COMPLETE,
  NAMES_UNREADABLE,
  NAMES_TOO_LARGE,

  NAMES_PERF_MAP_TOO_LARGE,
  NR_NAME_PROBLEMS
};

enum { PLACE_NAME, PLACE_SYMBOL, PLACE_FILE, PLACE_BUILD_ID, PLACE_TEXTS };

struct place_facts {
  uint64_t address;              /* of its function in the file, or 0 */
  uint64_t start, limit, offset; /* of the file's code */
  uint32_t slot;
  uint16_t problem;
  uint16_t is_program; /* the file is not a library */
};

struct stack_facts {
  struct task_names names;
  uint32_t is_whole; /* it reaches the outermost frame */
  uint32_t perf_map_is_cut;
};

/* What it asks the opener for */

enum file_kind {
  FILE_BINARY,
  FILE_DEBUG_IN_ROOT, /* in the root folder of the process */
  FILE_DEBUG_ON_HOST,
  FILE_PERF_MAP
};

struct file_question {
  uint64_t file; /* a binary, also when its debug file is asked for */
  uint32_t kind;
  int32_t pid;
  char path[PATH_MAX]; /* of a debug file */
};

/* What tells whether a file has been written to. */
struct file_version {
  int64_t size, seconds, nanoseconds;
};

/* A descriptor comes with it if the file is within reach. */
struct file_answer {
  /* These describe a binary. */
  uint64_t device, inode;
  struct file_version version;
  char path[PATH_MAX];
};

#endif
