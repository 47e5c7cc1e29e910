// What the host hands to the kernels. arguments.py mirrors each struct, field for field.
//
// T steps, N rows, D directions, G gates, H hidden units, P the width of h. A "position" is
// t * N + row. A "chain" is one head of one direction, and is independent of the others; there are
// C, numbered direction * heads + head.
//
// No two arrays overlap, and all outlive the launch in stream order.
#pragma once

#include "numbers.cuh"
// The cell equations need the functions above.
#include "cells.h"

namespace rnnops {

// One matrix product of a step: `gates` x `width` outputs from a vector of `depth` numbers a row.
struct Product {
  int gates, width, depth;
  int pitch;  // numbers between the vectors of two positions: `depth` rounded up to 16 bytes

  // The rest is for the persistent kernel. A block's share of the matrix is cut into `bands` of
  // outputs times `slices` of the depth, and each piece stays in the registers of its threads.
  int first_thread, threads, bands, slices;
  int vectors_at, vector_pitch;  // bytes: the vectors in shared memory, [rows][vector_pitch]
  int partials_at;               // bytes: the slices' float32 sums, [rows][outputs][slice_pitch]
  int outputs, slice_pitch;
};

// What is the same for every call with one plan.
struct Layer {
  int hidden, state;  // of one head
  int directions;
  int reversed[2];
  int units, rows;  // a block's share; blockIdx is (units, rows, chain)
  int sets;         // of weights, each of which fills the block's registers
  int shared_bytes;
  Product products[2];
  Options options[2];
  Format weight_format;
  const void* bias_ih[2];       // [G * H] or null
  const void* bias_hh[2];       // [G * H] or null
  const void* unit_vectors[2];  // [vectors, H] or null; an LSTM's are its peepholes
  const uint4* tiles;           // [C, blocks, sets, chunks, threads], from `pack`
  int heads;
};

struct Call {
  int steps, batch;
  Format format;  // of the caller's arrays: float32 or the kernel's own

  const int* lengths;  // [N] or null
  const void* h_in;    // [D, N, P] or null: h0, or going back dh
  const void* c_in;    // [D, N, states, H] or null
  void* h_out;         // [D, N, P]: h, or going back dh0
  void* c_out;         // [D, N, states, H] or null
  void* sequence;      // [T, N, D, P]: y, written, or going back dy, read
  void* input_sums;    // [T, N, D, G, H]: the float32 input product, read, or going back its
                       // gradient, written in the kernel's format; null if vectors[0] is the same
  float* tape;         // [T, N, D, words, H]: each step's `Taped`; null in inference
  float* totals;       // going back, [D, N, 2 * G + vectors, H]: the biases' and vectors' gradients

  // [C, T, N, pitch], in the kernel's format: what each product multiplies. A grid exchanges its
  // units through these, which then start with every bit set. Null if nobody will read them.
  void* vectors[2];

  int first_row, first_chain;  // persistent kernel: where this launch's grid begins
  int round;                   // stepwise kernel: the product that has just been computed, from -1
  const float* products;       // stepwise kernel: [C, N, gates * width], from cuBLAS
  float* carries;              // stepwise kernel: [words, D, N, max(H, P)], kept between launches
};

// A layer's recurrent matrices, for `pack`.
struct Matrices {
  const void* at[2][2];  // [product][direction], in `weight_format`
  int transposed;        // whether they are stored [depth, outputs]
  int chunks;
  uint4* tiles;
};

// For `convert`: a [positions, width] array into another format, with zeros past each length.
struct Conversion {
  const void* source;
  void* target;
  const int* lengths;  // [batch] or null
  Index size;
  int width, batch;
  Format source_format, target_format;
};

// For `share`: [positions, terms, width] is added up, and written to [positions, copies, width].
struct Sharing {
  const void* source;
  void* target;
  Index size;  // positions * width
  int width, terms, copies;
  Format source_format, target_format;
};

// For `sum_rows`: float32 [D, rows, width] into [D, width].
struct RowSum {
  const float* source;
  void* target;
  int rows, width;
  Format format;
};

}  // namespace rnnops
