// SPDX-License-Identifier: MIT
#include "report/origin.h"

#include "base/text.h"

#include <string.h>

/* These are shell patterns, with spaces between them. */
static const char standard_functions[] =
    /* libc, for programs that have it linked in */
    "__* _int_* _IO_* _dl_* *@plt pthread_* futex_* lll_* syscall memcpy "
    "memmove memset memcmp memchr strlen strcmp strncmp strcpy strncpy strchr "
    "strstr strdup malloc calloc realloc free cfree qsort printf snprintf read "
    "write pread pwrite fsync fdatasync flock fcntl recv recvfrom recvmsg send "
    "sendto sendmsg connect poll select sleep usleep nanosleep clock_nanosleep "
    "clock_gettime "
    /* C++ and Rust */
    "operator?new* operator?delete* std::* core::* alloc::* <std::* <core::* "
    "<alloc::* "
    /* Go */
    "runtime[./]* internal/* syscall.* sync[./]* bytes.* strings.* strconv.* "
    "fmt.* sort.* reflect.* encoding/* os[./]* net[./]* io[./]* bufio.* time.* "
    "math[./]* regexp[./]* crypto/* compress/* hash/* container/* unicode[./]* "
    "context.* slices.* maps.* path[./]* log[./]* errors.* text/* html/* "
    "mime[./]* database/* vendor/* "
    /* Java, Node.js and Python */
    "java[./]* jdk[./]* sun[./]* com.sun.* Interpreter StubRoutines* v8::* "
    "node::* Builtin* *?node:[!:]* _Py* Py*";

static const char runtime_files[] =
    "[[]vdso] libc.so* libc-* libm.so* libm-* libpthread* ld-* libgcc_s* "
    "libstdc++* libc++* libjvm.so libjava.so libnio.so libnet.so libjli.so "
    "libpython* "
    "python python[23]*";

static const char runtime_sources[] =
    "/usr/include/* <frozen?* */go*/src/runtime/* */go*/src/internal/*";

/* Java's names begin with their type: "int java.lang.String.indexOf(int)". */
static const char *without_type(const char *name) {
  const char *space = strchr(name, ' '), *bracket = strchr(name, '(');

  return space && bracket && space < bracket && text_ends_with(name, ")") &&
                 bracket[-1] != ' '
             ? space + 1
             : name;
}

bool function_is_standard(const char *name) {
  return text_fits_any(standard_functions, without_type(name));
}

enum origin origin_of(const struct profile *profile,
                      const struct profile_location *location,
                      const struct profile_function *function) {
  const char *source = function->file;
  const char *file = location->mapping
                         ? profile->mappings.items[location->mapping - 1].file
                         : "";

  if (strcmp(file, PROFILE_KERNEL) == 0 ||
      text_ends_with(function->name, "_[k]"))
    return ORIGIN_KERNEL;
  if (text_ends_with(source, ".py"))
    return strstr(source, "-packages/")     ? ORIGIN_LIBRARY
           : strstr(source, "/lib/python3") ? ORIGIN_RUNTIME
                                            : ORIGIN_OWN;
  if (function_is_standard(function->name) ||
      text_fits_any(runtime_files, basename(file)) ||
      strstr(file, "/lib-dynload/") || text_fits_any(runtime_sources, source))
    return ORIGIN_RUNTIME;
  return strcmp(file, PROFILE_LIBRARY) == 0 ||
                 text_fits_any("/usr/lib*.so* /lib*.so* *-packages/*.so", file)
             ? ORIGIN_LIBRARY
             : ORIGIN_OWN;
}
