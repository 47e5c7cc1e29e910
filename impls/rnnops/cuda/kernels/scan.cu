// A whole pass in one launch, for a cell with no recurrent matrix: its sites never meet.

#include "pass.cuh"

namespace rnnops {

struct Link {
  template <int I>
  RNNOPS_INLINE void publish(int, int, float) const {}

  template <int I>
  RNNOPS_INLINE void archive(int, int, float) const {}

  // Adding -0 changes no number, so the additions compile away.
  template <int I, int Gates>
  RNNOPS_INLINE void read(float (&sums)[Gates]) const {
#pragma unroll
    for (int g = 0; g < Gates; ++g) sums[g] = -0.0f;
  }
};

RNNOPS_KERNEL(RNNOPS_MAX_THREADS)
rnnops_scan(RNNOPS_ARGUMENT(Layer) layer, RNNOPS_ARGUMENT(Call) call) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x, last_step = call.steps - 1;
  const Site<Number> site(layer, call, index / layer.hidden, index % layer.hidden, Pass::backward);
  const Link link{};
  Pass pass(site);
  if (!site.exists()) return;

  // With no product to wait for, a step is shorter than a load, so several are in flight.
  constexpr int ahead = 4;
  Pass::Fetched fetched[ahead];
#pragma unroll
  for (int k = 0; k < ahead; ++k) fetched[k] = pass.fetch(min(k, last_step));
  pass.start(link);
#pragma unroll 1
  for (int first = 0; first <= last_step; first += ahead) {
#pragma unroll
    for (int k = 0; k < ahead; ++k) {
      const int step = first + k;
      if (step > last_step) break;
      pass.prepare(step, fetched[k]);
      fetched[k] = pass.fetch(min(step + ahead, last_step));
      pass.first(step, link);
      pass.retire(step, link);
    }
  }
  pass.finish();
}

}  // namespace rnnops
