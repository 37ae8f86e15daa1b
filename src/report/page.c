// SPDX-License-Identifier: MIT
#include "report/page.h"

#include "base/text.h"
#include "profile/draft.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#define MARKDOWN_NAME_SIZE 400 /* a pull request's comment has a limit */
#define CELL_COLUMNS 10
#define MOST_ENTRIES_WITHOUT_CONTENTS 4
#define MOST_ALERT_ROWS 50
#define NO_BLOCK ((enum page_block)(PAGE_TABLE + 1))

const char *const page_endings[NR_PAGE_FORMS] = {"md", "html"};

static const char head[] = FLAME_PAGE_HEAD
    "<style>\n"
    "body{font:15px/1.5 system-ui,sans-serif;color:#1c1c1c;background:#fff;"
    "max-width:1200px;margin:2em auto;padding:0 1em}\n"
    "h2{margin-top:1.8em;border-bottom:1px solid #ccc}\n"
    "code{font-size:.9em;overflow-wrap:anywhere}\n"
    "table{border-collapse:collapse;margin:1em 0}\n"
    "th,td{padding:.15em .8em;text-align:right;white-space:nowrap;"
    "border-bottom:1px solid #e6e6e6;font-variant-numeric:tabular-nums}\n"
    "th:last-child,td:last-child{text-align:left;white-space:normal}\n"
    "h1{font-size:1.5em}\n"
    "tr.beyond{font-weight:bold;background:#fff3d6}\n"
    ".flame,.plot{max-width:100%;height:auto}\n"
    ".flame{display:block;margin:1em 0;outline:1px solid #e6e6e6}\n"
    ".plot text{font-size:12px;fill:#555}\n"
    "</style>\n<title>";

static const struct {
  const char *markdown, *html, *html_end;
} blocks[] = {
    [PAGE_TITLE] = {"# ", "<h1>", "</h1>\n"},
    [PAGE_SECTION] = {"\n## ", "<h2", "</h2>\n"},
    [PAGE_HEADING] = {"\n### ", "<h3", "</h3>\n"},
    [PAGE_TEXT] = {"\n", "<p>", "</p>\n"},
    [PAGE_ITEM] = {"\n- ", "<ul><li>", "</ul>\n"},
    [PAGE_TABLE] = {"\n", "<table>\n", "</table>\n"},
};

static void end_block(struct page *page) {
  if (page->block != NO_BLOCK) {
    fputc('\n', page->markdown);
    fputs(blocks[page->block].html_end, page->html);
  }
  page->block = NO_BLOCK;
}

void page_begin(struct page *page, enum page_block block) {
  if (block == PAGE_ITEM && page->block == PAGE_ITEM) {
    fputs("\n- ", page->markdown);
    fputs("\n<li>", page->html);
    return;
  }
  end_block(page);
  fputs(blocks[block].markdown, page->markdown);
  fputs(blocks[block].html, page->html);
  page->block = block;
}

int page_init(struct page *page, const char *name) {
  *page = (struct page){.block = NO_BLOCK};
  page->markdown =
      open_memstream(&page->text[PAGE_MARKDOWN], &page->size[PAGE_MARKDOWN]);
  page->html = open_memstream(&page->text[PAGE_HTML], &page->size[PAGE_HTML]);
  if (!page->markdown || !page->html)
    return -ENOMEM;
  fputs(head, page->html);
  markup_put(page->html, name);
  fputs("</title>\n", page->html);
  page_begin(page, PAGE_TITLE);
  return 0;
}

static bool has_failed(const struct page *page) {
  return page->failed || ferror(page->markdown) || ferror(page->html);
}

static void put_entry(struct page *page, const struct page_entry *entry) {
  if (entry->is_name)
    page_name(page, entry->title);
  else
    page_text(page, "%s", entry->title);
}

static void put_contents(struct page *page) {
  page_begin(page, PAGE_TEXT);
  page_text(page, "Contents:");
  ARRAY_FOREACH (entry, &page->entries) {
    if (entry->is_section)
      page_begin(page, PAGE_ITEM);
    else
      page_text(page, entry[-1].is_section ? ": " : ", ");
    fputc('[', page->markdown);
    fprintf(page->html, "<a href=\"#%s\">", entry->anchor);
    put_entry(page, entry);
    fprintf(page->markdown, "](#%s)", entry->anchor);
    fputs("</a>", page->html);
  }
  end_block(page);
}

