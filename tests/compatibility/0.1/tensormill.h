/* Tensormill's C API. This file is generated.
 *
 * A function that can fail returns a status. After any but TENSORMILL_OK and TENSORMILL_END,
 * tensormill_last_error() has the message, and no output has been written.
 *
 * Each object is freed by its own function, in any order. Strings are UTF-8 and end in NUL. Threads
 * may share an object that they pass as const. Include <dlpack/dlpack.h> first, if at all. */

#ifndef TENSORMILL_H
#define TENSORMILL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef DLPACK_DLPACK_H_
/* The parts of DLPack 1.0 that this API uses. */
typedef struct { uint32_t major, minor; } DLPackVersion;
typedef struct { int32_t device_type, device_id; } DLDevice;
typedef struct { uint8_t code, bits; uint16_t lanes; } DLDataType;
enum { kDLCPU = 1 };
enum { kDLInt = 0, kDLUInt = 1, kDLFloat = 2, kDLBfloat = 4, kDLBool = 6 };

typedef struct {
  void *data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t *shape;
  int64_t *strides;
  uint64_t byte_offset;
} DLTensor;

typedef struct DLManagedTensorVersioned {
  DLPackVersion version;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  DLTensor dl_tensor;
} DLManagedTensorVersioned;
#endif

// How a call went. Later versions may add codes.
typedef enum TensormillStatus {
  // It worked.
  TENSORMILL_OK = 0,
  // The epoch has no more batches. It is no error.
  TENSORMILL_END = 1,
  // A file cannot be read or written, or holds something wrong.
  TENSORMILL_ERROR_DATA = 2,
  // A recipe, option or argument is wrong.
  TENSORMILL_ERROR_USAGE = 3,
  // The job needs more memory than there is.
  TENSORMILL_ERROR_MEMORY = 4,
  // A component turned down its configuration or input.
  TENSORMILL_ERROR_REFUSED = 5,
  // A component misbehaved, or cannot be loaded.
  TENSORMILL_ERROR_PLUGIN = 6,
  // A defect in Tensormill.
  TENSORMILL_ERROR_INTERNAL = 7,
  // A component went over one of its limits.
  TENSORMILL_ERROR_LIMIT = 8,
} TensormillStatus;

// Fields over the same frames, cut into episodes.
typedef struct TensormillDataset TensormillDataset;

// SHA-256 over a sequence of batches, as `tensormill batches` reports it.
typedef struct TensormillDigest TensormillDigest;

// The batches of one epoch.
typedef struct TensormillEpoch TensormillEpoch;

// A recipe with its statistics and plugins. It needs no dataset.
typedef struct TensormillFrozen TensormillFrozen;

// Plugins, limits and threads. A null one stands for the defaults.
typedef struct TensormillHost TensormillHost;

// A recipe fitted to a dataset, ready to give batches.
typedef struct TensormillLoader TensormillLoader;

// A null one stands for the defaults: the training part, as rank 0 of 1, with statistics fitted.
typedef struct TensormillLoaderOptions TensormillLoaderOptions;

// How a dataset becomes batches.
typedef struct TensormillRecipe TensormillRecipe;

// Tensors by name: a batch, or the fields of one sample.
typedef struct TensormillTensors TensormillTensors;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *tensormill_version(void);

// Opens a dataset in any of the formats: LeRobot, HDF5, Zarr or NumPy.
enum TensormillStatus tensormill_dataset_open(const char *path, struct TensormillDataset **out);

// Makes the small synthetic dataset of `tensormill demo`.
enum TensormillStatus tensormill_dataset_demo(struct TensormillDataset **out);

// Frees a dataset.
void tensormill_dataset_free(struct TensormillDataset *_dataset);

// Gives a loader's recipe with its statistics and plugins.
enum TensormillStatus tensormill_loader_freeze(const struct TensormillLoader *loader,
                                               struct TensormillFrozen **out);

// Writes a frozen recipe to a file, atomically.
enum TensormillStatus tensormill_frozen_save(const struct TensormillFrozen *frozen,
                                             const char *path);

// Gives the recipe that was frozen, for a loader whose options have the frozen one.
enum TensormillStatus tensormill_frozen_recipe(const struct TensormillFrozen *frozen,
                                               struct TensormillRecipe **out);

// Reads a frozen recipe.
enum TensormillStatus tensormill_frozen_load(const struct TensormillHost *host,
                                             const char *path,
                                             struct TensormillFrozen **out);

// Takes any of the raw fields, of one sample or a batch, to what training fed the model.
enum TensormillStatus tensormill_frozen_normalize(const struct TensormillFrozen *frozen,
                                                  const struct TensormillTensors *tensors,
                                                  struct TensormillTensors **out);

// Takes any of the model's fields back to raw values.
enum TensormillStatus tensormill_frozen_denormalize(const struct TensormillFrozen *frozen,
                                                    const struct TensormillTensors *tensors,
                                                    struct TensormillTensors **out);

// Frees a frozen recipe.
void tensormill_frozen_free(struct TensormillFrozen *_frozen);

// Makes a host with the built-in components and the default limits.
enum TensormillStatus tensormill_host_new(struct TensormillHost **out);

// Sets a limit on plugins, such as "time" to "30s" or "memory" to "4GB".
enum TensormillStatus tensormill_host_set_limit(struct TensormillHost *host,
                                                const char *name,
                                                const char *value);

