// SPDX-License-Identifier: MIT
#include "stacks/files.h"

#include "base/channel.h"

#include <string.h>

int files_ask(int opener, const struct file_question *question,
              struct file_answer *ret) {
  struct file_answer answer = {0};
  int fd = -1, status = packet_send(opener, question, sizeof(*question), -1);

  if (status == 0)
    status = packet_receive(opener, &answer, sizeof(answer), &fd);
  if (ret)
    *ret = answer;
  return status < 0 ? status : fd < 0 ? -ENOENT : fd;
}

bool file_has_version(int fd, const struct file_version *version) {
  struct stat about;

  if (fstat(fd, &about) < 0)
    return false;

  struct file_version now = file_version_of(&about);
  return memcmp(&now, version, sizeof(now)) == 0;
}
