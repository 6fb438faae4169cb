// Deploys a checkpoint or a frozen recipe, by way of an export, and prints what each call gives.

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "tensormill.h"

#define OK(call) assert((call) == TENSORMILL_OK)

static void insert(TensormillTensors *set, const char *name, void *data, DLDataType dtype,
                   int32_t ndim, int64_t *shape) {
  DLTensor tensor = {
      .data = data, .device = {kDLCPU, 0}, .ndim = ndim, .dtype = dtype, .shape = shape};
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
  TensormillFrozen *original, *frozen;
  OK(strstr(argv[1], ".frozen") ? tensormill_frozen_load(NULL, argv[1], &original)
                                : tensormill_frozen_from_checkpoint(NULL, argv[1], NULL, &original));
  OK(tensormill_frozen_export(original, "exported", "lerobot"));
  OK(tensormill_frozen_from_checkpoint(NULL, "exported", NULL, &frozen));

  static unsigned char frame[48][64][3];
  memset(frame, 51, sizeof frame);
  float state[] = {1, 2}, chunk[] = {1, 1, 2, 2, 3, 3};
  DLDataType floats = {kDLFloat, 32, 1}, bytes = {kDLUInt, 8, 1};
  TensormillTensors *raw, *fed, *predicted, *actions;
  OK(tensormill_tensors_new(&raw));
  insert(raw, "observation.state", state, floats, 1, (int64_t[]){2});
  insert(raw, "observation.images.webcam", frame, bytes, 3, (int64_t[]){48, 64, 3});
  OK(tensormill_frozen_normalize(frozen, raw, &fed));
  print(fed, "observation.state", 2);
  print(fed, "observation.images.top", 1);

  OK(tensormill_tensors_new(&predicted));
  insert(predicted, "action", chunk, floats, 2, (int64_t[]){3, 2});
  OK(tensormill_frozen_denormalize_with_raw(frozen, predicted, raw, &actions));
  print(actions, "action", 6);
  return 0;
}
