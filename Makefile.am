ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -D_GNU_SOURCE -iquote $(srcdir)/src -iquote src \
	-DCGPERF_VERSION='"$(VERSION)"' -DSOURCE_DIR='"$(srcdir)"' -DBINDIR='"$(bindir)"' \
	$(YAJL_CFLAGS) $(LIBBPF_CFLAGS) $(MICROHTTPD_CFLAGS) $(PROFILER_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden $(WARNINGS) $(SANITIZERS)

# Each folder's Makemodule.am, included below, adds its files to these lists.
BUILT_SOURCES =
CLEANFILES =

# What the plugin and the command share.
noinst_LTLIBRARIES = libcgperf.la
libcgperf_la_LIBADD = $(YAJL_LIBS) $(LIBBPF_LIBS) -lpfm -lm
libcgperf_la_SOURCES =

# What reads a workload's files or a stranger's profiles, and so stays out of
# the daemon.
noinst_LTLIBRARIES += libprofiler.la
libprofiler_la_LIBADD = $(PROFILER_LIBS)
libprofiler_la_SOURCES =
nodist_libprofiler_la_SOURCES =

plugin_LTLIBRARIES = cgperf.la
cgperf_la_CPPFLAGS = $(AM_CPPFLAGS) -isystem $(COLLECTD_INCLUDE) -isystem $(COLLECTD_INCLUDE)/..
cgperf_la_LDFLAGS = -module -avoid-version -shared
cgperf_la_LIBADD = libcgperf.la
cgperf_la_SOURCES =

install-data-hook:
	rm -f $(DESTDIR)$(plugindir)/cgperf.la
uninstall-hook:
	rm -f $(DESTDIR)$(plugindir)/cgperf.so

bin_PROGRAMS = cgperf
cgperf_CPPFLAGS = $(AM_CPPFLAGS) $(NCURSES_CFLAGS)
cgperf_LDADD = libprofiler.la libcgperf.la -liberty $(NCURSES_LIBS) $(MICROHTTPD_LIBS)
cgperf_SOURCES =

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = src/cli/completion/cgperf

# For editors and clangd: how to compile each C file. One set of flags serves all.
BUILT_SOURCES += compile_commands.json
CLEANFILES += compile_commands.json
ANY_FLAGS = $(DEFS) $(tests_cgperf_la_CPPFLAGS) -iquote $(srcdir)/tests/unit $(CMOCKA_CFLAGS) \
	$(NCURSES_CFLAGS) $(CPPFLAGS) $(AM_CFLAGS)
compile_commands.json: Makefile
	$(AM_V_GEN)for file in $(sort $(filter %.c,$(DIST_SOURCES))); do \
		printf '{"directory": "%s", "file": "%s", "arguments": [' \
			'$(abs_builddir)' $(srcdir)/$$file; \
		printf '%s\n' $(CC) $(ANY_FLAGS) -c | sed 's/"/\\"/g; s/.*/"&", /' | tr -d '\n'; \
		printf '"%s"]}\n' $(srcdir)/$$file; \
	done | sed '1s/^/[/; $$!s/$$/,/; $$s/$$/]/' >$@

# Documents. The folders are shipped whole.

dist_man_MANS = docs/cgperf.1 docs/collectd-cgperf.5
EXTRA_DIST = CONTRIBUTING.md LICENSE NEWS.md README.md \
	.ci .clang-format .clang-tidy .editorconfig ruff.toml debian docs kubernetes plugin-conf scripts \
	tests/bench tests/guest tests/harness tests/package tests/packages tests/pytest.ini tests/system
dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

# Tests.

noinst_PROGRAMS = tests/workload
# A sanitizer would add page faults of its own.
tests_workload_CFLAGS = -std=c11 -pthread $(WARNINGS)
TESTS = tests/system/run
AM_TESTS_ENVIRONMENT = export CGPERF_BUILD=$(abs_builddir);

check_PROGRAMS =
if HAVE_CMOCKA
TESTS += tests/unit/unit
check_PROGRAMS += tests/unit/unit
endif
tests_unit_unit_CPPFLAGS = $(AM_CPPFLAGS) -iquote $(srcdir)/tests -iquote $(srcdir)/tests/unit \
	$(CMOCKA_CFLAGS)
tests_unit_unit_LDFLAGS = -Wl,--wrap=mkdirat
tests_unit_unit_LDADD = libprofiler.la libcgperf.la -liberty $(CMOCKA_LIBS)
tests_unit_unit_SOURCES = tests/unit/properties.c tests/unit/unit.c tests/unit/unit.h

# The linker's options for the WRAP lines of a file in tests/faults.
WRAP_LINES = sed -n 's/^WRAP(\([^,]*\),.*/-Wl,--wrap=\1/p' $(srcdir)/tests/faults
WRAP_CALLS = -Wl,--wrap=free,--wrap=bpf_object__destroy_skeleton `$(WRAP_LINES)/calls.c`

# The plugin again, with calls that can be made to fail.
noinst_LTLIBRARIES += tests/cgperf.la
FAULT_FILES = tests/faults/by_call_site.c tests/faults/calls.c tests/faults/faults.h
tests_cgperf_la_SOURCES = $(FAULT_FILES) tests/faults/plugin.c $(cgperf_la_SOURCES)
tests_cgperf_la_CPPFLAGS = $(cgperf_la_CPPFLAGS) -iquote $(srcdir)/tests
tests_cgperf_la_LIBADD = $(cgperf_la_LIBADD)
tests_cgperf_la_LDFLAGS = $(cgperf_la_LDFLAGS) -rpath $(plugindir) \
	$(WRAP_CALLS) `$(WRAP_LINES)/plugin.c`

# The command again, likewise.
if WITH_BPF
noinst_PROGRAMS += tests/faulty
endif
tests_faulty_SOURCES = $(FAULT_FILES)
tests_faulty_CPPFLAGS = $(AM_CPPFLAGS) -iquote $(srcdir)/tests
tests_faulty_LDADD = $(cgperf_OBJECTS) $(cgperf_LDADD)
tests_faulty_LDFLAGS = $(WRAP_CALLS)
EXTRA_tests_faulty_DEPENDENCIES = $(cgperf_OBJECTS) libprofiler.la libcgperf.la

# A clock that the system tests move by hand.
noinst_LTLIBRARIES += tests/clock.la
tests_clock_la_SOURCES = tests/clock.c
tests_clock_la_CFLAGS = -std=c11 $(WARNINGS)
tests_clock_la_LDFLAGS = -module -avoid-version -shared -rpath $(plugindir)

# It needs clang: see scripts/fuzz.
EXTRA_PROGRAMS = tests/fuzz/fuzz
tests_fuzz_fuzz_CPPFLAGS = $(AM_CPPFLAGS) -iquote $(srcdir)/tests
tests_fuzz_fuzz_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_fuzz_LDADD = libprofiler.la libcgperf.la -liberty
tests_fuzz_fuzz_SOURCES = \
	tests/fuzz/files.c tests/fuzz/fuzz.c tests/fuzz/fuzz.h tests/fuzz/profiles.c tests/fuzz/texts.c

# Says what was skipped, which automake would leave in a log.
check-local: check-TESTS
	@$(if $(CMOCKA_LIBS),:,echo "SKIPPED the unit tests: they need libcmocka-dev")
	@grep -hE '^SKIPPED|need| passed' tests/system/run.log | cut -d: -f1,3- | sort -u

.PHONY: bench soak unit-tests

# Builds the unit tests and the replays, and nothing else.
unit-tests: $(BUILT_SOURCES)
	$(MAKE) $(AM_MAKEFLAGS) tests/unit/unit tests/replay/replay

soak:
	$(srcdir)/scripts/soak

# MEASURES="read switch" runs only those.

bench: all
	CGPERF_BUILD=$(abs_builddir) PYTHONPATH=$(abs_srcdir)/tests \
		/usr/bin/python3 -B -m bench $(MEASURES)

include src/base/Makemodule.am
include src/bpf/Makemodule.am
include src/cgroup/Makemodule.am
include src/cli/Makemodule.am
include src/contention/Makemodule.am
include src/counters/Makemodule.am
include src/history/Makemodule.am
include src/http/Makemodule.am
include src/measure/Makemodule.am
include src/metrics/Makemodule.am
include src/monitor/Makemodule.am
include src/plugin/Makemodule.am
include src/profile/Makemodule.am
include src/rdt/Makemodule.am
include src/report/Makemodule.am
include src/run/Makemodule.am
include src/sampler/Makemodule.am
include src/sched/Makemodule.am
include src/service/Makemodule.am
include src/stacks/Makemodule.am
include src/usage/Makemodule.am
include src/why/Makemodule.am
include tests/replay/Makemodule.am
