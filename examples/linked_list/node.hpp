#pragma once

#include <cstdint>
#include <plimsoll/stream.hpp>

struct Node {
  Node* next = nullptr;
  std::int64_t value = 0;
};

/// Queues a CUDA kernel that walks the list and appends a decimal digit to each value.
void append_digit_with_cuda(const plimsoll::Stream& stream, Node* head, int digit);
