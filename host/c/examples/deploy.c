// A Push-T policy's two ends, with no dataset at hand: normalizes one observation, and denormalizes
// the chunk that a model would predict from it.
//
//     deploy RECIPE.frozen AGENT_X AGENT_Y BLOCK_X BLOCK_Y ANGLE

#include <stdio.h>
#include <stdlib.h>

#include "tensormill.h"

static void check(TensormillStatus status) {
  if (status != TENSORMILL_OK) {
    fprintf(stderr, "error %d: %s\n", status, tensormill_last_error());
    exit(2);
  }
}

static DLTensor floats(float *data, int32_t ndim, int64_t *shape) {
  return (DLTensor){
      .data = data, .device = {kDLCPU, 0}, .ndim = ndim, .dtype = {kDLFloat, 32, 1}, .shape = shape};
}

static void print(TensormillTensors *tensors, const char *name, int count) {
  DLManagedTensorVersioned *tensor;
  check(tensormill_tensors_take(tensors, name, &tensor));
  for (int at = 0; at < count; at++) printf("%.9g ", ((float *)tensor->dl_tensor.data)[at]);
  printf("\n");
  tensor->deleter(tensor);
}

int main(int argc, char **argv) {
  float state[5] = {0}, predicted[16][2] = {{0}};
  for (int at = 0; at < 5 && at + 2 < argc; at++) state[at] = strtof(argv[at + 2], NULL);

  TensormillFrozen *frozen;
  TensormillTensors *raw, *normalized, *restored;
  check(tensormill_frozen_load(NULL, argc > 1 ? argv[1] : NULL, &frozen));
  check(tensormill_tensors_new(&raw));
  DLTensor observation = floats(state, 1, (int64_t[]){5});
  check(tensormill_tensors_insert(raw, "state", &observation));
  check(tensormill_frozen_normalize(frozen, raw, &normalized));

  // The state stays in the set, since a step such as delta-actions needs it to be undone.
  DLTensor chunk = floats(&predicted[0][0], 2, (int64_t[]){16, 2});
  check(tensormill_tensors_insert(normalized, "action", &chunk));
  check(tensormill_frozen_denormalize(frozen, normalized, &restored));
  print(normalized, "state", 5);
  print(restored, "action", 2);

  tensormill_tensors_free(restored);
  tensormill_tensors_free(normalized);
  tensormill_tensors_free(raw);
  tensormill_frozen_free(frozen);
  return 0;
}