/* Writes them at the end, and then moves them before the first section. */
static void insert_contents(struct page *page) {
  size_t ends[NR_PAGE_FORMS] = {(size_t)ftell(page->markdown),
                                (size_t)ftell(page->html)};

  put_contents(page);
  page->failed |= fflush(page->markdown) != 0 || fflush(page->html) != 0;
  for (size_t form = 0; !has_failed(page) && form < NR_PAGE_FORMS; form++) {
    char *place = page->text[form] + page->contents_at[form];
    size_t size = page->size[form] - ends[form];
    char *contents = strndup(page->text[form] + ends[form], size);

    page->failed |= !contents;
    if (contents) {
      memmove(place + size, place, ends[form] - page->contents_at[form]);
      memcpy(place, contents, size);
    }
    free(contents);
  }
}

static bool is_long(const struct page *page) {
  size_t sections = 0;

  ARRAY_FOREACH (entry, &page->entries)
    sections += entry->is_name;
  return sections > 1 || page->entries.count > MOST_ENTRIES_WITHOUT_CONTENTS;
}

int page_finish(struct page *page) {
  end_block(page);
  if (is_long(page))
    insert_contents(page);
  fprintf(page->html, "<script>\n%s</script>\n</html>\n", flame_script);
  page->failed |= fflush(page->markdown) != 0 || fflush(page->html) != 0;
  return has_failed(page) ? -ENOMEM : 0;
}

void page_done(struct page *page) {
  if (page->markdown)
    fclose(page->markdown);
  if (page->html)
    fclose(page->html);
  free(page->entries.items);
  free(page->text[PAGE_MARKDOWN]);
  free(page->text[PAGE_HTML]);
}

int page_save(const struct page *page, const char *prefix,
              struct error *error) {
  int status = 0;

  for (size_t form = 0; status == 0 && form < NR_PAGE_FORMS; form++) {
    char path[PATH_MAX + 1]; /* so that one that is cut is refused */

    text_format(path, sizeof(path), "%s.%s", prefix, page_endings[form]);
    status = draft_save(path, page->text[form], page->size[form], error);
  }
  return status;
}

void page_text(struct page *page, const char *format, ...) {
  char text[1024];
  va_list args;

  va_start(args, format);
  vsnprintf(text, sizeof(text), format, args);
  va_end(args);
  fputs(text, page->markdown);
  markup_put(page->html, text);
}

static void put_backticks(FILE *out, size_t count) {
  while (count-- > 0)
    fputc('`', out);
}

/* A code span, with a fence longer than any row of backticks inside. */
static void put_code(FILE *out, const char *name, bool in_table) {
  char text[MARKDOWN_NAME_SIZE];
  size_t fence = 1;

  bool cut = utf8_repair(name, text, sizeof(text)) < strlen(name);
  text_make_printable(text);
  for (const char *at = text; *at; at++)
    fence = MAX(fence, strspn(at, "`") + 1);
  put_backticks(out, fence);
  fputs(fence > 1 || !*text ? " " : "", out);
  for (const char *at = text; *at; at++) {
    /* Renderers disagree on "\\|", so a backslash keeps its distance. */
    if (in_table && *at == '|')
      fputs(at > text && at[-1] == '\\' ? " \\" : "\\", out);
    fputc(*at, out);
  }
  fputs(cut ? "…" : "", out);
  fputs(fence > 1 ? " " : "", out);
  put_backticks(out, fence);
}

void page_name(struct page *page, const char *name) {
  put_code(page->markdown, name, page->block == PAGE_TABLE);
  fputs("<code>", page->html);
  markup_put(page->html, name);
  fputs("</code>", page->html);
}

void page_sentence(struct page *page, const struct sentence *sentence) {
  struct sentence copy = *sentence;
  char *rest = copy.text;

  for (bool is_name = false; rest; is_name = !is_name) {
    const char *part = strsep(&rest, SENTENCE_MARK);

    if (is_name)
      page_name(page, part);
    else
      page_text(page, "%s", part);
  }
}

static bool has_anchor(const struct page *page, const char *anchor) {
  ARRAY_FOREACH (entry, &page->entries)
    if (strcmp(entry->anchor, anchor) == 0)
      return true;
  return false;
}

