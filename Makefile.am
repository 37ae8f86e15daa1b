ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -D_GNU_SOURCE -iquote $(srcdir)/src \
	-DCGPERF_VERSION='"$(VERSION)"' -DSOURCE_DIR='"$(srcdir)"' \
	$(YAJL_CFLAGS) $(LIBBPF_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden $(WARNINGS) $(SANITIZERS)

# The library that the plugin and the command share.

noinst_LTLIBRARIES = libcgperf.la
libcgperf_la_LIBADD = $(YAJL_LIBS) $(LIBBPF_LIBS) -lpfm -lm
libcgperf_la_SOURCES = \
	src/base/array.c src/base/array.h \
	src/base/clock.h \
	src/base/embed.h \
	src/base/fd.c src/base/fd.h \
	src/base/file.c src/base/file.h \
	src/base/host.c src/base/host.h \
	src/base/json.c src/base/json.h \
	src/base/log.c src/base/log.h \
	src/base/map.c src/base/map.h \
	src/base/mount.c src/base/mount.h \
	src/base/text.c src/base/text.h \
	src/cgroup/identity.c src/cgroup/identity.h \
	src/cgroup/name.c src/cgroup/name.h \
	src/cgroup/pattern.c src/cgroup/pattern.h \
	src/cgroup/runtime.c src/cgroup/runtime.h \
	src/cgroup/shape.c src/cgroup/shape.h \
	src/cgroup/template.c src/cgroup/template.h \
	src/cgroup/tree.c src/cgroup/tree.h \
	src/counters/backend.h \
	src/counters/cpus.c src/counters/cpus.h \
	src/counters/engine.c src/counters/engine.h \
	src/counters/event.c src/counters/event.h \
	src/counters/fd_engine.c \
	src/counters/libpfm.c src/counters/libpfm.h \
	src/counters/probe.c src/counters/probe.h \
	src/counters/set.c src/counters/set.h \
	src/counters/slices.h \
	src/counters/tally.c src/counters/tally.h \
	src/metrics/catalog.c src/metrics/catalog.h \
	src/metrics/formula.c src/metrics/formula.h \
	src/metrics/group.c src/metrics/group.h \
	src/monitor/block.c src/monitor/block.h \
	src/monitor/counters_source.c \
	src/monitor/monitor.c src/monitor/monitor.h \
	src/monitor/rdt_source.c \
	src/monitor/roster.c src/monitor/roster.h \
	src/monitor/settings.c src/monitor/settings.h \
	src/monitor/snapshot.c src/monitor/snapshot.h \
	src/monitor/source.h \
	src/monitor/targets.c src/monitor/targets.h \
	src/rdt/activity.c \
	src/rdt/arrange.c \
	src/rdt/census.c \
	src/rdt/groups.c \
	src/rdt/internal.h \
	src/rdt/plan.c \
	src/rdt/rdt.c src/rdt/rdt.h \
	src/rdt/resctrl.c src/rdt/resctrl.h \
	src/rdt/signature.c \
	src/rdt/values.c

src/metrics/catalog.lo: plugin-conf/groups.json

if WITH_BPF
libcgperf_la_SOURCES += \
	src/counters/bpf_engine.c \
	src/counters/bpf_loader.c src/counters/bpf_loader.h
else
libcgperf_la_SOURCES += src/counters/bpf_absent.c
endif

src/counters/bpf_loader.lo: src/counters/slices.bpf.o
src/counters/slices.bpf.o: src/counters/slices.bpf.c src/counters/slices.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CLANG) -target bpf -mcpu=v3 -O2 -g \
		-fdebug-prefix-map=$(abs_builddir)=. -Wall -Wextra $(filter -Werror,$(WARNINGS)) \
		-iquote $(srcdir)/src $(LIBBPF_CFLAGS) $(BPF_CPPFLAGS) -c -o $@ $<
CLEANFILES = src/counters/slices.bpf.o

# The plugin.

plugin_LTLIBRARIES = cgperf.la
cgperf_la_CPPFLAGS = $(AM_CPPFLAGS) -isystem $(COLLECTD_INCLUDE) -isystem $(COLLECTD_INCLUDE)/..
cgperf_la_LDFLAGS = -module -avoid-version -shared
cgperf_la_LIBADD = libcgperf.la
cgperf_la_SOURCES = \
	src/plugin/collectd.h \
	src/plugin/config.c src/plugin/config.h \
	src/plugin/plugin.c \
	src/plugin/sender.c src/plugin/sender.h

install-data-hook:
	rm -f $(DESTDIR)$(plugindir)/cgperf.la
uninstall-hook:
	rm -f $(DESTDIR)$(plugindir)/cgperf.so

# The command.

bin_PROGRAMS = cgperf
cgperf_CPPFLAGS = $(AM_CPPFLAGS) $(NCURSES_CFLAGS)
cgperf_LDADD = libcgperf.la $(NCURSES_LIBS)
cgperf_SOURCES = \
	src/cli/check.c \
	src/cli/cleanup.c \
	src/cli/cli.h \
	src/cli/events.c \
	src/cli/main.c \
	src/cli/options.c \
	src/cli/session.c \
	src/cli/stat.c \
	src/cli/table.c src/cli/table.h \
	src/cli/targets.c \
	src/cli/top.c

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = src/cli/completion/cgperf

# Documents. The folders are shipped whole.

dist_man_MANS = docs/cgperf.1 docs/collectd-cgperf.5
EXTRA_DIST = LICENSE README.md src/counters/slices.bpf.c \
	.ci .clang-format .clang-tidy ruff.toml debian docs plugin-conf scripts \
	tests/bench tests/guest tests/harness tests/package tests/packages tests/pytest.ini tests/system
dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

# Tests.

noinst_PROGRAMS = tests/workload
TESTS = tests/system/run
AM_TESTS_ENVIRONMENT = export CGPERF_BUILD=$(abs_builddir);

if HAVE_CMOCKA
TESTS += tests/unit/unit
check_PROGRAMS = tests/unit/unit
endif
tests_unit_unit_CPPFLAGS = $(AM_CPPFLAGS) -iquote $(srcdir)/tests/unit $(CMOCKA_CFLAGS)
tests_unit_unit_LDFLAGS = -Wl,--wrap=mkdirat
tests_unit_unit_LDADD = libcgperf.la $(CMOCKA_LIBS)
tests_unit_unit_SOURCES = \
	tests/unit/base/file.c \
	tests/unit/base/map.c \
	tests/unit/base/mount.c \
	tests/unit/cgroup/identity.c \
	tests/unit/cgroup/name.c \
	tests/unit/cgroup/pattern.c \
	tests/unit/cgroup/tree.c \
	tests/unit/counters/cpus.c \
	tests/unit/counters/event.c \
	tests/unit/counters/tally.c \
	tests/unit/metrics/catalog.c \
	tests/unit/metrics/formula.c \
	tests/unit/rdt/rdt.c \
	tests/unit/unit.c tests/unit/unit.h

# Says what was skipped, which automake would leave in a log.
check-local: check-TESTS
	@$(if $(CMOCKA_LIBS),:,echo "SKIPPED the unit tests: they need libcmocka-dev")
	@grep -hE '^SKIPPED|need| passed' tests/system/run.log | cut -d: -f1,3- | sort -u

# MEASURES="read switch" runs only those.
.PHONY: bench
bench: all
	CGPERF_BUILD=$(abs_builddir) PYTHONPATH=$(abs_srcdir)/tests \
		/usr/bin/python3 -B -m bench $(MEASURES)
