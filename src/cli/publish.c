// SPDX-License-Identifier: MIT
#include "cli/publish.h"

#include "base/text.h"
#include "run/folder.h"

#include <signal.h>
#include <string.h>

static int save(const struct publication *publication, const struct page *page,
                struct error *error) {
  const struct run *run = &publication->home->run;
  struct run_path prefix = run_file(run, publication->name);
  int status = 0;

  if (run_options.output) {
    text_format(prefix.text, sizeof(prefix.text), "%s", run_options.output);
    if (text_ends_with(prefix.text, ".html") ||
        text_ends_with(prefix.text, ".md"))
      *strrchr(prefix.text, '.') = '\0';
  } else if (!*run->path) {
    text_format(prefix.text, sizeof(prefix.text), "%s/%s-%s", run_options.dir,
                run->name, publication->name);
    status = run_make_folder(run_options.dir, error);
  }
  for (size_t form = 0; !status && !run_options.output && form < NR_PAGE_FORMS;
       form++) {
    struct run_path path = prefix;

    text_append(path.text, sizeof(path.text), ".%s", page_endings[form]);
    status = require_regular_file(path.text, error);
  }
  if (status == 0)
    status = page_save(page, prefix.text, error);
  if (status == 0)
    log_message(LOG_NOTICE, "wrote %s.md and %s.html", prefix.text,
                prefix.text);
  return status;
}

static int print(const struct publication *publication, const struct page *page,
                 enum printing printing) {
  if (printing == PRINT_MARKDOWN)
    fputs(page->text[PAGE_MARKDOWN], stdout);
  if (printing == PRINT_JSON) {
    yajl_gen json = json_writer(stdout);
    if (!json)
      return -ENOMEM;
    publication->put_json(publication->subject, json);
    yajl_gen_free(json);
  }
  fflush(stdout);
  return 0;
}

enum exit_status publish(const struct publication *publication,
                         enum printing printing) {
  struct error error;
  struct page page;

  /* The files matter more than a reader such as head(1) that has had enough. */
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);

  int status = page_init(&page, publication->home->run.name);
  if (status == 0) {
    publication->put_page(publication->subject, &page);
    status = page_finish(&page);
  }
  if (status == 0)
    status = print(publication, &page, printing);
  status = status < 0 ? fail_errno(&error, status)
                      : save(publication, &page, &error);
  page_done(&page);
  return status < 0 ? complain(EXIT_FAILED, "%s", error.text) : EXIT_DONE;
}
