// For input that is already projected: copies x to each direction, or adds up their gradients.

#include "arguments.cuh"

namespace rnnops {

RNNOPS_KERNEL(RNNOPS_MAX_THREADS) rnnops_share(RNNOPS_ARGUMENT(Sharing) s) {
  const Index at = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (at >= s.size) return;
  const Index position = at / s.width, column = at % s.width;
  float sum = 0.0f;
  for (int term = 0; term < s.terms; ++term) {
    sum += load(s.source, (position * s.terms + term) * s.width + column, s.source_format);
  }
  for (int copy = 0; copy < s.copies; ++copy) {
    store(s.target, (position * s.copies + copy) * s.width + column, s.target_format, sum);
  }
}

}  // namespace rnnops
