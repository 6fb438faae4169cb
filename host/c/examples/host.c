// Runs a plugin on this program's own tensors, with no dataset.
//
//     host components/built/clip.wasm

#include <stdio.h>
#include <stdlib.h>

#include "tensormill.h"

static void check(TensormillStatus status) {
  if (status != TENSORMILL_OK) {
    fprintf(stderr, "error %d: %s\n", status, tensormill_last_error());
    exit(2);
  }
}

int main(int argc, char **argv) {
  const char *plugin = argc > 1 ? argv[1] : NULL;
  float values[2][2] = {{0.5, 3}, {-2, 0}};
  DLTensor action = {.data = values, .device = {kDLCPU, 0}, .ndim = 2,
                     .dtype = {kDLFloat, 32, 1}, .shape = (int64_t[]){2, 2}};
  TensormillStep *step;
  TensormillTensors *batch, *result;
  DLManagedTensorVersioned *clipped;
  check(tensormill_step_new(NULL, plugin, "{\"limit\": 1}", NULL, &step));
  check(tensormill_tensors_new(&batch));
  check(tensormill_tensors_insert(batch, "action", &action));
  check(tensormill_step_forward(step, batch, NULL, &result));
  check(tensormill_tensors_take(result, "action", &clipped));
  for (int at = 0; at < 4; at++) printf("%g ", ((float *)clipped->dl_tensor.data)[at]); // 0.5 1 -1 0

  clipped->deleter(clipped);
  tensormill_tensors_free(result);
  tensormill_tensors_free(batch);
  tensormill_step_free(step);
  return 0;
}
