// Copies an array into another format, and clears what lies past each row's length.

#include "arguments.cuh"

namespace rnnops {

RNNOPS_KERNEL(RNNOPS_MAX_THREADS) rnnops_convert(RNNOPS_ARGUMENT(Conversion) c) {
  const Index at = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (at >= c.size) return;
  float value = load(c.source, at, c.source_format);
  if (c.lengths) {
    const int position = at / c.width;
    if (position / c.batch >= c.lengths[position % c.batch]) value = 0.0f;
  }
  store(c.target, at, c.target_format, value);
}

}  // namespace rnnops
