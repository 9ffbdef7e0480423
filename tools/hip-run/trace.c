#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "profile_output.h"
#include "report.h"

/* JSON cannot hold a byte that is no UTF-8, so such a one is spelled out, like \xFF. */
static void write_string(FILE *json, const char *text) {
  fputc('"', json);
  for (const unsigned char *at = (const unsigned char *)text; *at;) {
    wchar_t code = 0;
    const size_t read = mbrtowc(&code, (const char *)at, strlen((const char *)at), &(mbstate_t){0});
    const size_t bytes = read <= MB_LEN_MAX && code <= 0x10FFFF ? read : 0;
    if (!bytes)
      fprintf(json, "\\\\x%02X", *at);
    else if (*at < ' ' || *at == '"' || *at == '\\')
      fprintf(json, "\\u%04X", *at);
    else
      fwrite(at, 1, bytes, json);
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
  setlocale(LC_CTYPE, "C.UTF-8");
  write_events(json, profile, device);
  const bool is_whole = !ferror(json);
  const bool done = fclose(json) == 0 && is_whole && text
                        ? stage_output(file, &(rt_span){text, bytes}, 1)
                        : FAIL("out of memory");
  free(text);
  return done;
}