// Sets how many threads may read and prefetch. With 1, all work is done on the caller's.
enum TensormillStatus tensormill_host_set_threads(struct TensormillHost *host, size_t threads);

// Lets recipes use a plugin's file, or each one in a folder, by its name without ".wasm".
enum TensormillStatus tensormill_host_add_plugins(struct TensormillHost *host, const char *path);

// Lets recipes use a plugin in memory by `name`. The bytes are copied.
enum TensormillStatus tensormill_host_add_plugin_bytes(struct TensormillHost *host,
                                                       const char *name,
                                                       const uint8_t *data,
                                                       size_t len);

// Puts a plugin's file in a built-in's place, or in the role "sampler" or "statistics".
enum TensormillStatus tensormill_host_set_component(struct TensormillHost *host,
                                                    const char *role,
                                                    const char *path);

// Frees a host.
void tensormill_host_free(struct TensormillHost *_host);

// Fits a recipe and loads its fields. The host and the options may be null.
enum TensormillStatus tensormill_loader_new(const struct TensormillHost *host,
                                            const struct TensormillDataset *dataset,
                                            const struct TensormillRecipe *recipe,
                                            const struct TensormillLoaderOptions *options,
                                            struct TensormillLoader **out);

// The number of batches in an epoch, or 0 for a null loader.
uint64_t tensormill_loader_batches(const struct TensormillLoader *loader);

// A hash of the data and recipe, to store with a checkpoint. It lasts as long as the loader.
const char *tensormill_loader_fingerprint(const struct TensormillLoader *loader);

// Frees a loader.
void tensormill_loader_free(struct TensormillLoader *_loader);

// Starts an epoch.
enum TensormillStatus tensormill_epoch_start(const struct TensormillLoader *loader,
                                             uint64_t epoch,
                                             struct TensormillEpoch **out);

// Goes on with an epoch after `batch` of its batches, unless the fingerprint has changed.
enum TensormillStatus tensormill_epoch_resume(const struct TensormillLoader *loader,
                                              uint64_t epoch,
                                              uint64_t batch,
                                              const char *fingerprint,
                                              struct TensormillEpoch **out);

// Gives the next batch, or returns TENSORMILL_END.
enum TensormillStatus tensormill_epoch_next(struct TensormillEpoch *epoch,
                                            struct TensormillTensors **out);

// Frees an epoch, and ends its threads.
void tensormill_epoch_free(struct TensormillEpoch *_epoch);

// Makes the default options.
enum TensormillStatus tensormill_loader_options_new(struct TensormillLoaderOptions **out);

// Chooses the side of the recipe's split: "train" or "validation".
enum TensormillStatus tensormill_loader_options_set_part(struct TensormillLoaderOptions *options,
                                                         const char *part);

// Takes every `world_size`th sample of each epoch's order, from the `rank`th on.
enum TensormillStatus tensormill_loader_options_set_rank(struct TensormillLoaderOptions *options,
                                                         uint64_t rank,
                                                         uint64_t world_size);

// Takes the steps and statistics of a frozen recipe, and fits nothing.
enum TensormillStatus tensormill_loader_options_set_frozen(struct TensormillLoaderOptions *options,
                                                           const struct TensormillFrozen *frozen);

// Frees the options.
void tensormill_loader_options_free(struct TensormillLoaderOptions *_options);

// Reads a recipe from a TOML file.
enum TensormillStatus tensormill_recipe_load(const char *path, struct TensormillRecipe **out);

// Reads a recipe from TOML text. Its plugins' paths are relative to the current folder.
enum TensormillStatus tensormill_recipe_parse(const char *text, struct TensormillRecipe **out);

// Frees a recipe.
void tensormill_recipe_free(struct TensormillRecipe *_recipe);

// The message of this thread's last error, fit for a terminal. It lasts until the next error.
const char *tensormill_last_error(void);

// Makes an empty set of tensors.
enum TensormillStatus tensormill_tensors_new(struct TensormillTensors **out);

// Adds a copy of a tensor in host memory, with any strides, or replaces the one of that name.
enum TensormillStatus tensormill_tensors_insert(struct TensormillTensors *tensors,
                                                const char *name,
                                                const DLTensor *tensor);

// The name at an index in name order, or null past the last. It lasts as long as the set.
const char *tensormill_tensors_name(const struct TensormillTensors *tensors, size_t index);

// Moves a tensor out of the set, without a copy. The caller frees it through its `deleter`.
enum TensormillStatus tensormill_tensors_take(struct TensormillTensors *tensors,
                                              const char *name,
                                              DLManagedTensorVersioned **out);

// Frees a set, and the tensors that are still in it.
void tensormill_tensors_free(struct TensormillTensors *_tensors);

// Makes the digest of no batches.
enum TensormillStatus tensormill_digest_new(struct TensormillDigest **out);

// Adds a batch.
enum TensormillStatus tensormill_digest_update(struct TensormillDigest *digest,
                                               const struct TensormillTensors *batch);

// The digest so far, in hexadecimal. It lasts until the next call on this digest.
const char *tensormill_digest_hex(struct TensormillDigest *digest);

// Frees a digest.
void tensormill_digest_free(struct TensormillDigest *_digest);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORMILL_H */
