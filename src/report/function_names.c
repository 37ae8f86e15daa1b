// SPDX-License-Identifier: MIT
#include "report/function_names.h"

#include "base/text.h"

#include <pthread.h>
#include <regex.h>
#include <string.h>

#define NUMBER "[0-9]+"
#define HEX "[0-9a-f]"
#define CLONES                                                                 \
  "isra|constprop|part|cold|clone|lto_priv|llvm|__uniq|__part|specialized|"    \
  "localalias|argelim|argprom|org|warm"
#define V8_KINDS "JS|LazyCompile|Function|InterpretedFunction|Script|Eval"

/*
 * Each rule removes what its first group matches, for as long as it does. It is
 * tried only on a name that has its hint, which saves most of the time.
 */
static const struct {
  const char *hint, *pattern;
} rules[] = {
    /* Marks of the kernel and of a JIT's tiers, in folded text and in .NET. */
    {"_[", "(_\\[[a-z0-9]])$"},
    {"]", ".(\\[(PreJIT|QuickJitted|MinOptJitted|Optimized|Instrumented|Tier)["
          "A-Za-z0-9]*])$"},
    /* Symbol versions, and an offset into a function. */
    {"@", ".(@@?[A-Za-z][A-Za-z0-9_]*_[0-9][0-9.]*)$"},
    {"+0x", ".(\\+0x" HEX "{1,3}(/0x" HEX "+)?)$"},
    /* The copies that GCC and LLVM make. */
    {" [clone ", "( \\[clone \\.[^]]*])$"},
    {" (.", "( \\(\\.[A-Za-z_][A-Za-z0-9_.]*\\))$"},
    {".", ".((\\.(" CLONES ")(\\." NUMBER ")+)+)(\\.cold)?$"},
    {".cold", "^[A-Za-z0-9_$]+(\\.cold)$"},
    {".", "[^.](\\.(abi0|localalias|argelim|argprom))$"},
    {"._omp_fn.", "\\._omp_fn(\\." NUMBER ")$"},
    {".", "^[A-Za-z_][A-Za-z0-9_]*(\\." NUMBER ")$"},
    /* Closures are numbered in the order of the source: C++, Rust, Go, Java. */
    {"#", "(#" NUMBER ")[}]"},
    {"$_", "\\$_(" NUMBER ")"},
    {"'lambda", "'lambda(" NUMBER ")'"},
    {".func", "\\.[^/]+\\.func(" NUMBER "(\\." NUMBER ")*)(\\.|$)"},
    {"wrap", "\\.[a-z]+wrap(" NUMBER ")$"},
    {"lambda$", "lambda\\$[^$(]*(\\$" NUMBER ")"},
    /* Rust's hashes, and those of BPF programs. */
    {"::h", "(::h" HEX "{16})$"},
    {"]::", "[A-Za-z0-9_](\\[" HEX "{8,16}])::"},
    {"bpf_prog_", "^bpf_prog(_" HEX "{16})_"},
    /* The classes that a JVM generates. */
    {"$$Lambda", "\\$\\$Lambda(\\$" NUMBER "([/.]" NUMBER ")?)([^0-9x]|$)"},
    {"0x", "[A-Za-z0-9]([/.+_]0x" HEX "{12,})"},
    {"Proxy", "\\$Proxy(" NUMBER ")"},
    {".proxy", "jdk\\.proxy(" NUMBER ")"},
    {"Accessor", "Generated[A-Za-z]+Accessor(" NUMBER ")"},
    {"CGLIB$$", "CGLIB(\\$\\$" HEX "+)[^A-Za-z0-9]"},
    /* V8's kinds and tiers; then the line and the folder of any script. */
    {":", "^((" V8_KINDS "):[*~^+]?'?)[^:]"},
    {":", "[./][A-Za-z0-9_/<-]*[A-Za-z_>]((:" NUMBER "){1,2})\\)?$"},
    {":", "node:[A-Za-z0-9_]+((:" NUMBER "){1,2})$"},
    {"/", "[ (:]((file:)?/[^()]*/)[^/ ()]+\\.(c?js|mjs|ts|py|rb|php)\\)?$"},
};

static regex_t compiled[COUNT_OF(rules)];
static bool is_compiled[COUNT_OF(rules)];

static void compile_rules(void) {
  for (size_t i = 0; i < COUNT_OF(rules); i++)
    is_compiled[i] = regcomp(&compiled[i], rules[i].pattern, REG_EXTENDED) == 0;
}

static bool apply(size_t rule, char *name) {
  regmatch_t found[2];

  if (!is_compiled[rule] || !strstr(name, rules[rule].hint) ||
      regexec(&compiled[rule], name, COUNT_OF(found), found, 0) != 0)
    return false;
  memmove(name + found[1].rm_so, name + found[1].rm_eo,
          strlen(name + found[1].rm_eo) + 1);
  return true;
}

/* Code without a symbol is "nginx+0x4f2a0", or a bare address. */
static void drop_address(char name[PROFILE_MAX_STRING]) {
  char *plus = strrchr(name, '+'), file[PROFILE_MAX_STRING];
  const char *digits = text_after(plus ? plus + 1 : name, "0x");

  if (!digits || !text_is_made_of(digits, TEXT_HEX))
    return;
  text_format(file, sizeof(file), "%.*s", plus ? (int)(plus - name) : 0, name);
  text_format(name, PROFILE_MAX_STRING, "[%s]", *file ? file : "unknown");
}

void function_lasting_name(const char *name, char ret[PROFILE_MAX_STRING]) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;

  pthread_once(&once, compile_rules);
  text_format(ret, PROFILE_MAX_STRING, "%s", name);
  if (strcmp(name, "main.cold") == 0) /* in Go, a function of its own */
    return;
  for (size_t rule = 0; rule < COUNT_OF(rules); rule++)
    while (apply(rule, ret))
      continue;
  drop_address(ret);
  if (*ret == ' ') { /* V8 gives an anonymous function only its place */
    char place[PROFILE_MAX_STRING];

    text_format(place, sizeof(place), "%s", ret);
    text_format(ret, PROFILE_MAX_STRING, "(anonymous)%s", place);
  }
}
