// SPDX-License-Identifier: MIT
/*
 * The io group: the sum over a target's cgroups. The kernel writes a cgroup's
 * page cache back long after its tasks have gone to sleep, so the cgroup stays
 * awake until that is done.
 */
#include "monitor/source.h"

#include "monitor/io_gauge.h"
#include "monitor/sole_parent.h"
#include "usage/memory.h"

struct cgroup_io {
  struct io_gauge gauge;
  uint64_t read;    /* the number of the read that looked last */
  uint64_t born_in; /* the number of the read after its birth, if we saw that */
  bool has_baseline; /* for the next read */
  bool measured;     /* in that read's interval */
  bool gone;         /* and the tree has yet to learn of it */
  bool unwritten;    /* it had changed pages in the cache at that read */
  bool lacks_writes; /* of that interval: see advance() */
};

/* For a target that is all the children of one cgroup. */
struct parent_io {
  struct sole_parent parent;
  struct cgroup_io io;
};

struct io_source {
  struct source source;
  struct hierarchies hierarchies;
  struct io_reader reader;
  double seconds;
  bool said_absent, said_gone, said_no_writes;
};

static struct io_source *self(struct source *source) {
  return (struct io_source *)source;
}

static void clear(struct cgroup_io *io) {
  io_gauge_done(&io->gauge);
  *io = (struct cgroup_io){0};
}

static bool track(struct source *source, struct member *member, uint64_t groups,
                  bool newborn) {
  if (!source->available)
    return true;

  struct cgroup_io *io = source_member_state(source, member);
  if (!(groups & source->groups))
    clear(io);
  else if (newborn && !io->born_in)
    io->born_in = source->context->targets->read;
  return true;
}

static void forget(struct source *source, struct target *target) {
  if (source->available)
    clear(&((struct parent_io *)source_target_state(source, target))->io);
}

static bool has_gained(const struct cgroup_io *io) {
  const uint64_t *gained = io->gauge.gained;

  return gained[IO_READ_BYTES] | gained[IO_WRITE_BYTES] | gained[IO_READS] |
         gained[IO_WRITES];
}

/*
 * Changed pages are looked for first, so that none can be written back unseen.
 * Cgroup v1 charges that writing to the root, so there the writes are too few.
 */
static int advance(struct source *source, struct cgroup_io *io,
                   const struct cgroup *cgroup, bool may_fall_asleep) {
  struct io_source *all = self(source);
  bool v1 = all->hierarchies.of[FACET_IO].version == 1;
  uint64_t unwritten = 0;

  if (v1 || may_fall_asleep)
    memory_read_unwritten(&all->hierarchies, cgroup, &unwritten);
  io->lacks_writes = v1 && (io->unwritten || unwritten);
  io->unwritten = unwritten;

  int status = io_gauge_advance(&io->gauge, &all->reader, cgroup);
  io->read = source->context->targets->read;
  io->measured = status == 0 && (io->has_baseline || io->born_in == io->read);
  io->has_baseline = status == 0 || status == -ERANGE;
  source->errors += !io->has_baseline && !usage_is_absent(status);
  return status;
}

static void read_member(struct source *source, struct member *member) {
  struct cgroup_io *io = source_member_state(source, member);
  const struct targets *targets = source->context->targets;
  bool quiet = !member_may_have_run(targets, member);
  bool slept = quiet && io->read && io->read + 1 < targets->read;

  int status = advance(source, io, member->cgroup, quiet && !slept);
  if (usage_is_absent(status)) {
    io->gone = tree_has_lost(source->context->tree, member->cgroup);
    if (!io->gone)
      log_once(&self(source)->said_absent, LOG_NOTICE,
               "io has no values for a cgroup without the io controller, such "
               "as \"%s\"; to have them for services, set "
               "DefaultIOAccounting=yes in /etc/systemd/system.conf",
               member->target->name);
  } else if (status < 0 || io->unwritten || (io->measured && has_gained(io))) {
    targets_wake(targets, member);
    /* I/O that we did not see begin may be from any of those intervals. */
    io->measured &= !slept;
  }
}

