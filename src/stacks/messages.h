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
#include "stacks/extras.h"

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
  /*
   * A `struct user_state`, then its `struct code_range`s, its extra and
   * its stack.
   */
  TO_STACKS_SAMPLE,
  /* Empty. It lets go of what has been unused for some sweeps. */
  TO_STACKS_SWEEP,
  /*
   * A `struct user_state` without registers, and its ranges. It looks for
   * Python, and for allocators if the helpers' page says so.
   */
  TO_STACKS_SURVEY,
  /* Empty. The answer shows that all surveys before it are done. */
  TO_STACKS_END_SURVEYS,
};

/* What is known of a range. The opener goes by the name of its file. */
enum range_flag {
  /*
   * It has no file, but lies where that file's code would. `offset` then counts
   * from the address of the file's first byte.
   */
  RANGE_IS_MOVED = 1 << 0,
  RANGE_MAY_BE_PYTHON = 1 << 1,
  RANGE_MAY_BE_JVM = 1 << 2,
  RANGE_MAY_ALLOCATE = 1 << 3,
};

/* A range of a process's addresses that holds code. */
struct code_range {
  uint64_t start, end, offset;
  uint64_t file; /* stands for the file's contents; 0 for a JIT's code */
  uint64_t flags;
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
  uint32_t stack_size, extra_size; /* see extras.h */
  bool in_kernel;
  bool is_after_call; /* the PC is a return address */
  bool has_all_stack; /* the copy is known to reach the end of the stack */
  /* See extras.h. It is 0 if BPF cannot list Python's frames. */
  uint64_t address_space;

  /* The opener fills in the rest, but keeps a thread's name if one is given. */
  struct task_names names;
  uint64_t program;   /* it changes when a process executes a program */
  uint32_t nr_ranges; /* they are sorted */
  uint32_t has_root;  /* its root folder is known, and is not a guess */
};

/* What it answers */

enum {
  FROM_STACKS_READY, /* the first: empty, or else a text with the failure */
  FROM_STACKS_PLACE, /* a `struct place_facts`, then its texts */
  /*
   * A `struct stack_facts`, then for each frame a uint32_t: its place's slot.
   */
  FROM_STACKS_SAMPLE,
  FROM_STACKS_SWEPT,
  FROM_STACKS_SURVEYED,
  /* These two are findings, which come unasked. */
  FROM_STACKS_PYTHON,    /* a `struct python_finding` */
  FROM_STACKS_ALLOCATOR, /* a `struct allocator_finding` */
};

/*
 * A place in the code is described once, and is then known by the number of its
 * slot, until another place is given that slot.
 */
#define PLACE_BITS 14
#define NR_PLACES (1U << PLACE_BITS)

/* Why a place has less than a name and a line, or a less exact one. */
enum name_problem {
  NAMES_COMPLETE,
  NAMES_UNREADABLE,
  NAMES_TOO_LARGE,
  NAMES_PERF_MAP_TOO_LARGE,
  NAMES_LINES_TOO_LARGE,
  NAMES_UNKNOWN_PYTHON,
  NAMES_PYTHON_NEEDS_BPF,
  NAMES_PYTHON_EMBEDDED,
  NAMES_MEMORY_UNREADABLE,
  NAMES_UNKNOWN_JVM,
  NAMES_INLINING_INEXACT,
  NR_NAME_PROBLEMS
};

#define PLACE_MAX_LINES 64
#define PLACE_NAME_SIZE 400 /* of an inlined function, and of a source file */

/* After these texts, each line has two: its function and its source file. */
enum { PLACE_FILE, PLACE_BUILD_ID, PLACE_SYMBOL, PLACE_TEXTS };

struct place_facts {
  uint64_t address;              /* of its function in the file, or 0 */
  uint64_t start, limit, offset; /* of the file's code */
  uint32_t slot;
  uint8_t problem;
  uint8_t is_program; /* the file is not a library */
  uint16_t nr_lines;
  uint32_t lines[PLACE_MAX_LINES]; /* their numbers: see source.h */
};

struct stack_facts {
  struct task_names names;
  uint32_t is_whole; /* it reaches the outermost frame */
  uint32_t problem;  /* of the process as a whole */
};

/* Where the BPF program finds the frames of a Python process. */
struct python_finding {
  uint64_t address_space;
  struct python_walk walk;
};

#define MAX_ALLOCATOR_FUNCTIONS 40

/* The functions of one file that allocate and free. */
struct allocator_finding {
  int32_t pid;
  uint32_t count;
  uint64_t address, inode; /* where the process has the file, and which it is */
  uint64_t offsets[MAX_ALLOCATOR_FUNCTIONS]; /* in the file */
  uint64_t kinds[MAX_ALLOCATOR_FUNCTIONS];   /* enum allocator_function */
};

/* What it asks the opener for */

enum file_kind {
  FILE_BINARY,
  FILE_DEBUG_IN_ROOT, /* in the root folder of the process */
  FILE_DEBUG_ON_HOST,
  FILE_DEBUG_FROM_SERVER, /* the path is a build id */
  FILE_PERF_MAP,
  FILE_MEMORY, /* /proc/PID/mem */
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
