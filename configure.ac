AC_PREREQ([2.69])
AC_INIT([cgperf], [0.2.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_CONFIG_SRCDIR([src/plugin/plugin.c])
# Only to keep autoconf's PACKAGE_* off the command line: they clash with
# collectd's. No source includes it.
AC_CONFIG_HEADERS([configured.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

AC_ARG_WITH([plugindir],
  [AS_HELP_STRING([--with-plugindir=DIR], [where cgperf.so goes @<:@LIBDIR/collectd@:>@])],
  [plugindir=$withval], [plugindir='${libdir}/collectd'])
AC_SUBST([plugindir])
AC_ARG_WITH([bpf],
  [AS_HELP_STRING([--without-bpf], [leave out the bpf engine, which needs clang, bpftool and libbpf])],
  [], [with_bpf=yes])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers@<:@=thread@:>@], [build with ASan and UBSan, or TSan])])
AC_ARG_VAR([COLLECTD_INCLUDE], [the folder of collectd's headers @<:@/usr/include/collectd@:>@])
AC_ARG_VAR([BPF_CPPFLAGS], [preprocessor flags for the BPF programs])
AC_ARG_VAR([CLANG], [the compiler for the BPF programs])
AC_ARG_VAR([BPFTOOL], [the program that makes their skeletons])

: "${COLLECTD_INCLUDE:=/usr/include/collectd}"
AS_IF([test ! -f "$COLLECTD_INCLUDE/core/daemon/plugin.h"],
  [AC_MSG_ERROR([collectd's headers are not in $COLLECTD_INCLUDE; install collectd-dev])])
AC_SEARCH_LIBS([timer_create], [rt])
AC_CHECK_LIB([pfm], [pfm_initialize], [:], [AC_MSG_ERROR([libpfm is missing; install libpfm4-dev])])
PKG_CHECK_MODULES([YAJL], [yajl >= 2.1])
PKG_CHECK_MODULES([NCURSES], [ncurses])
PKG_CHECK_MODULES([MICROHTTPD], [libmicrohttpd >= 0.9.71])
PKG_CHECK_MODULES([PROFILER], [libdw libelf libprotobuf-c libcurl >= 7.87 libcrypto >= 3 zlib libseccomp >= 2.5 libcap
  libdebuginfod liblzma libzstd])
AC_CHECK_LIB([Zydis], [ZydisDecoderDecodeFull], [PROFILER_LIBS="$PROFILER_LIBS -lZydis"],
  [AC_MSG_ERROR([Zydis 4 is missing; install libzydis-dev])])
AC_CHECK_LIB([iberty], [rust_demangle_callback], [:],
  [AC_MSG_ERROR([libiberty is missing; install libiberty-dev])])
AC_CHECK_PROGS([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing; install protobuf-c-compiler])])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AS_IF([test "$with_bpf" != no], [
  PKG_CHECK_MODULES([LIBBPF], [libbpf >= 1.0], [],
    [AC_MSG_ERROR([libbpf 1.0 is missing; install libbpf-dev, or use --without-bpf])])
  AC_CHECK_PROGS([CLANG], [clang])
  AS_IF([test -z "$CLANG"], [AC_MSG_ERROR([clang is missing; install it, or use --without-bpf])])
  AC_PATH_PROG([BPFTOOL], [bpftool], [], [$PATH:/usr/sbin:/sbin])
  AS_IF([test -z "$BPFTOOL"],
    [AC_MSG_ERROR([bpftool is missing; install it, or use --without-bpf])])
  # clang's BPF target does not look where Debian keeps <asm/types.h>.
  : "${BPF_CPPFLAGS:=-idirafter /usr/include/$($CC -print-multiarch)}"
])
AM_CONDITIONAL([WITH_BPF], [test "$with_bpf" != no])

WARNINGS="-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wvla -Wundef"
WARNINGS="$WARNINGS -Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])
AS_IF([test "$enable_sanitizers" = yes],
  [SANITIZERS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AS_IF([test "$enable_sanitizers" = thread], [SANITIZERS=-fsanitize=thread])
AC_SUBST([SANITIZERS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
