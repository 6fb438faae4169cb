// Deploys a checkpoint or a frozen recipe, by way of an export, and prints what each call gives.

#include <string.h>

#include "support.h"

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

  TensormillTensors *raw, *fed, *predicted, *actions;
  OK(tensormill_tensors_new(&raw));
  insert(raw, "observation.state", state, FLOAT32, 1, (int64_t[]){2});
  insert(raw, "observation.images.webcam", frame, UINT8, 3, (int64_t[]){48, 64, 3});
  OK(tensormill_frozen_normalize(frozen, raw, &fed));
  print(fed, "observation.state", 2);
  print(fed, "observation.images.top", 1);

  OK(tensormill_tensors_new(&predicted));
  insert(predicted, "action", chunk, FLOAT32, 2, (int64_t[]){3, 2});
  OK(tensormill_frozen_denormalize_with_raw(frozen, predicted, raw, &actions));
  print(actions, "action", 6);
  return 0;
}
