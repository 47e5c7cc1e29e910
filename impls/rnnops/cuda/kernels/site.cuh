// A site is one hidden unit of one row in one direction. One thread owns it for a whole pass.
// `unit` counts from the first unit of the site's head.
#pragma once

#include "values.cuh"

namespace rnnops {

// How a step is cut into rounds, each one matrix product and the equations that follow it.
enum class Form { single, reset_before, projected };

// One element of each position in an array.
template <class T>
struct Column {
  char* first;
  unsigned stride;  // bytes

  RNNOPS_INLINE Column(void* array, Index first_element, int elements_apart, int size = sizeof(T))
      : first(hardware::pinned(static_cast<char*>(array) + first_element * size)),
        stride(hardware::pinned(elements_apart * size)) {}

  RNNOPS_INLINE T* at(unsigned position) const {
    return reinterpret_cast<T*>(first + static_cast<unsigned long long>(position) * stride);
  }
};

template <class Number>
struct Site {
  using Bits = typename Number::Bits;

  const Layer& layer;
  const Call& call;
  int chain, direction, row, unit;
  int first_position, position_stride, end_position;
  Column<Bits> vectors[2];

  RNNOPS_INLINE Site(const Layer& layer, const Call& call, int row, int unit, bool backward)
      : layer(layer),
        call(call),
        chain(call.first_chain + blockIdx.z),
        direction(chain / heads()),
        row(row),
        unit(unit),
        vectors{vector_column(0, row), vector_column(1, row)} {
    const bool descending = (layer.reversed[direction] != 0) != backward;
    const int length = call.lengths && row < call.batch ? call.lengths[row] : call.steps;
    first_position = hardware::pinned(descending ? (call.steps - 1) * call.batch : 0);
    position_stride = hardware::pinned(descending ? -call.batch : call.batch);
    end_position = hardware::pinned(length * call.batch);
  }

  // Builds for one head know that, and do none of this arithmetic.
  RNNOPS_INLINE int heads() const { return RNNOPS_HEADS ? layer.heads : 1; }
  RNNOPS_INLINE int units() const { return heads() * layer.hidden; }
  RNNOPS_INLINE int unit_in_layer() const { return chain % heads() * layer.hidden + unit; }

  // With a projection, h and the gates differ in width, and a site may be part of only one.
  RNNOPS_INLINE bool in_gates() const { return unit < layer.hidden; }
  RNNOPS_INLINE bool in_h() const { return unit < layer.state; }
  RNNOPS_INLINE bool exists() const { return row < call.batch && (in_gates() || in_h()); }

  // Of the step's first row.
  RNNOPS_INLINE int position(int step) const { return first_position + step * position_stride; }
  RNNOPS_INLINE bool valid(int step) const { return position(step) < end_position; }

  // This site's first elements in a [T, N, D, parts, heads, width] array.
  template <class T>
  RNNOPS_INLINE Column<T> column(void* array, int parts, int width, int size) const {
    const int stride = layer.directions * parts * (heads() * width);
    const int first = direction * parts * (heads() * width) + unit_in_layer();
    return {array, Index{row} * stride + first, stride, size};
  }

  template <class T>
  RNNOPS_INLINE Column<T> column(void* array, int parts) const {
    return column<T>(array, parts, layer.hidden, sizeof(T));
  }

  RNNOPS_INLINE Column<char> sequence_column() const {
    return column<char>(call.sequence, 1, layer.state, format() == Format::float32 ? 4 : 2);
  }

  // This site's first element in a [D, N, parts, heads, width] array.
  RNNOPS_INLINE Index in_state(int parts, int width) const {
    return (Index{direction} * call.batch + row) * parts * (heads() * width) + unit_in_layer();
  }

  // Spelled so that the compiler sees at most two possible formats.
  RNNOPS_INLINE Format format() const {
    return call.format == Format::float32 ? Format::float32 : Number::format;
  }

  RNNOPS_INLINE const Options& options() const { return layer.options[direction]; }

  // One part of a [parts, H] weight.
  RNNOPS_INLINE float weight(const void* const (&arrays)[2], int part) const {
    return in_gates()
               ? load(arrays[direction], part * units() + unit_in_layer(), layer.weight_format)
               : 0.0f;
  }

  template <int Count>
  RNNOPS_INLINE Values<Count> unit_vectors() const {
    Values<Count> values = {};
#pragma unroll
    for (int v = 0; v < Count; ++v) values[v] = weight(layer.unit_vectors, v);
    return values;
  }

  template <int Count>
  RNNOPS_INLINE void load_state(Values<Count>& state) const {
    state[0] = in_h() ? load(call.h_in, in_state(1, layer.state), format()) : 0.0f;
#pragma unroll
    for (int k = 1; k < Count; ++k) {
      state[k] = in_gates() ? load(call.c_in, in_c(Count - 1, k - 1), format()) : 0.0f;
    }
  }

  template <int Count>
  RNNOPS_INLINE void store_state(const Values<Count>& state) const {
    if (in_h()) store(call.h_out, in_state(1, layer.state), format(), state[0]);
#pragma unroll
    for (int k = 1; k < Count; ++k) {
      if (in_gates() && call.c_out) store(call.c_out, in_c(Count - 1, k - 1), format(), state[k]);
    }
  }

  RNNOPS_INLINE Index in_c(int states, int state) const {
    return in_state(states, layer.hidden) + state * units();
  }

  // Every bit set marks a number that has not arrived, so that one NaN gives way to another.
  template <int I>
  RNNOPS_INLINE void store_vector(int step, int index, float value) const {
    const Bits bits = Number::encode(value), absent = static_cast<Bits>(~0u);
    Bits* vector = vectors[I].at(position(step));
    hardware::store_visible(vector + index, bits == absent ? Bits(absent >> 1) : bits);
  }

  RNNOPS_INLINE Column<Bits> vector_column(int product, int from_row, int index = 0) const {
    const int pitch = layer.products[product].pitch;
    return {call.vectors[product],
            (Index{chain} * call.steps * call.batch + from_row) * pitch + index, pitch};
  }
};

}  // namespace rnnops
