// What the test programs share.

#include <assert.h>
#include <stdio.h>

#include "tensormill.h"

#define OK(call) assert((call) == TENSORMILL_OK)
#define FLOAT32 ((DLDataType){kDLFloat, 32, 1})
#define UINT8 ((DLDataType){kDLUInt, 8, 1})

static inline void insert(TensormillTensors *set, const char *name, void *data, DLDataType dtype,
                          int32_t ndim, int64_t *shape) {
  DLTensor tensor = {
      .data = data, .device = {kDLCPU, 0}, .ndim = ndim, .dtype = dtype, .shape = shape};
  OK(tensormill_tensors_insert(set, name, &tensor));
}

// Prints the first values of a tensor of float32 or int64.
static inline void print(TensormillTensors *set, const char *name, int count) {
  DLManagedTensorVersioned *tensor;
  OK(tensormill_tensors_take(set, name, &tensor));
  void *data = tensor->dl_tensor.data;
  int is_float = tensor->dl_tensor.dtype.code == kDLFloat;
  for (int at = 0; at < count; at++)
    printf("%.1f ", is_float ? ((float *)data)[at] : (float)((int64_t *)data)[at]);
  printf("\n");
  tensor->deleter(tensor);
}
