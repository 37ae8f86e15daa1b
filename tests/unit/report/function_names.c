// SPDX-License-Identifier: MIT
#include "report/function_names.h"
#include "report/origin.h"

#include "unit.h"

static void assert_lasts_as(const char *name, const char *wanted) {
  char lasting[PROFILE_MAX_STRING];

  function_lasting_name(name, lasting);
  assert_string_equal(lasting, wanted);
}

TEST(what_a_build_appends_is_dropped) {
  static const char *const names[][2] = {
      {"parse.isra.0", "parse"},
      {"sha256.part.0", "sha256"},
      {"parse.constprop.3.isra.12.cold", "parse"},
      {"parse.cold", "parse"},
      {"parse.cold.1", "parse"},
      {"parse.lto_priv.0", "parse"},
      {"parse.__uniq.2748.llvm.9912837", "parse"},
      {"nested.12", "nested"},
      {"main._omp_fn.3", "main._omp_fn"},
      {"a::f(int) [clone .isra.0] [clone .cold]", "a::f(int)"},
      {"a::f(int) (.llvm.1234)", "a::f(int)"},
      {"f()::{lambda(int)#2}::operator()(int) const",
       "f()::{lambda(int)}::operator()(int) const"},
      {"main::$_12::operator()() const", "main::$_::operator()() const"},
      {"memcpy@@GLIBC_2.14", "memcpy"},
      {"parse+0x1a", "parse"},
      {"nginx+0x4f2a0", "[nginx]"},
      {"libstdc++.so.6+0xa4f20", "[libstdc++.so.6]"},
      {"0x7f3a12004c10", "[unknown]"},
      {"app::parse::h0123456789abcdef", "app::parse"},
      {"app::parse::h0123456789abcdef.llvm.77", "app::parse"},
      {"app[5e2f8a1c9b3d7e40]::run::{closure#1}", "app::run::{closure}"},
      {"main.serve.func2.1", "main.serve.func"},
      {"main.serve.gowrap3", "main.serve.gowrap"},
      {"runtime.memmove.abi0", "runtime.memmove"},
      {"void App$$Lambda$1/0x00007f3c54000a08.run()", "void App$$Lambda.run()"},
      {"void App$$Lambda$14.0x00007f3c54000a08.run()",
       "void App$$Lambda.run()"},
      {"App$$Lambda/0x000000007e040208.run_[j]", "App$$Lambda.run"},
      {"App$$Lambda$3/1831932724.run", "App$$Lambda.run"},
      {"App$$Lambda$3.1831932724.run", "App$$Lambda.run"},
      {"void App.lambda$main$0()", "void App.lambda$main()"},
      {"java.lang.invoke.LambdaForm$MH/0x0000000800c01000.invoke",
       "java.lang.invoke.LambdaForm$MH.invoke"},
      {"jdk.proxy2.$Proxy61.save", "jdk.proxy.$Proxy.save"},
      {"GeneratedMethodAccessor42.invoke", "GeneratedMethodAccessor.invoke"},
      {"Shop$$EnhancerBySpringCGLIB$$9a8b7c6d.buy",
       "Shop$$EnhancerBySpringCGLIB.buy"},
      {"JS:*grind /tmp/a1/a.js:1:15", "grind a.js"},
      {"LazyCompile:~grind /tmp/b/a.js:22", "grind a.js"},
      {"JS:*'grind file:///src/v2.mjs:3:9", "grind v2.mjs"},
      {"JS:^ /src/a.js:2:13", "(anonymous) a.js"},
      {"JS:~emit node:events:467:44", "emit node:events"},
      {"JS:~tick node:internal/timers:524:25", "tick node:internal/timers"},
      {"parse (/build/7/app.py:12)", "parse (app.py)"},
      {"JS:~f evalmachine.<anonymous>:1:5", "f evalmachine.<anonymous>"},
      {"parse (app.py:12)", "parse (app.py)"},
      {"py::parse:/build/7/app.py", "py::parse:app.py"},
      {"void [app] A::Run()[OptimizedTier1]", "void [app] A::Run()"},
      {"bpf_prog_6deef7357e7b4530_filter", "bpf_prog_filter"},
      {"schedule_[k]", "schedule"},
  };

  for (size_t i = 0; i < COUNT_OF(names); i++)
    assert_lasts_as(names[i][0], names[i][1]);
}

TEST(what_tells_functions_apart_is_kept) {
  static const char *const names[] = {"main.cold",
                                      "main.part",
                                      "example.com/a.cold",
                                      "main.step2",
                                      "sha256",
                                      "parse_v2",
                                      "App$1.run",
                                      "memcpy@plt",
                                      "[jit]",
                                      "f<3>(int)",
                                      "operator+",
                                      "libz.so.1.2.13",
                                      "Script::run",
                                      "main.funcName",
                                      "/usr/lib/libc.so.6",
                                      "a::operator[]",
                                      "main.func1",
                                      "Node.js:main",
                                      ""};

  for (size_t i = 0; i < COUNT_OF(names); i++)
    assert_lasts_as(names[i], names[i]);
}

TEST(a_runtimes_functions_are_not_the_programs_own) {
  assert_true(function_is_standard("__memmove_avx_unaligned_erms"));
  assert_true(function_is_standard("runtime.mallocgc"));
  assert_true(function_is_standard("int java.lang.String.indexOf(int, int)"));
  assert_false(function_is_standard("int App.parse(java.lang.String, int)"));
  assert_false(function_is_standard("read_orders"));
}

SUITE(PLAIN(what_a_build_appends_is_dropped),
      PLAIN(what_tells_functions_apart_is_kept),
      PLAIN(a_runtimes_functions_are_not_the_programs_own));
