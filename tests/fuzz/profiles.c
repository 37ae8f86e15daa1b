// SPDX-License-Identifier: MIT
/* What a workload controls, and profiles from anywhere. */
#include "fuzz.h"

#include "profile/folded.h"
#include "profile/load.h"
#include "profile/pprof.h"
#include "profile/save.h"
#include "report/function_names.h"
#include "run/run.h"
#include "sampler/records.h"
#include "stacks/golang.h"
#include "stacks/names.h"

#include <string.h>
#include <zlib.h>

#define FOLDED "main;work;<a&b> 30\r\nmain;rest_[k] 7.5\n"
#define TEXT_AT 0x1000

static struct error error;

/* The sanitizer checks that what a result points to is really there. */
static void touch(const void *bytes, size_t size) {
  const volatile char *at = bytes;

  if (size > 0)
    (void)(at[0] + at[size - 1]);
}

static void records(char *input, size_t size) {
  struct record record;

  for (int extra = 0; extra < 2; extra++) {
    uint64_t fields = RECORD_SAMPLE_FIELDS | (extra ? PERF_SAMPLE_PERIOD : 0);

    if (record_parse(input, size, fields, &record) < 0)
      continue;
    if (record.type == PERF_RECORD_SAMPLE) {
      touch(record.sample.kernel, record.sample.nr_kernel * sizeof(uint64_t));
      touch(record.sample.stack, record.sample.stack_size);
    } else if (record.type == PERF_RECORD_MMAP2) {
      HOLDS(record.area.path + strlen(record.area.path) < input + size);
    } else if (record.type == PERF_RECORD_COMM) {
      HOLDS(record.comm.name + strlen(record.comm.name) < input + size);
    }
  }
}

static void write_record(FILE *out) {
  const struct {
    struct perf_event_header header;
    uint64_t ids, time, depth, kernel[2], abi, registers[NR_REGISTERS], room,
        stack[4], used;
  } sample = {.header = {PERF_RECORD_SAMPLE, 0, sizeof(sample)},
              .depth = 2,
              .abi = PERF_SAMPLE_REGS_ABI_64,
              .room = 32,
              .used = 16};

  fwrite(&sample, sizeof(sample), 1, out);
}

/* A JIT's perf map, kallsyms and /proc/PID/maps are all lines of addresses. */
static void perf_map(char *input, size_t size) {
  struct names map = {0}, kernel = {0};
  struct area area;

  HOLDS(names_add_perf_map(&map, input, size) <= size);
  HOLDS(names_add_kallsyms(&kernel, input, size) <= size);
  names_end_kallsyms(&kernel);
  for (uint64_t address = TEXT_AT; address < TEXT_AT + 64; address += 8) {
    const char *name = names_find(address & 8 ? &map : &kernel, address);
    HOLDS(!name || strlen(name) <= size);
  }
  names_done(&map);
  names_done(&kernel);
  if (area_parse(input, &area))
    HOLDS(area_path_length(area.path) <= size);
}

static void go_table(char *input, size_t size) {
  struct go_function function;
  struct go_table table;

  if (!go_table_parse(input, size, &table))
    return;
  go_table_find_module(&table, 0, input, size);
  table.inlined = table.bytes;
  table.inlined_size = size;
  for (uint64_t address = table.text; address - table.text < 64; address += 4) {
    struct source_lines lines;

    lines.count = 0;
    if (!go_table_find(&table, address, &function))
      continue;
    HOLDS(function.name >= input &&
          function.name + strlen(function.name) < input + size);
    go_table_lines(&table, &function, address, &lines);
  }
}

static void write_go_table(FILE *out) {
  const struct table {
    uint32_t magic;
    uint8_t sizes[4];
    uint64_t count, files, text, parts[5];
    char names[16];
    uint8_t values[8];
    uint32_t index[4], function[12];
  } table = {0xfffffff1,   {0, 0, 1, 8},       1,           0,
             TEXT_AT,      {72, 0, 0, 88, 96}, "main.work", {0, 2, 4, 48, 28},
             {16, 16, 48}, {[0] = 16, [4] = 1}};

  fwrite(&table, sizeof(table), 1, out);
}

