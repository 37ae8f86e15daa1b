// SPDX-License-Identifier: MIT
#include "plugin/service_process.h"

#include "base/fd.h"
#include "base/text.h"
#include "service/messages.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define MAX_MESSAGE_SIZE 16384
#define KILL_PATIENCE_MS 2000
#define MAX_LAST_READS 32

static void copy_variable(const char *name, char *ret, size_t size) {
  const char *value = getenv(name);

  if (!value || !text_format(ret, size, "%s=%s", name, value))
    *ret = '\0';
}

void environment_copy(struct environment *ret) {
  copy_variable("TMPDIR", ret->temporary, sizeof(ret->temporary));
  copy_variable("TZ", ret->zone, sizeof(ret->zone));
}

static int launch(struct service_process *process, const char *command,
                  const struct environment *environment, int input,
                  int output) {
  const char *variables[4] = {"PATH=/usr/local/bin:/usr/bin:/bin"};
  const char *const argv[] = {command, "serve", "--" PLUGIN_OPTION, NULL};
  size_t count = 1;

  if (*environment->temporary)
    variables[count++] = environment->temporary;
  if (*environment->zone)
    variables[count++] = environment->zone;
  return child_start(&(struct launch){.path = command,
                                      .argv = (char *const *)argv,
                                      .environment = (char *const *)variables,
                                      .fds = {input, output, output},
                                      .nr_fds = 3},
                     &process->child);
}

/*
 * Returns our end, which is kept above select()'s reach, or a negative errno.
 */
static int open_pair(int *ret_theirs) {
  int ends[2];

  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
    return -errno;
  *ret_theirs = ends[1];
  return fd_keep(ends[0]);
}

int service_process_start(struct service_process *process,
                          const struct profile_settings *settings,
                          const struct environment *environment,
                          struct error *error) {
  int input = -1, output = -1;

  *process = (struct service_process){
      .channel = {.fd = open_pair(&input), .max_size = MAX_MESSAGE_SIZE},
      .output = open_pair(&output)};

  int status = process->channel.fd < 0 ? process->channel.fd
               : process->output < 0   ? process->output
                                       : 0;
  if (status == 0)
    status =
        channel_put_text(&process->channel, MESSAGE_VERSION, CGPERF_VERSION);
  if (status == 0)
    status = channel_put(&process->channel, MESSAGE_SETTINGS, settings,
                         sizeof(*settings));
  if (status == 0)
    status = launch(process, settings->command, environment, input, output);
  if (input >= 0)
    close(input);
  if (output >= 0)
    close(output);
  if (status == 0)
    return 0;
  service_process_end(process, 0);
  return fail(error, -status, "cannot run %s: %s%s", settings->command,
              strerror(-status), status == -ENOENT ? "; set Command" : "");
}

void service_process_read_output(struct service_process *process) {
  char buffer[8192];
  ssize_t count = recv(process->output, buffer, sizeof(buffer), MSG_DONTWAIT);

  for (ssize_t i = 0; i < count; i++) {
    if (buffer[i] != '\n' && process->line_ended)
      process->length = 0;
    process->line_ended = buffer[i] == '\n';
    if (!process->line_ended &&
        process->length < sizeof(process->last_line) - 1)
      process->last_line[process->length++] = buffer[i];
  }
  process->last_line[process->length] = '\0';
  if (count == 0)
    fd_drop(&process->output);
}

const char *service_process_end(struct service_process *process,
                                int patience_ms) {
  /*
   * The exec plugin's children may have a copy, so close() might not tell it.
   */
  shutdown(process->channel.fd, SHUT_RDWR);
  fd_drop(&process->channel.fd);
  channel_close(&process->channel);
  child_reap(&process->child, patience_ms);
  child_end(&process->child, KILL_PATIENCE_MS);
  for (int i = 0; process->output >= 0 && i < MAX_LAST_READS; i++)
    service_process_read_output(process);
  fd_drop(&process->output);
  return process->last_line;
}