static void read_target(struct source *source, const struct target *target) {
  struct parent_io *above = source_target_state(source, target);
  struct member *member;

  LIST_FOREACH (member, &target->members, link)
    if (member_needs_reading(source, member))
      read_member(source, member);

  if (!sole_parent_follow(&above->parent, source->context->targets, target))
    clear(&above->io);
  if (above->parent.cgroup)
    advance(source, &above->io, above->parent.cgroup, false);
}

static void collect(struct source *source, double seconds) {
  if (!source->available)
    return;
  self(source)->seconds = seconds;
  io_reader_forget(&self(source)->reader);
  ARRAY_FOREACH (target, &source->context->targets->awake)
    if ((*target)->groups & source->groups)
      read_target(source, *target);
}

static void add(double *sum, struct source *source,
                const struct cgroup_io *io) {
  for (int i = 0; i < NR_IO_SERIES; i++)
    sum[i] += (double)io->gauge.gained[i] / self(source)->seconds;
  if (!io->lacks_writes)
    return;
  sum[IO_WRITE_BYTES] = sum[IO_WRITES] = NAN;
  log_once(&self(source)->said_no_writes, LOG_NOTICE,
           "cgroup v1 does not say whose page cache is written back, so io "
           "leaves out the writes of a target that has some waiting");
}

/* Returns OUTCOME_BUSY if the sum is of the whole target. */
static enum outcome add_members(double *sum, struct source *source,
                                const struct target *target) {
  const struct targets *targets = source->context->targets;
  bool any = false, lost = false, lacking = false;
  const struct member *member;

  LIST_FOREACH (member, &target->members, link) {
    const struct cgroup_io *io = source_member_state(source, member);

    if (!member->groups)
      continue;
    if (member->cgroup->died || io->gone) {
      lost |= member_may_have_run(targets, member) || io->unwritten;
      continue;
    }
    any = true;
    lacking |= io->read == targets->read ? !io->measured : !io->has_baseline;
    if (io->read == targets->read)
      add(sum, source, io);
  }
  if (any && lost)
    log_once(&self(source)->said_gone, LOG_NOTICE,
             "io is withheld when a target loses a cgroup that had run, as "
             "\"%s\" has, because its files go with it; for short jobs, select "
             "the cgroup above them",
             target->name);
  if (!any)
    return OUTCOME_NOTHING;
  return lost || lacking ? OUTCOME_WITHHELD : OUTCOME_BUSY;
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t group, struct snapshot *snapshot) {
  const struct parent_io *above = source_target_state(source, target);
  enum outcome outcome = OUTCOME_BUSY;
  double sum[NR_IO_SERIES] = {0};

  if (above->io.read == source->context->targets->read && above->io.measured)
    add(sum, source, &above->io);
  else
    outcome = add_members(sum, source, target);
  if (outcome != OUTCOME_BUSY)
    return outcome;

  source_emit(snapshot, source->context->settings->groups[group],
              target->series[group], NO_DOMAIN, sum);
  for (int i = 0; i < NR_IO_SERIES; i++)
    if (sum[i] != 0)
      return OUTCOME_BUSY;
  return OUTCOME_IDLE;
}

static int start(struct source *source, struct error *error) {
  const struct source_context *context = source->context;
  struct io_source *io = self(source);
  struct error cause;

  if (!source->groups)
    return 0;
  int status = hierarchies_init(&io->hierarchies, context->host, context->tree);
  if (status < 0)
    return fail_errno(error, status);
  if (io_check(&io->hierarchies, context->host, &cause) < 0) {
    log_message(LOG_WARNING, "io is not collected: %s", cause.text);
    return 0;
  }
  io->reader = (struct io_reader){.hierarchies = &io->hierarchies,
                                  .host = context->host};
  source->available = source->groups;
  source->member_size = sizeof(struct cgroup_io);
  source->target_size = sizeof(struct parent_io);
  return 0;
}

static void stop(struct source *source) {
  io_reader_done(&self(source)->reader);
  hierarchies_done(&self(source)->hierarchies);
}

const struct source_ops io_source_ops = {
    .size = sizeof(struct io_source),
    .follows_activity = true,
    .start = start,
    .stop = stop,
    .track = track,
    .forget = forget,
    .collect = collect,
    .report = report,
};