/* Whatever was read can be written in every format, and read back as pprof. */
static void write_every_way(struct profile *profile) {
  for (int format = PROFILE_PPROF; format <= PROFILE_SVG; format++) {
    struct profile *again = NULL;
    char *bytes;
    size_t size;

    FILE *out = open_memstream(&bytes, &size);
    HOLDS(out);
    int status =
        profile_write(profile, (enum profile_format)format, "", out, &error);
    fclose(out);
    if (status == 0 && format == PROFILE_PPROF)
      HOLDS(pprof_parse(bytes, size, &again, &error) == 0);
    profile_free(again);
    free(bytes);
  }
  profile_free(profile);
}

static void pprof(char *input, size_t size) {
  struct profile *profile;

  if (pprof_parse(input, size, &profile, &error) == 0)
    write_every_way(profile);
}

/* Without the gzip, which mutations would only break. */
static void write_pprof(FILE *out) {
  unsigned char plain[4096];
  struct profile *profile;
  char *bytes;
  size_t size;

  FILE *zipped = open_memstream(&bytes, &size);
  HOLDS(zipped && folded_parse(FOLDED, strlen(FOLDED), &profile, &error) == 0);
  HOLDS(pprof_write(profile, zipped) == 0 && fclose(zipped) == 0);
  z_stream stream = {.next_in = (Bytef *)bytes,
                     .avail_in = (uInt)size,
                     .next_out = plain,
                     .avail_out = sizeof(plain)};
  HOLDS(inflateInit2(&stream, 16 + MAX_WBITS) == Z_OK &&
        inflate(&stream, Z_FINISH) == Z_STREAM_END);
  fwrite(plain, stream.total_out, 1, out);
  inflateEnd(&stream);
  profile_free(profile);
  free(bytes);
}

static void folded(char *input, size_t size) {
  struct profile *profile;

  if (profile_parse(input, size, &profile, &error) < 0)
    return;
  ARRAY_FOREACH (function, &profile->functions) {
    char lasting[PROFILE_MAX_STRING];

    function_lasting_name(function->name, lasting);
  }
  write_every_way(profile);
}

static void manifest(char *input, size_t size) {
  struct run run = {0};

  (void)size;
  if (run_parse(&run, input, &error) == 0)
    for (size_t i = 0; i < run.nr_sources; i++)
      HOLDS(*run.sources[i].label != '.' && !strchr(run.sources[i].label, '/'));
  run_done(&run);
}

const struct fuzzer profile_fuzzers[] = {
    {"records", records, .write_seed = write_record},
    {"perf_map", perf_map,
     .seed = "1000-2000 r-xp 00000000 fe:00 12 /a (deleted)\n1000 20 jit "
             "one\n0x1010 8 two\n0000000000001000 T start\t[mod]\n"},
    {"go_table", go_table, .write_seed = write_go_table},
    {"pprof", pprof, .write_seed = write_pprof},
    {"folded", folded, .seed = FOLDED},
    {"manifest", manifest,
     .seed = "{\"format\": 1, \"cgperf\": \"0.1.0\", \"started\": "
             "\"2026-12-25T08:23:49Z\", \"interval\": 1, \"seconds\": 2.5, "
             "\"command\": {\"status\": 1}, \"alerts\": [{\"name\": \"A\", "
             "\"labels\": {\"a\": \"b\"}}], "
             "\"finished\": true, \"sources\": [{\"label\": \"web\", "
             "\"origin\": \"/a\", \"state\": \"up\", \"failures\": 0, "
             "\"lost_samples\": 0, \"problem\": \"\", \"counters\": [{\"at\": "
             "1, \"seconds\": 1, \"os-cpus\": 0.9}]}]}"},
    {0},
};
