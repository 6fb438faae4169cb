// A host application: runs one epoch of a recipe, and prints its digest.
//
//     train DATASET RECIPE.toml

#include <stdio.h>
#include <stdlib.h>

#include "tensormill.h"

static TensormillStatus check(TensormillStatus status) {
  if (status != TENSORMILL_OK && status != TENSORMILL_END) {
    fprintf(stderr, "error %d: %s\n", status, tensormill_last_error());
    exit(2);
  }
  return status;
}

int main(int argc, char **argv) {
  TensormillDataset *dataset;
  TensormillRecipe *recipe;
  TensormillLoader *loader;
  TensormillEpoch *epoch;
  TensormillDigest *digest;
  check(tensormill_dataset_open(argc > 1 ? argv[1] : NULL, &dataset));
  check(tensormill_recipe_load(argc > 2 ? argv[2] : NULL, &recipe));
  check(tensormill_loader_new(NULL, dataset, recipe, NULL, &loader));
  check(tensormill_epoch_start(loader, 0, &epoch));
  check(tensormill_digest_new(&digest));

  long long samples = 0;
  TensormillTensors *batch;
  while (check(tensormill_epoch_next(epoch, &batch)) == TENSORMILL_OK) {
    check(tensormill_digest_update(digest, batch));
    DLManagedTensorVersioned *first;
    check(tensormill_tensors_take(batch, tensormill_tensors_name(batch, 0), &first));
    tensormill_tensors_free(batch);
    // A model would use first->dl_tensor.data here.
    samples += first->dl_tensor.shape[0];
    first->deleter(first);
  }
  printf("%lld %s\n", samples, tensormill_digest_hex(digest));

  tensormill_digest_free(digest);
  tensormill_epoch_free(epoch);
  tensormill_loader_free(loader);
  tensormill_recipe_free(recipe);
  tensormill_dataset_free(dataset);
  return 0;
}
