// How the blocks that share out a row's hidden units hand each other its vectors at every step.
//
// block:   There is only one, and its sites write to its shared memory.
// cluster: Each block also sends its part into the others' shared memory. The vectors alternate
//          between two buffers, since a neighbour may be one step ahead, but never two.
// grid:    Through global memory, with no barrier. A number is its own flag: readers wait until it
//          differs from the all-ones pattern that the host wrote. Every block must be resident.
//
// All three have the same members. Sites `publish`; then all threads `send`, and on return from
// `receive` the step's whole vectors are in shared memory. What is published for the step after
// the last is never read.
#pragma once

#include "pass.cuh"
#include "tiles.cuh"

namespace rnnops {

enum class Exchange { block, cluster, grid };

constexpr int chunks = RNNOPS_CHUNKS;
constexpr Exchange exchange = Exchange::RNNOPS_EXCHANGE;
using Tile = TileFor<Number>::Type;
using Bits = Number::Bits;
constexpr int per_chunk = sizeof(uint4) / sizeof(Bits);

// A block's rows, and their vectors in its shared memory.
struct Rows {
  const Site<Number>& site;
  char* shared;
  int first, count, own;
  int buffer_bytes = hardware::pinned(site.layer.rows * site.layer.products[0].vector_pitch);

  // Bytes from the first buffer of vectors to the one that this step uses.
  RNNOPS_INLINE int buffer(int step) const {
    return exchange == Exchange::cluster ? (step & 1) * buffer_bytes : 0;
  }

  template <int I>
  RNNOPS_INLINE int offset(int row, int index) const {
    const Product& p = site.layer.products[I];
    return p.vectors_at + row * p.vector_pitch + Tile::place<chunks>(index);
  }
};

struct BlockExchange {
  const Rows& rows;
  int own_vectors[2] = {hardware::pinned(rows.offset<0>(rows.own, 0)),
                        hardware::pinned(rows.offset<1>(rows.own, 0))};

  RNNOPS_INLINE void open() { __syncthreads(); }
  RNNOPS_INLINE void close() const {}

  template <int I>
  RNNOPS_INLINE void publish(int step, int index, float value) const {
    const int at = own_vectors[I] + Tile::place<chunks>(index) + rows.buffer(step);
    *reinterpret_cast<Bits*>(rows.shared + at) = Number::encode(value);
  }

  template <int I>
  RNNOPS_INLINE void archive(int step, int index, float value) const {
    if (Pass::backward || rows.site.call.tape) rows.site.store_vector<I>(step, index, value);
  }

  RNNOPS_INLINE void send(int) const { __syncthreads(); }

  template <int I>
  RNNOPS_INLINE void receive(int) const {}
};

// For steps of one round, with each block's units in whole chunks. Shared memory begins with the
// two buffers' mailboxes.
struct ClusterExchange : BlockExchange {
  int offset = 0, first_rank = 0, rank_stride = 0, sends = 0, expected = 0;

  RNNOPS_INLINE hardware::Mailbox* mailbox(int step) const {
    return reinterpret_cast<hardware::Mailbox*>(rows.shared) + (step & 1);
  }

  // Each thread takes one chunk of the block's part, and some of the blocks to send it to.
  RNNOPS_INLINE void open() {
    const Layer& layer = rows.site.layer;
    const int first_unit = blockIdx.x * layer.units, gates = layer.products[0].depth / layer.hidden;
    const int units = min(layer.units, layer.hidden - first_unit), per_gate = units / per_chunk;
    const int count = rows.count * gates * per_gate, chunk = threadIdx.x % count;
    const int unit = first_unit + chunk % per_gate * per_chunk, gate = chunk / per_gate % gates;
    offset = hardware::pinned(rows.offset<0>(chunk / per_gate / gates, gate * layer.hidden + unit));

    const int blocks = gridDim.x, threads = blockDim.x, teams = min(threads / count, blocks - 1);
    const int team = threadIdx.x / count;
    first_rank = hardware::pinned((blockIdx.x + 1 + team) % blocks);
    rank_stride = hardware::pinned(teams);
    sends = hardware::pinned(team < teams ? (blocks - 2 - team) / teams + 1 : 0);
    const int others = rows.count * gates * (layer.hidden - units) * sizeof(Bits);
    expected = hardware::pinned(threadIdx.x == 0 ? others : 0);

    __syncthreads();
    if (threadIdx.x == 0) {
      hardware::open_mailbox(mailbox(0));
      hardware::open_mailbox(mailbox(1));
    }
    hardware::sync_cluster();
  }

  // No block may leave while another's message is on its way.
  RNNOPS_INLINE void close() const { hardware::sync_cluster(); }

  RNNOPS_INLINE void send(int step) const {
    uint4* own = reinterpret_cast<uint4*>(rows.shared + offset + rows.buffer(step));
    int left = step < rows.site.call.steps ? sends : 0, rank = first_rank;
    __syncthreads();
    if (!left) return;
    const uint4 part = *own;
#pragma unroll 1
    do {
      hardware::send(rank, own, part, mailbox(step));
      rank += rank_stride;
      if (rank >= static_cast<int>(gridDim.x)) rank -= gridDim.x;
    } while (--left);
    if (expected) hardware::expect_bytes(mailbox(step), expected);
  }

