// SPDX-License-Identifier: MIT
/*
 * Messages that follow each other read as one, with their lists joined. So each
 * item goes into the compressor as a profile of its own, and no second copy of
 * the whole is ever in memory.
 */
#include "profile/pprof.h"

#include "profile/profile.pb-c.h"

#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8
#define TEXT(string) ((int64_t)profile_string_index(string))

struct pprof_writer {
  ProtobufCBuffer buffer; /* first: append() is given its address */
  z_stream gzip;
  FILE *out;
  uint8_t pending[16384]; /* protobuf-c appends a few bytes at a time */
  size_t used;
};

static void compress_pending(struct pprof_writer *writer, int flush) {
  uint8_t chunk[sizeof(writer->pending)];

  writer->gzip.next_in = writer->pending;
  writer->gzip.avail_in = (uInt)writer->used;
  do {
    writer->gzip.next_out = chunk;
    writer->gzip.avail_out = sizeof(chunk);
    deflate(&writer->gzip, flush);
    fwrite(chunk, 1, sizeof(chunk) - writer->gzip.avail_out, writer->out);
  } while (writer->gzip.avail_out == 0);
  writer->used = 0;
}

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *data) {
  struct pprof_writer *writer = (struct pprof_writer *)buffer;

  for (size_t i = 0; i < size; i++) {
    if (writer->used == sizeof(writer->pending))
      compress_pending(writer, Z_NO_FLUSH);
    writer->pending[writer->used++] = data[i];
  }
}

/* Writes a profile that has only this one item in one of its lists. */
#define put(writer, list, item)                                                \
  do {                                                                         \
    Pprof__Profile part = PPROF__PROFILE__INIT;                                \
    __typeof__(*part.list) only = (item);                                      \
    part.list = &only;                                                         \
    part.n_##list = 1;                                                         \
    pprof__profile__pack_to_buffer(&part, &(writer)->buffer);                  \
  } while (0)

static Pprof__Type type_of(const struct profile_type *type) {
  Pprof__Type wire = PPROF__TYPE__INIT;

  wire.name = TEXT(type->name);
  wire.unit = TEXT(type->unit);
  return wire;
}

static void put_header(struct pprof_writer *writer,
                       const struct profile *profile) {
  Pprof__Profile header = PPROF__PROFILE__INIT;
  Pprof__Type period_type = type_of(&profile->period_type);
  int64_t comments[PROFILE_MAX_COMMENTS];

  for (size_t i = 0; i < profile->nr_types; i++) {
    Pprof__Type type = type_of(&profile->types[i]);

    put(writer, types, &type);
    if (i == profile->default_type)
      header.default_type = type.name;
  }
  ARRAY_FOREACH (comment, &profile->comments)
    comments[header.n_comments++] = TEXT(*comment);
  header.comments = comments;
  header.time = profile->time;
  header.duration = profile->duration;
  header.period = profile->period;
  header.period_type = &period_type;
  pprof__profile__pack_to_buffer(&header, &writer->buffer);
}

static void put_sample(struct pprof_writer *writer,
                       const struct profile_sample *sample, size_t nr_types) {
  Pprof__Sample wire = PPROF__SAMPLE__INIT;
  Pprof__Label labels[PROFILE_MAX_LABELS], *pointers[PROFILE_MAX_LABELS];
  uint64_t stack[PROFILE_MAX_DEPTH];

  for (size_t i = 0; i < sample->depth; i++)
    stack[i] = sample->stack[i];
  for (size_t i = 0; i < sample->nr_labels; i++) {
    pointers[i] = &labels[i];
    pprof__label__init(&labels[i]);
    labels[i].key = TEXT(sample->labels[i].key);
    labels[i].text = TEXT(sample->labels[i].text);
    labels[i].unit = TEXT(sample->labels[i].unit);
    labels[i].number = sample->labels[i].number;
  }
  wire.stack = stack;
  wire.n_stack = sample->depth;
  wire.labels = pointers;
  wire.n_labels = sample->nr_labels;
  wire.values = (int64_t *)sample->values;
  wire.n_values = nr_types;
  put(writer, samples, &wire);
}

static void put_mapping(struct pprof_writer *writer,
                        const struct profile_mapping *mapping, size_t id) {
  Pprof__Mapping wire = PPROF__MAPPING__INIT;

  wire.id = id;
  wire.start = mapping->start;
  wire.limit = mapping->limit;
  wire.offset = mapping->offset;
  wire.file = TEXT(mapping->file);
  wire.build_id = TEXT(mapping->build_id);
  /* Or pprof would look for symbols in the viewer's file of that name. */
  wire.has_functions = true;
  put(writer, mappings, &wire);
}

static void put_location(struct pprof_writer *writer,
                         const struct profile_location *location, size_t id) {
  Pprof__Location wire = PPROF__LOCATION__INIT;
  Pprof__Line lines[PROFILE_MAX_LINES], *pointers[PROFILE_MAX_LINES];

  for (size_t i = 0; i < location->nr_lines; i++) {
    pointers[i] = &lines[i];
    pprof__line__init(&lines[i]);
    lines[i].function = location->lines[i].function;
    lines[i].line = location->lines[i].line;
  }
  wire.id = id;
  wire.mapping = location->mapping;
  wire.address = location->address;
  wire.lines = pointers;
  wire.n_lines = location->nr_lines;
  put(writer, locations, &wire);
}

static void put_function(struct pprof_writer *writer,
                         const struct profile_function *function, size_t id) {
  Pprof__Function wire = PPROF__FUNCTION__INIT;

  wire.id = id;
  wire.name = TEXT(function->name);
  wire.system_name = TEXT(function->system_name);
  wire.file = TEXT(function->file);
  wire.start_line = function->start_line;
  put(writer, functions, &wire);
}

int pprof_write(const struct profile *profile, FILE *out) {
  struct pprof_writer writer = {.buffer.append = append, .out = out};

  if (deflateInit2(&writer.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
                   GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
    return -ENOMEM;
  put_header(&writer, profile);
  ARRAY_FOREACH (sample, &profile->samples)
    put_sample(&writer, sample, profile->nr_types);
  for (size_t i = 0; i < profile->mappings.count; i++)
    put_mapping(&writer, &profile->mappings.items[i], i + 1);
  for (size_t i = 0; i < profile->locations.count; i++)
    put_location(&writer, &profile->locations.items[i], i + 1);
  for (size_t i = 0; i < profile->functions.count; i++)
    put_function(&writer, &profile->functions.items[i], i + 1);
  ARRAY_FOREACH (text, &profile->strings)
    put(&writer, strings,
        ((ProtobufCBinaryData){strlen(*text), (uint8_t *)*text}));
  compress_pending(&writer, Z_FINISH);
  deflateEnd(&writer.gzip);
  return 0;
}
