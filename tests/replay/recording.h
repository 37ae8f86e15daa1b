// SPDX-License-Identifier: MIT
/*
 * Plays the stored recording of recordings/program.c to the real sampler, on
 * the scripted machine. recordings/capture describes the files.
 */
#ifndef CGPERF_REPLAY_RECORDING_H
#define CGPERF_REPLAY_RECORDING_H

#include "replay/kernel/rings.h"
#include "sampler/sampler.h"

#define RECORDED_SAMPLES 11

/*
 * Boots the machine, and puts the program and its stripped library in /opt.
 * Returns the task that will run it. Skips the test on other architectures.
 */
struct task *recording_prepare(const char *cgroup);

/* Copies one of the stored files to a path in the fixture. */
void recording_install(const char *name, const char *path);

/* Plays the records that remain, or only those before the next sample. */
void recording_play(void);
void recording_play_start(void);

/* The latest sample that was played. */
extern struct raw_sample recorded_sample;

/* Starts a sampler for one cgroup. */
int recording_start(const char *cgroup, struct sampling sampling,
                    struct sampler **ret);

/* Gives a sampler other cgroups, whose paths stand between spaces. */
int recording_set_scope(struct sampler *sampler, const char *cgroups);

/* The profile of one cgroup as the target "it", or NULL. */
struct profile *recording_extract(const struct window *window,
                                  const char *cgroup);

/*
 * Ends the sampler's window. The text has its folded stacks in order, and then
 * its comments after "# ". It lasts until the next call. NULL on failure.
 */
const char *recording_take(struct sampler *sampler);

#endif
