// SPDX-License-Identifier: MIT
/*
 * A story is played once without a fault, and then once for each allocation and
 * system call of the library, which fails. No value may then be wrong, the
 * values must come back, and nothing may be left behind.
 */
#include "faults/faults.h"
#include "replay/recording.h"
#include "replay/replay.h"

#include "base/text.h"
#include "profile/profile.h"

#define NR_READS 6
#define READS_WITH_FAULTS 4 /* the rest are for the values to come back */
#define JOB_BEGINS 1        /* before this read */
#define JOB_ENDS 2
#define MAX_VALUES 256

static struct {
  long calls;           /* so far, in this playing */
  long chosen;          /* the one that fails, or 0 */
  const char *function; /* of the chosen call */
  long calls_without_fault;
  bool suspended;
} fault;

bool fault_strikes(const char *function, int code) {
  if (!replay.in_library || fault.suspended || fault_depth > 0 ||
      ++fault.calls != fault.chosen)
    return false;
  fault.function = function;
  errno = code;
  return true;
}

static void check(bool holds, const char *what, const char *detail) {
  if (!holds)
    print_error("when call %ld, of %s, fails: %s %s\n", fault.chosen,
                fault.function, what, detail);
  assert_true(holds);
}

/* Returns how many calls failed in turn. It stops when no further one is made.
 */
static long play_with_faults(void (*story)(void)) {
  size_t blocks = fault_blocks_held();

  for (fault.chosen = 0;; fault.chosen++) {
    fault.calls = 0;
    fault.function = "nothing";
    story();
    replay_rewind();
    check(fault_blocks_held() == blocks, "memory leaks", "");
    if (!fault.chosen)
      fault.calls_without_fault = fault.calls;
    if (fault.calls < fault.chosen)
      break;
  }

  long count = fault.chosen - 1;
  fault.chosen = 0;
  assert_true(count > 100);
  print_message("%ld calls failed in turn\n", count);
  return count;
}

/* A story that has no other process makes the same calls each time. */
static void play_with_each_fault(void (*story)(void)) {
  long count = play_with_faults(story);

  assert_int_equal(count, fault.calls_without_fault);
}

/* The monitor */

/* The values of each read without a fault. */
static struct {
  size_t count;
  struct right_value {
    char target[16], label[VALUE_LABEL_SIZE];
    double number;
  } of[MAX_VALUES];
} right[NR_READS];

static double right_value(int read, const char *target, const char *label) {
  for (size_t i = 0; i < right[read].count; i++)
    if (strcmp(right[read].of[i].target, target) == 0 &&
        strcmp(right[read].of[i].label, label) == 0)
      return right[read].of[i].number;
  /* Occupancy is withheld while a group is new, and is the same later. */
  if (strcmp(label, "rdt-llc_occupancy") == 0 && read < NR_READS - 1)
    return right_value(read + 1, target, label);
  /* If its removal is seen late, the job is sent once more, with true zeros. */
  return read > JOB_ENDS && strcmp(target, "job") == 0 ? 0 : NAN;
}

static void keep_right_value(int read, const char *target, const char *label,
                             double number) {
  struct right_value *value = &right[read].of[right[read].count++];

  assert_true(right[read].count < MAX_VALUES);
  text_format(value->target, sizeof(value->target), "%s", target);
  text_format(value->label, sizeof(value->label), "%s", label);
  value->number = number;
}

/* rdt values are for the threads that are monitored, and coverage says so. */
static bool is_declared_partial(const char *target, const char *label) {
  return text_after(label, "rdt-") && sent(target, "rdt-coverage") < 100;
}

static void read_and_check(int read) {
  char label[VALUE_LABEL_SIZE], detail[256];

  next_read();
  if (!fault.chosen)
    right[read].count = 0;
  ARRAY_FOREACH (value, &replay.snapshot.values) {
    const char *target = value_target(&replay.snapshot, value);

    value_label(value, label);
    if (strcmp(target, NAME_SELF) == 0 || is_declared_partial(target, label))
      continue;
    if (!fault.chosen)
      keep_right_value(read, target, label, value->number);

    double wanted = right_value(read, target, label);
    text_format(detail, sizeof(detail), "%s %s=%g, not %g, in read %d", target,
                label, value->number, wanted, read);
    check(fabs(value->number - wanted) <= 1e-12 * wanted, "it sends", detail);
  }
}

/* What the log declares missing at the start stays so until a restart. */
static void check_recovery(int read) {
  for (size_t i = 0; i < right[read].count; i++) {
    const struct right_value *value = &right[read].of[i];
    char available[64];

    text_format(available, sizeof(available), "%.*s-available",
                (int)strcspn(value->label, "-"), value->label);
    check(!isnan(sent(value->target, value->label)) ||
              (sent(NAME_SELF, available) == 0 && logged("not collected")) ||
              (text_after(value->label, "pressure-") &&
               logged("pressure has only throttling")),
          "it never again sends", value->label);
  }
}

static void set_usage(const char *cgroup, int read) {
  cgroup_file(cgroup, "cpu.pressure", "some total=%d\n", 1000 * read * read);
  cgroup_file(cgroup, "memory.current", "%d\n", 1000 + read);
  cgroup_file(cgroup, "memory.stat", "inactive_file 300\npgmajfault %d\n",
              read * read);
  cgroup_file(cgroup, "memory.max", "5000\n");
  cgroup_file(cgroup, "memory.events", "oom_kill %d\n", read * read);
  cgroup_file(cgroup, "io.stat", "8:0 wbytes=%d\n", read * read);
}