  template <int I>
  RNNOPS_INLINE void receive(int step) const {
    for (unsigned turns = 0; !hardware::is_delivered(mailbox(step), step >> 1);) {
      hardware::keep_waiting(++turns);
    }
  }
};

struct GridExchange {
  // Where a thread's first chunk of a product's vectors comes from and goes to.
  struct Route {
    Column<Bits> source;
    int target, count, reciprocal;
  };

  const Rows& rows;
  Route routes[2] = {route<0>(), route<1>()};

  RNNOPS_INLINE void open() {
    publish_padding<0>();
    if (Pass::rounds == 2) publish_padding<1>();
    __syncthreads();
  }

  RNNOPS_INLINE void close() const {}

  template <int I>
  RNNOPS_INLINE void publish(int step, int index, float value) const {
    if (step < rows.site.call.steps) rows.site.store_vector<I>(step, index, value);
  }

  template <int I>
  RNNOPS_INLINE void archive(int, int, float) const {}

  // Threads that began to poll before their own block had published would only slow the stores.
  RNNOPS_INLINE void send(int) const { __syncthreads(); }

  template <int I>
  RNNOPS_INLINE void receive(int step) const {
    const Route& route = routes[I];
    const uint4* source = reinterpret_cast<const uint4*>(route.source.at(rows.site.position(step)));
    if (route.count > static_cast<int>(blockDim.x)) {
      receive_many<I>(source);
    } else if (route.target) {
      *reinterpret_cast<uint4*>(rows.shared + route.target) = await(source);
    }
    __syncthreads();
  }

 private:
  template <int I>
  RNNOPS_INLINE Route route() const {
    const int per_row = max(rows.site.layer.products[I].pitch / per_chunk, 1);
    const int count = rows.count * per_row, reciprocal = (1u << 31) / per_row, own = threadIdx.x;
    return {rows.site.vector_column(I, rows.first, own * per_chunk),
            hardware::pinned(own < count ? target<I>(own, reciprocal) : 0), hardware::pinned(count),
            hardware::pinned(reciprocal)};
  }

  // The division by a row's chunks is exact, since shared memory holds few enough of them.
  template <int I>
  RNNOPS_INLINE int target(int chunk, int reciprocal) const {
    const int row = __umulhi(2 * chunk + 1, reciprocal);
    return rows.offset<I>(row, chunk * per_chunk - row * rows.site.layer.products[I].pitch);
  }

  template <int I>
  RNNOPS_INLINE void receive_many(const uint4* source) const {
    constexpr int in_flight = 4;
    const int count = routes[I].count, threads = blockDim.x;
    // Reading much too early costs bandwidth, so each warp first watches a single chunk.
    if (count > in_flight * threads) await(source - threadIdx.x % 32);
#pragma unroll 1
    for (int first = threadIdx.x; first < count; first += in_flight * threads) {
      uint4 parts[in_flight];
      for (unsigned turns = 0;; hardware::keep_waiting(++turns)) {
        bool arrived = true;
#pragma unroll
        for (int j = 0; j < in_flight; ++j) {
          const bool wanted = first + j * threads < count;
          parts[j] = wanted ? hardware::load_visible(source + j * threads) : uint4{};
        }
#pragma unroll
        for (int j = 0; j < in_flight; ++j) arrived &= has_arrived(parts[j]);
        if (arrived) break;
      }
#pragma unroll
      for (int j = 0; j < in_flight; ++j) {
        const int chunk = first + j * threads, at = target<I>(chunk, routes[I].reciprocal);
        if (chunk < count) *reinterpret_cast<uint4*>(rows.shared + at) = parts[j];
      }
      source += in_flight * threads;
    }
  }

  RNNOPS_INLINE static uint4 await(const uint4* source) {
    uint4 part;
    for (unsigned turns = 0; !has_arrived(part = hardware::load_visible(source));) {
      hardware::keep_waiting(++turns);
    }
    return part;
  }

  RNNOPS_INLINE static bool has_arrived(uint4 v) {
    if constexpr (sizeof(Bits) == 4) return max(max(v.x, v.y), max(v.z, v.w)) != ~0u;
    // Subtracting one from a half of ~word borrows only if that half of word is all ones.
    const auto absent = [](unsigned word) { return (~word - 0x00010001u) & word; };
    return ((absent(v.x) | absent(v.y) | absent(v.z) | absent(v.w)) & 0x80008000u) == 0;
  }

  // Readers take 16 bytes at a time, so the padding of every vector must arrive too.
  template <int I>
  RNNOPS_INLINE void publish_padding() const {
    const Product& p = rows.site.layer.products[I];
    const int padding = p.pitch - p.depth;
    const Column<Bits> first = rows.site.vector_column(I, rows.first, p.depth);
#pragma unroll 1
    for (int step = blockIdx.x; padding && step < rows.site.call.steps; step += gridDim.x) {
#pragma unroll 1
      for (int at = threadIdx.x; at < rows.count * padding; at += blockDim.x) {
        Bits* own = first.at(rows.site.position(step) + at / padding) + at % padding;
        hardware::store_visible(own, Bits{0});
      }
    }
  }
};

RNNOPS_INLINE auto make_exchange(const Rows& rows) {
  if constexpr (exchange == Exchange::block) {
    return BlockExchange{rows};
  } else if constexpr (exchange == Exchange::cluster) {
    return ClusterExchange{{rows}};
  } else {
    return GridExchange{rows};
  }
}

}  // namespace rnnops
