// One round of a pass, for weights that do not fit on the chip. cuBLAS computes each product.

#include "pass.cuh"

namespace rnnops {

struct Link {
  const Site<Number>& site;

  template <int I>
  RNNOPS_INLINE void publish(int step, int index, float value) const {
    if (step < site.call.steps) site.store_vector<I>(step, index, value);
  }

  template <int I>
  RNNOPS_INLINE void archive(int, int, float) const {}

  template <int I, int Gates>
  RNNOPS_INLINE void read(float (&sums)[Gates]) const {
    const int width = site.layer.products[I].width;
    const Index row = Index{site.chain} * site.call.batch + site.row;
    const float* own = site.call.products + (row * Gates * width + site.unit);
#pragma unroll
    for (int g = 0; g < Gates; ++g) sums[g] = own[g * width];
  }
};

RNNOPS_KERNEL(RNNOPS_MAX_THREADS)
rnnops_stepwise(RNNOPS_ARGUMENT(Layer) layer, RNNOPS_ARGUMENT(Call) call) {
  const int width = max(layer.hidden, layer.state), index = blockIdx.x * blockDim.x + threadIdx.x;
  const Site<Number> site(layer, call, index / width, index % width, Pass::backward);
  const Link link{site};
  Pass pass(site);
  if (!site.exists()) return;

  constexpr int words = sizeof(Pass::Carry) / sizeof(float);
  static_assert(words <= RNNOPS_CARRY_WORDS);
  float carry[words];
  float* kept = call.carries + site.in_state(1, width);
  const Index sites = Index{layer.directions} * call.batch * (site.heads() * width);

  if (call.round < 0) {
    pass.start(link);
  } else {
#pragma unroll
    for (int k = 0; k < words; ++k) carry[k] = kept[k * sites];
    memcpy(&pass.carry, carry, sizeof carry);
    const int step = call.round / Pass::rounds;
    const int round = call.round % Pass::rounds;
    pass.prepare(step, pass.fetch(step));
    if (round == 0) {
      pass.first(step, link);
    } else if constexpr (Pass::rounds == 2) {
      pass.second(step, link);
    }
    if (round + 1 == Pass::rounds) pass.retire(step, link);
  }
  if (call.round + 1 == call.steps * Pass::rounds) return pass.finish();
  memcpy(carry, &pass.carry, sizeof carry);
#pragma unroll
  for (int k = 0; k < words; ++k) kept[k * sites] = carry[k];
}

}  // namespace rnnops
