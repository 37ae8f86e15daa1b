// SPDX-License-Identifier: MIT
#include "bpf/load.h"

#include "base/array.h"
#include "base/fd.h"
#include "base/text.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LOG_BEGINS "-- BEGIN PROG LOAD LOG --"
#define LOG_ENDS "-- END PROG LOAD LOG --"

/* The log can have a million lines, and the last few say what is wrong. */
#define LINES_SHOWN 12

/* libbpf's callback has no argument for this. */
static _Thread_local struct refusal {
  char first_warning[256];
  char *verifier_log; /* "libbpf: prog 'NAME': ", and the log between marks */
} refusal;

static int keep_warning(enum libbpf_print_level level, const char *format,
                        va_list args) __attribute__((format(printf, 2, 0)));

static int keep_warning(enum libbpf_print_level level, const char *format,
                        va_list args) {
  char *text;

  if (level != LIBBPF_WARN || vasprintf(&text, format, args) < 0)
    return 0;
  if (!*refusal.first_warning)
    text_format(refusal.first_warning, sizeof(refusal.first_warning), "%.*s",
                (int)strcspn(text, "\n"), text);
  if (!refusal.verifier_log && strstr(text, LOG_BEGINS))
    refusal.verifier_log = text;
  else
    free(text);
  return 0;
}

/* Cuts the text into lines, logs the last few, and returns the reason. */
static const char *show_verifier_log(char *text) {
  const char *last[LINES_SHOWN], *reason = "";
  size_t count = 0;

  strsep(&text, "\n");
  for (char *line; (line = strsep(&text, "\n")) && strcmp(line, LOG_ENDS) != 0;)
    if (*line && !text_after(line, "processed "))
      reason = last[count++ % LINES_SHOWN] = line;
  for (size_t i = count > LINES_SHOWN ? count - LINES_SHOWN : 0; i < count; i++)
    log_message(LOG_WARNING, "BPF verifier: %.500s", last[i % LINES_SHOWN]);
  return reason;
}

static int explain(int status, const char *needs, struct error *error) {
  /* SELinux refuses with EACCES, as the verifier does, but leaves no log. */
  if (status == -EPERM || (status == -EACCES && !refusal.verifier_log))
    return fail(error, EPERM,
                "not allowed to load BPF; run as root, or with CAP_BPF and "
                "CAP_PERFMON");
  if (status == -EMFILE || status == -ENOMEM)
    return fail_errno(error, status);
  return fail(
      error, -status,
      "the kernel refuses the programs (%s%s%.300s); they need %s",
      *refusal.first_warning ? refusal.first_warning : strerror(-status),
      refusal.verifier_log ? ": " : "",
      refusal.verifier_log ? show_verifier_log(refusal.verifier_log) : "",
      needs);
}

int bpf_load(struct bpf_object_skeleton *skeleton, const char *needs,
             struct error *error) {
  libbpf_print_fn_t printer = libbpf_set_print(keep_warning);
  int status = bpf_object__load_skeleton(skeleton);

  libbpf_set_print(printer);
  if (status < 0)
    status = explain(status, needs, error);
  free(refusal.verifier_log);
  refusal = (struct refusal){0};
  return status;
}

/*
 * Loads a program that calls the helper without arguments. The verifier always
 * refuses that, and its log says whether the helper itself was the reason.
 */
bool bpf_has_helper(enum bpf_func_id helper) {
  const struct bpf_insn call[] = {
      {.code = BPF_JMP | BPF_CALL, .imm = (int)helper},
      {.code = BPF_JMP | BPF_EXIT}};
  char log[1024] = "";
  struct bpf_prog_load_opts options = {.sz = sizeof(options),
                                       .log_level = 1,
                                       .log_buf = log,
                                       .log_size = sizeof(log)};

  int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "Dual MIT/GPL",
                         call, COUNT_OF(call), &options);
  if (fd >= 0)
    close(fd);
  return !strstr(log, "cannot use helper") && !strstr(log, "unknown func");
}

int bpf_keep_map(const struct bpf_map *map) {
  return fd_keep(fcntl(bpf_map__fd(map), F_DUPFD_CLOEXEC, 0));
}

int bpf_keep_program(const struct bpf_program *program) {
  return fd_keep(fcntl(bpf_program__fd(program), F_DUPFD_CLOEXEC, 0));
}

int bpf_attach(int program, const char *tracepoint) {
  return fd_keep(bpf_raw_tracepoint_open(tracepoint, program));
}

int bpf_iterate(int program) {
  char nothing;

  int link = bpf_link_create(program, 0, BPF_TRACE_ITER, NULL);
  if (link < 0)
    return link;

  /* The kernel pauses with EAGAIN after each million objects. */
  int status = bpf_iter_create(link), iterator = status;
  while (iterator >= 0 &&
         (status = read(iterator, &nothing, 1) < 0 ? -errno : 0) == -EAGAIN)
    ;
  if (iterator >= 0)
    close(iterator);
  close(link);
  return status;
}

int bpf_array_map(struct bpf_array *array, const struct bpf_map *map) {
  size_t value_size = bpf_map__value_size(map);
  size_t count = bpf_map__max_entries(map);

  char *values = mmap(NULL, count * value_size, PROT_READ | PROT_WRITE,
                      MAP_SHARED, bpf_map__fd(map), 0);
  if (values == MAP_FAILED)
    return -errno;
  *array = (struct bpf_array){values, value_size, count};
  return 0;
}

void bpf_array_unmap(struct bpf_array *array) {
  if (array->values)
    munmap(array->values, array->count * array->value_size);
  *array = (struct bpf_array){0};
}
