// Clips every float32 field to [-limit, limit]. It is written in C against the WIT alone.

#include <stdlib.h>
#include <string.h>

#include "transform_plugin.h"

#define TRANSFORM(name) exports_tensormill_data_transform_##name
#define DEFAULT_LIMIT 5.0

typedef transform_plugin_string_t string;
typedef TRANSFORM(error_t) error;

struct TRANSFORM(transformer_t) {
  float limit;
};

static bool refuse(error *err, const char *message) {
  err->field.is_some = false;
  transform_plugin_string_dup(&err->message, message);
  return false;
}

static bool skip(string *text, const char *word) {
  size_t len = strlen(word);
  if (text->len < len) return false;
  for (size_t at = 0; at < len; at++) {
    if (text->ptr[at] != word[at]) return false;
  }
  *text = (string){text->ptr + len, text->len - len};
  return true;
}

// Appends the digits at the start of `text` to `number`, and returns ten to their count.
static double read_digits(string *text, double *number) {
  double scale = 1;
  for (; text->len > 0 && *text->ptr >= '0' && *text->ptr <= '9'; text->ptr++, text->len--) {
    *number = *number * 10 + (*text->ptr - '0');
    scale *= 10;
  }
  return scale;
}

// The host writes JSON without spaces, so the configuration is `{}` or like `{"limit":2.5}`.
static bool read_limit(string config, float *limit, error *err) {
  double number = DEFAULT_LIMIT;
  skip(&config, "{");
  if (skip(&config, "\"limit\":")) {
    number = 0;
    read_digits(&config, &number);
    if (skip(&config, ".")) {
      double scale = read_digits(&config, &number);
      number /= scale;
    }
  }
  *limit = (float)number;
  return skip(&config, "}") || refuse(err, "its one option is `limit`, a plain number such as 2.5");
}

bool TRANSFORM(describe)(string *config, TRANSFORM(list_field_t) *fields,
                         TRANSFORM(description_t) *ret, error *err) {
  float limit;
  bool is_valid = read_limit(*config, &limit, err);
  transform_plugin_string_free(config);
  if (!is_valid) {
    TRANSFORM(list_field_free)(fields);
    return false;
  }
  *ret = (TRANSFORM(description_t)){.scope = TENSORMILL_DATA_TYPES_SCOPE_FRAME};
  ret->reads.ptr = malloc(fields->len * sizeof(string));
  ret->writes.ptr = fields->ptr;
  for (size_t at = 0; at < fields->len; at++) {
    TRANSFORM(field_t) field = fields->ptr[at];
    if (field.dtype == TENSORMILL_DATA_TYPES_DTYPE_FLOAT32) {
      string *name = &ret->reads.ptr[ret->reads.len++];
      transform_plugin_string_dup_n(name, (const char *)field.name.ptr, field.name.len);
      ret->writes.ptr[ret->writes.len++] = field;
    } else {
      TRANSFORM(field_free)(&field);
    }
  }
  return true;
}

bool TRANSFORM(static_transformer_create)(string *config, TRANSFORM(list_field_t) *fields,
                                          TRANSFORM(list_summary_t) *statistics,
                                          TRANSFORM(own_transformer_t) *ret, error *err) {
  float limit;
  bool is_valid = read_limit(*config, &limit, err);
  transform_plugin_string_free(config);
  TRANSFORM(list_field_free)(fields);
  TRANSFORM(list_summary_free)(statistics);
  if (is_valid) {
    TRANSFORM(transformer_t) *self = malloc(sizeof *self);
    self->limit = limit;
    *ret = TRANSFORM(transformer_new)(self);
  }
  return is_valid;
}

bool TRANSFORM(method_transformer_forward)(TRANSFORM(borrow_transformer_t) self,
                                           TRANSFORM(list_column_t) *columns,
                                           transform_plugin_list_u64_t *keys,
                                           TRANSFORM(list_column_t) *ret, error *err) {
  float limit = self->limit;
  for (size_t column = 0; column < columns->len; column++) {
    transform_plugin_list_u8_t data = columns->ptr[column].values.val.dense.data;
    float *values = (float *)data.ptr;
    for (size_t at = 0; at < data.len / sizeof(float); at++) {
      float value = values[at];
      values[at] = value < -limit ? -limit : value > limit ? limit : value;
    }
  }
  transform_plugin_list_u64_free(keys);
  *ret = *columns;
  return true;
}

bool TRANSFORM(method_transformer_inverse)(TRANSFORM(borrow_transformer_t) self,
                                           TRANSFORM(list_column_t) *columns,
                                           TRANSFORM(list_column_t) *ret, error *err) {
  TRANSFORM(list_column_free)(columns);
  return refuse(err, "clipping cannot be undone");
}

void TRANSFORM(transformer_destructor)(TRANSFORM(transformer_t) *self) { free(self); }
