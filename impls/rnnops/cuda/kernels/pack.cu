// Writes the recurrent matrices in the order in which the persistent kernel's threads load them.
// The grid is (blocks, sets * chunks, chains), with that kernel's threads.

#include "tiles.cuh"

namespace rnnops {

using Number = RNNOPS_NUMBER;

RNNOPS_KERNEL(RNNOPS_MAX_THREADS)
rnnops_pack(RNNOPS_ARGUMENT(Layer) layer, RNNOPS_ARGUMENT(Matrices) matrices) {
  const int thread = blockIdx.y / matrices.chunks * blockDim.x + threadIdx.x;
  const int chunk = blockIdx.y % matrices.chunks;
  const int direction = blockIdx.z / layer.heads, head = blockIdx.z % layer.heads;
  const int which = layer.products[1].threads && thread >= layer.products[1].first_thread;
  const Product& p = layer.products[which];
  const auto tile = TileFor<Number>::Type::of(p, thread - p.first_thread);

  constexpr int parts = sizeof(uint4) / sizeof(Number::Bits);
  Number::Bits bits[parts];
#pragma unroll
  for (int part = 0; part < parts; ++part) {
    const Element element = tile.locate(p, matrices.chunks, chunk, part);
    const int gate = element.output / layer.units;
    const int unit = blockIdx.x * layer.units + element.output % layer.units;
    const int output = gate * p.width + unit;
    int row = matrices.transposed ? element.depth : output;
    if (layer.heads > 1) {  // a gate's rows are those of one head after another
      row = (row / layer.hidden * layer.heads + head) * layer.hidden + row % layer.hidden;
    }
    const Index at = matrices.transposed ? Index{row} * p.gates * p.width + output
                                         : Index{row} * p.depth + element.depth;
    const bool inside = thread < p.first_thread + p.threads && gate < p.gates && unit < p.width &&
                        element.depth < p.depth;
    bits[part] = Number::encode(
        inside ? load(matrices.at[which][direction], at, layer.weight_format) : 0.0f);
  }
  uint4 packed;
  memcpy(&packed, bits, sizeof packed);
  const int block = blockIdx.z * gridDim.x + blockIdx.x;
  matrices.tiles[(block * gridDim.y + blockIdx.y) * blockDim.x + threadIdx.x] = packed;
}

}  // namespace rnnops
