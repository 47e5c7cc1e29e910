// A whole pass in one launch, with the recurrent weights in registers throughout.
//
// The grid is (shares of the hidden units, groups of rows, chains). In each round the blocks
// exchange their vectors, all threads multiply, and the threads that own a site add up the slices.

#include "exchange.cuh"

namespace rnnops {

// A thread's weights, and its part in the products.
//
// Weights a few times larger than the registers come in several sets, which take turns in them.
// The order of the sets alternates, so that a step begins with the set that is already there.
struct Multiplier {
  const Rows& rows;
  uint4 weights[chunks];
  int product;  // the one whose weights this thread holds, or -1
  Tile tile;
  Offsets offsets;

  RNNOPS_INLINE void load(int set) {
    const Layer& layer = rows.site.layer;
    const int block = rows.site.chain * gridDim.x + blockIdx.x;
    // Streaming begins only when a block is full. Knowing that saves registers for the offsets.
    const unsigned threads = RNNOPS_STREAMED ? RNNOPS_MAX_THREADS : blockDim.x;
    const uint4* own = layer.tiles + (block * layer.sets + set) * chunks * threads + threadIdx.x;
#pragma unroll
    for (int k = 0; k < chunks; ++k) weights[k] = own[k * threads];
    const int holder = set * threads + threadIdx.x;
    const int which = Pass::rounds == 2 && holder >= layer.products[1].first_thread;
    const Product& p = layer.products[which];
    product = hardware::pinned(holder < p.first_thread + p.threads ? which : -1);
    tile = Tile::of(p, holder - p.first_thread);
    const Offsets at = tile.offsets<chunks>(p);
    offsets = {hardware::pinned(at.vectors), hardware::pinned(at.partials),
               hardware::pinned(at.stride)};
  }

  // Without this, the products' wait for the weights would also be one for each step's loads.
  RNNOPS_INLINE void await_weights() {
#pragma unroll
    for (int k = 0; k < chunks; ++k) weights[k].x = hardware::pinned(weights[k].x);
  }

  template <int I>
  RNNOPS_INLINE void multiply(int step) {
    const int sets = RNNOPS_STREAMED ? rows.site.layer.sets : 1;
#pragma unroll 1
    for (int turn = 0; turn < sets; ++turn) {
      if (turn) load(step & 1 ? sets - 1 - turn : turn);
      if (product != I) continue;
      tile.multiply(rows.site.layer.products[I], weights,
                    rows.shared + offsets.vectors + rows.buffer(step),
                    rows.shared + offsets.partials, offsets.stride, rows.count);
    }
    __syncthreads();
  }
};

template <class Channel>
struct Link {
  const Rows& rows;
  const Channel& channel;
  int own_unit;
  int own_partials[2] = {partials_offset(0), partials_offset(1)};
  int gate_stride =
      hardware::pinned(rows.site.layer.units * rows.site.layer.products[0].slice_pitch);

  RNNOPS_INLINE int partials_offset(int product) const {
    const Product& p = rows.site.layer.products[product];
    return hardware::pinned(p.partials_at + 4 * (rows.own * p.outputs + own_unit) * p.slice_pitch);
  }

  template <int I>
  RNNOPS_INLINE void publish(int step, int index, float value) const {
    channel.template publish<I>(step, index, value);
  }

  template <int I>
  RNNOPS_INLINE void archive(int step, int index, float value) const {
    channel.template archive<I>(step, index, value);
  }

  // Only a step's first product has several gates.
  template <int I, int Gates>
  RNNOPS_INLINE void read(float (&sums)[Gates]) const {
    constexpr int at_once = Gates == 1 ? Tile::slices_read_for_one_gate : 4;
    const float* own = reinterpret_cast<const float*>(rows.shared + own_partials[I]);
    const auto some_slices = [&](int gate, int first) {
      float parts[at_once / 4];
#pragma unroll
      for (int k = 0; k < at_once / 4; ++k) {
        const float4 v = reinterpret_cast<const float4*>(own + gate * gate_stride + first)[k];
        parts[k] = (v.x + v.y) + (v.z + v.w);
      }
      if constexpr (at_once == 4)
        return parts[0];
      else
        return (parts[0] + parts[1]) + (parts[2] + parts[3]);
    };
#pragma unroll
    for (int g = 0; g < Gates; ++g) sums[g] = some_slices(g, 0);
#pragma unroll 1
    for (int first = at_once; first < rows.site.layer.products[I].slices; first += at_once) {
#pragma unroll
      for (int g = 0; g < Gates; ++g) sums[g] += some_slices(g, first);
    }
  }
};

RNNOPS_KERNEL(RNNOPS_MAX_THREADS)
rnnops_persistent(RNNOPS_ARGUMENT(Layer) layer, RNNOPS_ARGUMENT(Call) call) {
  // Sites fill the block from its end. Where that gives them warps of their own, they `retire` and
  // `prepare` while the others multiply.
  const int thread = threadIdx.x, number = (blockDim.x - 1 - thread) ^ 31;
  const int own_row = number / layer.units, own_unit = number % layer.units;
  const int first_row = call.first_row + blockIdx.y * layer.rows, last_step = call.steps - 1;
  const Site<Number> site(layer, call, first_row + own_row, blockIdx.x * layer.units + own_unit,
                          Pass::backward);
  const bool owns_site = own_row < layer.rows && site.exists();
  const Rows rows{site, hardware::shared_memory(), first_row,
                  hardware::pinned(min(layer.rows, call.batch - first_row)), own_row};
  Multiplier multiplier{rows};
  multiplier.load(0);

  Pass pass(site);
  Pass::Fetched fetched = {};
  if (owns_site) fetched = pass.fetch(0);
#pragma unroll 1
  for (int at = thread; at < layer.shared_bytes / 16; at += blockDim.x) {
    reinterpret_cast<uint4*>(rows.shared)[at] = uint4{};
  }
  auto channel = make_exchange(rows);
  channel.open();
  const Link<decltype(channel)> link{rows, channel, own_unit};

  // Before sm_90, a streaming kernel has no registers to spare for this.
  if constexpr (!RNNOPS_STREAMED || hardware::arch >= 90) multiplier.await_weights();

  // Loads are issued a whole step before their use.
  const auto prepare = [&](int step) {
    pass.prepare(step, fetched);
    if (step < last_step) fetched = pass.fetch(step + 1);
  };
  if (owns_site) pass.start(link);
  channel.send(0);
  if (owns_site) prepare(0);
#pragma unroll 1
  for (int step = 0; step <= last_step; ++step) {
    channel.receive<0>(step);
    multiplier.multiply<0>(step);
    if (owns_site) pass.first(step, link);
    if constexpr (Pass::rounds == 2) {
      channel.send(step);
      channel.receive<1>(step);
      multiplier.multiply<1>(step);
      if (owns_site) pass.second(step, link);
    }
    channel.send(step + 1);
    if (owns_site) {
      pass.retire(step, link);
      prepare(step + 1);
    }
  }
  if (owns_site) pass.finish();
  channel.close();
}

}  // namespace rnnops
