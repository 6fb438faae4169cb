// Tokenizes a task with a frozen recipe, and prints what stops two plugins that misbehave.

#include "support.h"

int main(void) {
  TensormillFrozen *frozen;
  TensormillTensors *raw, *fed;
  OK(tensormill_frozen_load(NULL, "words.frozen", &frozen));
  OK(tensormill_tensors_new(&raw));
  insert(raw, "task", "lift the cup", UINT8, 1, (int64_t[]){12});
  OK(tensormill_frozen_normalize(frozen, raw, &fed));
  print(fed, "task_ids", 4);

  TensormillHost *host;
  TensormillStep *step;
  OK(tensormill_host_new(&host));
  OK(tensormill_host_set_limit(host, "compile-memory", "50MB"));
  assert(tensormill_step_new(host, "bomb.wasm", NULL, NULL, &step) != TENSORMILL_OK);
  puts(tensormill_last_error());

  const char *large = "{\"fault\": \"large-output\", \"amount\": 200000000}";
  OK(tensormill_step_new(NULL, "misbehaving.wasm", large, NULL, &step));
  OK(tensormill_tensors_new(&raw));
  insert(raw, "action", (float[11]){0}, FLOAT32, 1, (int64_t[]){11});
  assert(tensormill_step_forward(step, raw, NULL, &fed) != TENSORMILL_OK);
  puts(tensormill_last_error());
  return 0;
}
