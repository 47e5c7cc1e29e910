// How the blocks that share out a row's hidden units hand each other its vectors at every step.
//
// block:   There is only one, and its sites write to its shared memory.
// cluster: Each block also sends its part into the others' shared memory. The vectors alternate
//          between two buffers, since a neighbour may be one step ahead, but never two.
// grid:    Through global memory, with no barrier. A number is its own flag: readers wait until it
//          differs from the all-ones pattern that the host wrote. Every block must be resident.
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

  // Bytes from the first buffer of product I's vectors to the one that this step uses.
  template <int I>
  RNNOPS_INLINE int buffer(int step) const {
    if (exchange != Exchange::cluster) return 0;
    return step & 1 ? site.layer.rows * site.layer.products[I].vector_pitch : 0;
  }

  template <int I>
  RNNOPS_INLINE int offset(int row, int index) const {
    const Product& p = site.layer.products[I];
    return p.vectors_at + row * p.vector_pitch + Tile::place<chunks>(index);
  }
};

// Each exchange has the same members. Sites `publish`; then all threads `send`, and on return from
// `receive` the step's whole vectors are in shared memory.
struct BlockExchange {
  const Rows& rows;
  int own_vectors[2] = {hardware::pinned(rows.offset<0>(rows.own, 0)),
                        hardware::pinned(rows.offset<1>(rows.own, 0))};

  RNNOPS_INLINE void open() { __syncthreads(); }
  RNNOPS_INLINE void close() const {}

  template <int I>
  RNNOPS_INLINE void publish(int step, int index, float value) const {
    const int at = own_vectors[I] + Tile::place<chunks>(index) + rows.buffer<I>(step);
    *reinterpret_cast<Bits*>(rows.shared + at) = Number::encode(value);
    if (rows.site.call.vectors[I]) rows.site.store_vector<I>(step, index, value);
  }

  RNNOPS_INLINE void send(int) const {}

  template <int I>
  RNNOPS_INLINE void receive(int) const {
    __syncthreads();
  }
};

// For steps of one round, with each block's units in whole chunks. Shared memory begins with the
// two buffers' mailboxes.
struct ClusterExchange : BlockExchange {
  int offset = 0, first_peer = 0, peer_stride = 0, expected = 0;

  RNNOPS_INLINE hardware::Mailbox* mailbox(int step) const {
    return reinterpret_cast<hardware::Mailbox*>(rows.shared) + (step & 1);
  }

  // Each thread takes one chunk of the block's part, and some of the blocks to send it to.
  RNNOPS_INLINE void open() {
    const Layer& layer = rows.site.layer;
    const int first_unit = blockIdx.x * layer.units, gates = layer.products[0].depth / layer.hidden;
    const int units = min(layer.units, layer.hidden - first_unit), per_gate = units / per_chunk;
    const int count = rows.count * gates * per_gate, chunk = threadIdx.x % count;
    const int index =
        chunk / per_gate % gates * layer.hidden + first_unit + chunk % per_gate * per_chunk;
    offset = hardware::pinned(rows.offset<0>(chunk / per_gate / gates, index));
    peer_stride = blockDim.x / count;
    first_peer = threadIdx.x < peer_stride * count ? threadIdx.x / count + 1 : gridDim.x;
    expected = rows.count * gates * (layer.hidden - units) * sizeof(Bits);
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
    const int blocks = gridDim.x;
    __syncthreads();
    uint4* own = reinterpret_cast<uint4*>(rows.shared + offset + rows.buffer<0>(step));
    const uint4 part = *own;
#pragma unroll 1
    for (int peer = first_peer; peer < blocks; peer += peer_stride) {
      const int rank = blockIdx.x + peer;
      hardware::send(rank < blocks ? rank : rank - blocks, own, part, mailbox(step));
    }
    if (threadIdx.x == blockDim.x - 1) hardware::expect_bytes(mailbox(step), expected);
  }

  template <int I>
  RNNOPS_INLINE void receive(int step) const {
    for (unsigned turns = 0; !hardware::is_delivered(mailbox(step), step >> 1);) {
      hardware::keep_waiting(++turns);
    }
  }
};

struct GridExchange {
  const Rows& rows;
  Column<Bits> vectors[2] = {rows.site.vector_column(0, rows.first),
                             rows.site.vector_column(1, rows.first)};
  int reciprocals[2] = {reciprocal(0), reciprocal(1)};

  RNNOPS_INLINE void open() {
    publish_padding<0>();
    if (Pass::rounds == 2) publish_padding<1>();
    __syncthreads();
  }

  RNNOPS_INLINE void close() const {}

  template <int I>
  RNNOPS_INLINE void publish(int step, int index, float value) const {
    rows.site.store_vector<I>(step, index, value);
  }

  RNNOPS_INLINE void send(int) const {}

  template <int I>
  RNNOPS_INLINE void receive(int step) const {
    constexpr int in_flight = 4;
    const uint4* source = reinterpret_cast<const uint4*>(first_vector<I>(step));
    const int per_row = rows.site.layer.products[I].pitch / per_chunk, count = rows.count * per_row;

#pragma unroll 1
    for (int first = threadIdx.x; first < count; first += in_flight * blockDim.x) {
      uint4 parts[in_flight];
      for (unsigned turns = 0;; hardware::keep_waiting(++turns)) {
        bool arrived = true;
#pragma unroll
        for (int j = 0; j < in_flight; ++j) {
          const int at = first + j * blockDim.x;
          parts[j] = at < count ? hardware::load_visible(source + at) : uint4{};
        }
#pragma unroll
        for (int j = 0; j < in_flight; ++j) arrived &= has_arrived(parts[j]);
        if (arrived) break;
      }
#pragma unroll
      for (int j = 0; j < in_flight; ++j) {
        const int at = first + j * blockDim.x, row = __umulhi(2 * at + 1, reciprocals[I]);
        char* target = rows.shared + rows.offset<I>(row, (at - row * per_row) * per_chunk);
        if (at < count) *reinterpret_cast<uint4*>(target) = parts[j];
      }
    }
    __syncthreads();
  }

 private:
  // For dividing by a row's chunks: exact, since shared memory holds few enough of them.
  RNNOPS_INLINE int reciprocal(int product) const {
    return hardware::pinned((1u << 31) /
                            max(rows.site.layer.products[product].pitch / per_chunk, 1));
  }

  template <int I>
  RNNOPS_INLINE Bits* first_vector(int step) const {
    return vectors[I].at(rows.site.position(step));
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
#pragma unroll 1
    for (int step = blockIdx.x; padding && step < rows.site.call.steps; step += gridDim.x) {
#pragma unroll 1
      for (int at = threadIdx.x; at < rows.count * padding; at += blockDim.x) {
        Bits* vector = first_vector<I>(step) + at / padding * p.pitch;
        hardware::store_visible(vector + p.depth + at % padding, Bits{0});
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
