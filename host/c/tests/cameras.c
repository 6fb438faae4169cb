// Prints each task of the dataset in `robot` under r.toml, and then the epoch's digest.

#include <assert.h>
#include <stdio.h>

#include "tensormill.h"

#define OK(call) assert((call) == TENSORMILL_OK)

// FFmpeg would call this in the place of dav1d, if the library exported it.
void dav1d_open(void) __attribute__((weak));

int main(void) {
  assert(!dav1d_open);
  TensormillHost *host;
  TensormillDataset *dataset;
  TensormillRecipe *recipe;
  TensormillLoader *loader;
  OK(tensormill_host_new(&host));
  OK(tensormill_host_set_frame_cache(host, "frames", 1000000));
  OK(tensormill_dataset_open("robot", &dataset));
  OK(tensormill_recipe_load("r.toml", &recipe));
  OK(tensormill_loader_new(host, dataset, recipe, NULL, &loader));

  TensormillEpoch *epoch;
  TensormillDigest *digest;
  TensormillTensors *batch;
  OK(tensormill_epoch_start(loader, 0, &epoch));
  OK(tensormill_digest_new(&digest));
  while (tensormill_epoch_next(epoch, &batch) == TENSORMILL_OK) {
    OK(tensormill_digest_update(digest, batch));
    for (size_t sample = 0; tensormill_tensors_task(batch, sample); sample++) {
      puts(tensormill_tensors_task(batch, sample));
    }
  }
  puts(tensormill_digest_hex(digest));
  return 0;
}
