#pragma once

#include <stddef.h>

#define memcpy __builtin_memcpy

size_t strlen(const char *text);
