// The few functions that wit-bindgen's C needs. With wasi-sdk, its libc has them.

#include <stdlib.h>
#include <string.h>

#define PAGE 65536

// Blocks come in powers of two, and a freed one waits for the next request of its size.
typedef struct header {
  _Alignas(16) struct header *next_free;
  unsigned size_bits;
} header;

static header *free_blocks[32];

void abort(void) { __builtin_trap(); }

void *malloc(size_t size) {
  if (size > (1u << 31) - sizeof(header)) abort();
  unsigned size_bits = 32 - __builtin_clz(size + sizeof(header) - 1);
  if (!free_blocks[size_bits]) {
    size_t block_size = (size_t)1 << size_bits, pages = (block_size + PAGE - 1) / PAGE;
    size_t first_page = __builtin_wasm_memory_grow(0, pages);
    if (first_page == (size_t)-1) abort();
    for (size_t offset = 0; offset < pages * PAGE; offset += block_size) {
      header *block = (header *)(first_page * PAGE + offset);
      block->size_bits = size_bits;
      free(block + 1);
    }
  }
  header *block = free_blocks[size_bits];
  free_blocks[size_bits] = block->next_free;
  return block + 1;
}

void free(void *memory) {
  if (!memory) return;
  header *block = (header *)memory - 1;
  block->next_free = free_blocks[block->size_bits];
  free_blocks[block->size_bits] = block;
}

void *realloc(void *memory, size_t size) {
  if (!memory) return malloc(size);
  size_t room = ((size_t)1 << ((header *)memory - 1)->size_bits) - sizeof(header);
  if (size <= room) return memory;
  void *larger = memcpy(malloc(size), memory, room);
  free(memory);
  return larger;
}

size_t strlen(const char *text) {
  size_t len = 0;
  while (text[len]) len++;
  return len;
}
