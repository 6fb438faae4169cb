// Normalizes a live window of two days and two nodes with a frozen graph, and denormalizes a
// prediction.

#include <assert.h>
#include <math.h>
#include <stdio.h>

#include "tensormill.h"

#define OK(call) assert((call) == TENSORMILL_OK)

static void insert(TensormillTensors *set, const char *name, float *data, int32_t ndim,
                   int64_t *shape) {
  DLTensor tensor = {
      .data = data, .device = {kDLCPU, 0}, .ndim = ndim, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  OK(tensormill_tensors_insert(set, name, &tensor));
}

static void print(TensormillTensors *set, const char *name, int count) {
  DLManagedTensorVersioned *tensor;
  OK(tensormill_tensors_take(set, name, &tensor));
  for (int at = 0; at < count; at++) printf("%.1f ", ((float *)tensor->dl_tensor.data)[at]);
  printf("\n");
  tensor->deleter(tensor);
}

int main(int argc, char **argv) {
  assert(argc == 2);
  TensormillFrozen *frozen;
  OK(tensormill_frozen_load(NULL, argv[1], &frozen));

  TensormillTensors *raw, *fed, *predicted, *real;
  OK(tensormill_tensors_new(&raw));
  insert(raw, "level", (float[]){12, NAN, 6, 11}, 2, (int64_t[]){2, 2});
  insert(raw, "height", (float[]){25, 100}, 1, (int64_t[]){2});
  OK(tensormill_frozen_normalize(frozen, raw, &fed));
  print(fed, "x", 8);
  print(fed, "observed/x", 4);

  OK(tensormill_tensors_new(&predicted));
  insert(predicted, "y", (float[]){1.5, -1}, 2, (int64_t[]){2, 1});
  OK(tensormill_frozen_denormalize(frozen, predicted, &real));
  print(real, "y", 2);
  return 0;
}
