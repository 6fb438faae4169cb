// Freezes r.toml on d.npz, and prints the digest of one rank's validation batches from that.

#include <assert.h>
#include <stdio.h>

#include "tensormill.h"

#define OK(call) assert((call) == TENSORMILL_OK)

int main(void) {
  TensormillDataset *dataset;
  TensormillRecipe *recipe;
  TensormillLoader *loader;
  TensormillFrozen *frozen;
  OK(tensormill_dataset_open("d.npz", &dataset));
  OK(tensormill_recipe_load("r.toml", &recipe));
  OK(tensormill_loader_new(NULL, dataset, recipe, NULL, &loader));
  OK(tensormill_loader_freeze(loader, &frozen));
  OK(tensormill_frozen_save(frozen, "c.frozen"));

  TensormillLoaderOptions *options;
  OK(tensormill_loader_options_new(&options));
  assert(tensormill_loader_options_set_part(options, "test") != TENSORMILL_OK);
  OK(tensormill_loader_options_set_part(options, "validation"));
  OK(tensormill_loader_options_set_rank(options, 1, 3));
  OK(tensormill_loader_options_set_frozen(options, frozen));
  OK(tensormill_frozen_recipe(frozen, &recipe));
  OK(tensormill_loader_new(NULL, dataset, recipe, options, &loader));
  tensormill_loader_options_free(options);

  TensormillEpoch *epoch;
  TensormillDigest *digest;
  TensormillTensors *batch;
  OK(tensormill_epoch_start(loader, 0, &epoch));
  OK(tensormill_digest_new(&digest));
  while (tensormill_epoch_next(epoch, &batch) == TENSORMILL_OK) {
    OK(tensormill_digest_update(digest, batch));
  }
  printf("%s %s\n", tensormill_version(), tensormill_digest_hex(digest));
  return 0;
}
