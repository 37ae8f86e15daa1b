// SPDX-License-Identifier: MIT
/*
 * Python's frames. They are on the heap and change all the time, so the BPF
 * program lists them with each sample. This tells it where to look, and puts
 * the frames between the native ones.
 */
#ifndef CGPERF_STACKS_PYTHON_H
#define CGPERF_STACKS_PYTHON_H

#include "stacks/walk.h"

#define PYTHON_LOOP "_PyEval_EvalFrameDefault" /* which runs the bytecode */

struct python_build;

/* What a parsed file says about the interpreter in it. NULL without memory. */
const struct python_build *python_build_of(struct library *library,
                                           struct code_file *file);

/* The role of an address in that file. `symbol` and `build` may be NULL. */
enum site_role python_role(const struct python_build *build,
                           const struct binary *binary, uint64_t address,
                           const char *symbol);

/*
 * If the process is a Python that we know, adds a FROM_STACKS_PYTHON message.
 */
void python_announce(struct walk *walk);

/*
 * Call it after the native walk, which `is_whole` or not. `stack` is NULL if
 * the sample has no Python frames. Returns false if some frames are left out.
 */
bool python_add_frames(struct walk *walk, const struct python_stack *stack,
                       bool is_whole);

#endif
