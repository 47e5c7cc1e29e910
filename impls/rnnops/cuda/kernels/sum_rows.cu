// Adds up the rows' gradients of biases and vectors, in a fixed order so that results repeat.

#include "arguments.cuh"

namespace rnnops {

RNNOPS_KERNEL(RNNOPS_MAX_THREADS) rnnops_sum_rows(RNNOPS_ARGUMENT(RowSum) s) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x, direction = blockIdx.z;
  if (column >= s.width) return;
  const float* source = s.source + Index{direction} * s.rows * s.width + column;
  float sum = 0.0f;
#pragma unroll 8
  for (int row = 0; row < s.rows; ++row) sum += source[Index{row} * s.width];
  store(s.target, Index{direction} * s.width + column, s.format, sum);
}

}  // namespace rnnops
