// Normalizes a live window of two days and two nodes with a frozen graph, and denormalizes a
// prediction.

#include <math.h>

#include "support.h"

int main(int argc, char **argv) {
  assert(argc == 2);
  TensormillFrozen *frozen;
  OK(tensormill_frozen_load(NULL, argv[1], &frozen));

  TensormillTensors *raw, *fed, *predicted, *real;
  OK(tensormill_tensors_new(&raw));
  insert(raw, "level", (float[]){12, NAN, 6, 11}, FLOAT32, 2, (int64_t[]){2, 2});
  insert(raw, "height", (float[]){25, 100}, FLOAT32, 1, (int64_t[]){2});
  OK(tensormill_frozen_normalize(frozen, raw, &fed));
  print(fed, "x", 8);
  print(fed, "observed/x", 4);

  OK(tensormill_tensors_new(&predicted));
  insert(predicted, "y", (float[]){1.5, -1}, FLOAT32, 2, (int64_t[]){2, 1});
  OK(tensormill_frozen_denormalize(frozen, predicted, &real));
  print(real, "y", 2);
  return 0;
}