/* As GitHub and GitLab make them of a heading: "cpu", then "cpu-1". */
static void make_anchor(const struct page *page, struct page_entry *entry) {
  char plain[sizeof(entry->anchor)] = "";

  for (const char *at = entry->title; *at; at++)
    if (strchr(TEXT_ALPHANUMERIC "-_ ", *at))
      text_append(plain, sizeof(plain) - 8, "%c", *at == ' ' ? '-' : *at);
  text_format(entry->anchor, sizeof(entry->anchor), "%s", text_lower(plain));
  for (unsigned number = 1; has_anchor(page, entry->anchor); number++)
    text_format(entry->anchor, sizeof(entry->anchor), "%s-%u", plain, number);
}

static void begin_entry(struct page *page, struct page_entry entry,
                        const char *title) {
  end_block(page);
  if (page->entries.count == 0) {
    page->contents_at[PAGE_MARKDOWN] = (size_t)ftell(page->markdown);
    page->contents_at[PAGE_HTML] = (size_t)ftell(page->html);
    entry.is_section = true;
  }
  text_format(entry.title, sizeof(entry.title), "%s", title);
  make_anchor(page, &entry);
  page->failed |= array_push(&page->entries, entry) < 0;
  page_begin(page, entry.is_section ? PAGE_SECTION : PAGE_HEADING);
  fprintf(page->html, " id=\"%s\">", entry.anchor);
  put_entry(page, &entry);
}

void page_section(struct page *page, const char *title, bool is_name) {
  begin_entry(page, (struct page_entry){.is_section = true, .is_name = is_name},
              title);
}

void page_heading(struct page *page, const char *title) {
  begin_entry(page, (struct page_entry){0}, title);
}

/* Padded, so that the Markdown reads well on a terminal. Returns how many. */
static size_t put_cells(struct page *page, char *cells, const char *tag) {
  size_t count = 0;

  fputs(page->stands_out ? "<tr class=\"beyond\">" : "<tr>", page->html);
  for (; cells; count++) {
    const char *cell = strsep(&cells, "|");
    int extra_bytes = 0;

    for (const char *at = cell; *at; at++)
      extra_bytes += (*at & 0xc0) == 0x80;
    fprintf(page->markdown, "| %*s ", CELL_COLUMNS + extra_bytes, cell);
    fprintf(page->html, "<%s>", tag);
    markup_put(page->html, cell);
  }
  return count;
}

void page_table(struct page *page, const char *titles) {
  const char *last = strrchr(titles, '|');
  char cells[256];

  page_begin(page, PAGE_TABLE);
  page->rows = 0;
  text_format(cells, sizeof(cells), "%.*s", (int)(last - titles), titles);

  size_t count = put_cells(page, cells, "th");
  fprintf(page->html, "<th>%s\n", last + 1);
  fprintf(page->markdown, "| %s |\n", last + 1);
  while (count-- > 0)
    fputs("|-----------:", page->markdown);
  fputs("|---|", page->markdown);
}

void page_row(struct page *page, const char *name, const char *format, ...) {
  char cells[256];
  va_list args;

  va_start(args, format);
  vsnprintf(cells, sizeof(cells), format, args);
  va_end(args);
  fputc('\n', page->markdown);
  put_cells(page, cells, "td");
  fputs(page->stands_out ? "| **" : "| ", page->markdown);
  fputs("<td>", page->html);
  page_name(page, name);
  fputs(page->stands_out ? "** |" : " |", page->markdown);
  fputc('\n', page->html);
  page->stands_out = false;
  page->rows++;
}

void page_alert(struct page *page, const struct alert *alert) {
  if (page->block != PAGE_TABLE)
    page_table(page, "From|Until|Alert");
  if (page->rows < MOST_ALERT_ROWS)
    page_row(page, alert_describe(alert).text, "%.0f s|%.0f s", alert->from,
             alert->until);
  else if (page->rows == MOST_ALERT_ROWS)
    page_row(page, "… --json lists the rest", "|");
}

FILE *page_picture(struct page *page) {
  end_block(page);
  return page->html;
}

void page_flame(struct page *page, const struct profile *profile,
                struct flame flame) {
  flame.embedded = true;
  page->failed |= flame_write(profile, &flame, page_picture(page)) < 0;
}