/* Two services, also merged with a job that comes and goes. */
static void run_services(struct hardware hardware) {
  struct task *job = NULL;
  struct error error = {0};

  machine_boot(hardware);
  struct task *a = spawn("/a", 2), *b = spawn("/b/below", 0.5);
  if (try_start(&error) < 0) {
    check(fault.chosen && *error.text, "it does not start, or say why", "");
    return;
  }
  monitor_publish(replay.monitor);
  for (int read = 0; read < NR_READS; read++) {
    fault.suspended = read >= READS_WITH_FAULTS;
    if (read > 0) {
      run_ms(a, 0, 100 + 10 * (uint64_t)read);
      queue_on(3, a);
      run_ms(b, 3, 200);
      run_ms(a, 3, 10);
    }
    if (read == JOB_BEGINS) {
      job = spawn("/job", 1);
      set_usage("/job", 0);
      run_ms(job, 1, 70);
    } else if (read == JOB_ENDS) {
      /*
       * rdt-coverage cannot tell of a thread that has ended: see docs/rdt.md.
       */
      run_ms(job, 1, hardware.rmids ? 0 : 30);
      end_task(job);
      remove_cgroup("/job");
    }
    set_usage("/a", read);
    set_usage("/b", read);
    read_and_check(read);
  }
  fault.suspended = false;
  check_recovery(NR_READS - 1);

  /* Groups that it cannot remove as it ends are left to its next start. */
  bool struck_before_the_end = fault.calls >= fault.chosen;
  stop();
  check(resctrl_rmids_used() <= 1 || !struck_before_the_end,
        "it leaves a resctrl group", "");
}

static void without_resctrl(void) {
  run_services((struct hardware){0});
}

static void with_resctrl(void) {
  run_services((struct hardware){.rmids = 32});
}

static void monitor_with_each_fault(const char *groups, void (*story)(void)) {
  select_cgroups("/*", "%{1}");
  select_cgroups("/*", "all");
  configure(groups);
  play_with_each_fault(story);
}

TEST(faults_while_counting) {
  monitor_with_each_fault("core", without_resctrl);
}

TEST(faults_in_os_and_sched) {
  monitor_with_each_fault("os sched", without_resctrl);
}

TEST(faults_in_pressure_memory_and_dram) {
  monitor_with_each_fault("pressure memory dram", without_resctrl);
}

TEST(faults_in_io) {
  monitor_with_each_fault("io", without_resctrl);
}

TEST(faults_in_rdt) {
  monitor_with_each_fault("rdt", with_resctrl);
}

/* The sampler */

static char right_stacks[4096];

/*
 * Takes the last frame off a folded stack. NULL once only the process is left.
 */
static const char *pop_frame(char *stack) {
  char *separator = strrchr(stack, ';');

  if (separator)
    *separator++ = '\0';
  return separator;
}

/* A frame may lack its name, as "[jit]" and "program+0x320" do. */
static bool is_true_to(const char *stack, const char *right_stack) {
  char ours[256], theirs[256];

  text_format(ours, sizeof(ours), "%.*s", (int)strcspn(stack, " "), stack);
  text_format(theirs, sizeof(theirs), "%.*s", (int)strcspn(right_stack, " "),
              right_stack);
  for (;;) {
    const char *frame = pop_frame(ours), *right_frame = pop_frame(theirs);

    if (frame && strcmp(frame, "[truncated]") == 0)
      return true;
    if (!frame || !right_frame)
      return frame == right_frame;
    if (!strpbrk(frame, "[+") && strcmp(frame, right_frame) != 0)
      return false;
  }
}

#define FOR_EACH_STACK(line, text)                                             \
  for (const char *line = text; *line != '#'; line = strchr(line, '\n') + 1)

static void check_stacks(const char *text) {
  long samples = 0;

  FOR_EACH_STACK (stack, text) {
    bool known = text_after(stack, PROFILE_FULL);

    FOR_EACH_STACK (right_stack, right_stacks)
      known |= is_true_to(stack, right_stack);
    check(known, "it makes up a stack:", stack);
    samples += strtol(memrchr(stack, ' ', strcspn(stack, "\n")), NULL, 10);
  }
  long lost = strtol(strstr(text, "%), ") + strlen("%), "), NULL, 10);
  check(samples + lost == RECORDED_SAMPLES, "it hides lost samples:", text);
}

static void record(void) {
  struct sampler *sampler;
  const char *text = NULL;

  recording_prepare("/a");
  if (recording_start("/a", (struct sampling){0}, &sampler) == 0) {
    recording_play();
    text = recording_take(sampler);
    sampler_free(sampler);
  }
  check(text || fault.chosen, "there is no profile", "");
  if (text && !fault.chosen)
    text_format(right_stacks, sizeof(right_stacks), "%s", text);
  if (text)
    check_stacks(text);
}

/* The number of calls varies with how many answers of the helpers come at once.
 */
TEST(faults_while_recording) {
  play_with_faults(record);
}

SUITE(EACH_ENGINE(faults_while_counting), EACH_ENGINE(faults_in_os_and_sched),
      REPLAY(faults_in_pressure_memory_and_dram), REPLAY(faults_in_io),
      REPLAY(faults_in_rdt), REPLAY(faults_while_recording));
