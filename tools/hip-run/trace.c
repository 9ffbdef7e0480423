#include "trace.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "report.h"

/* The bytes of the UTF-8 character that starts the text, or 0 if none does. */
static int character_bytes(const unsigned char *text) {
  static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  if (*text < 0x80) return 1;
  if (*text < 0xC0 || *text >= 0xF8) return 0;
  const int bytes = 2 + (*text >= 0xE0) + (*text >= 0xF0);
  uint32_t code = *text & 0x7FU >> bytes;
  for (int i = 1; i < bytes; i++) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3FU);
  }
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= least[bytes] && code <= 0x10FFFF && !is_surrogate ? bytes : 0;
}

/* JSON cannot hold a byte that is no UTF-8, so such a one is spelled out, like \xFF. */
static void write_string(FILE *json, const char *text) {
  fputc('"', json);
  for (const unsigned char *at = (const unsigned char *)text; *at;) {
    const int bytes = character_bytes(at);
    if (!bytes)
      fprintf(json, "\\\\x%02X", *at);
    else if (iscntrl(*at) || *at == '"' || *at == '\\')
      fprintf(json, "\\u%04X", *at);
    else
      fwrite(at, 1, (size_t)bytes, json);
    at += bytes ? bytes : 1;
  }
  fputc('"', json);
}

static void write_events(FILE *json, const rt_profile *profile, const char *device) {
  fputs("{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n"
        "{\"ph\": \"M\", \"pid\": 1, \"tid\": 1, \"name\": \"thread_name\", \"args\": {\"name\": ",
        json);
  write_string(json, device);
  fputs("}}", json);
  /* In whole nanoseconds, since a viewer would nest or drop events that overlap by rounding. */
  double start = 0;
  for (int32_t i = 0; i < profile->count; i++) {
    const rt_call *call = &profile->calls[i];
    const double nanoseconds = round(call->microseconds * 1e3);
    fputs(",\n{\"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"name\": ", json);
    write_string(json, call->name);
    fprintf(json,
            ", \"cat\": \"%s\", \"ts\": %.3f, \"dur\": %.3f, "
            "\"args\": {\"bytes\": %" PRId64 ", \"GB/s\": %.1f}}",
            call->operation, start / 1e3, nanoseconds / 1e3, call->bytes,
            nanoseconds > 0 ? (double)call->bytes / nanoseconds : 0);
    start += nanoseconds;
  }
  fputs("\n]}\n", json);
}

bool stage_trace(output_file *file, const rt_profile *profile, const char *device) {
  char *text = NULL;
  size_t bytes = 0;
  FILE *json = open_memstream(&text, &bytes);
  if (!json) return FAIL("out of memory");
  write_events(json, profile, device);
  const bool is_whole = !ferror(json);
  const bool done = fclose(json) == 0 && is_whole && text
                        ? stage_output(file, &(rt_span){text, bytes}, 1)
                        : FAIL("out of memory");
  free(text);
  return done;
}
