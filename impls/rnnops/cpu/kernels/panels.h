// What the time loops and a cell hand each other. The two may be in different libraries.
//
// A block is `lanes` hidden units. Products hold the gates of a block side by side.
#pragma once

#include "vector_math.h"
#include "views.h"
// After the functions that it calls.
#include "cells.h"

namespace rnnops {

// Where a gate of the recurrent product lies, with the reset before it. The candidate is then
// computed in a round of its own, so its strips come after all others, and there is no tail.
constexpr Index reset_before_strip(Index blocks, Index block, Index gate) {
  return gate < 2 ? block * 2 + gate : blocks * 2 + block;
}

// What the equations need besides the sums.
struct CellWeights {
  Options options;
  Index hidden, blocks;
  Index tail;    // floats from gate to gate in the last block of a product
  Vec* bias;     // [block][sum]
  Vec* vectors;  // [block][vector]
};

struct ForwardPanel {
  Index rows;
  Range blocks;
  Grid from_input, from_state;  // [row][strip]: the two products
  Grid h;                       // [row][block]: the old state
  Grid c;                       // [row][block][state]: the further states, updated in place
  Grid out;                     // [row][block]: the new h, or what the second round multiplies
  Grid tape;                    // [block][row][the sums, then the old c]; null in inference
  Rows y;                       // takes the new h too, unless it is null
};

struct BackwardPanel {
  Index rows;
  Range blocks;
  Grid tape;
  Strips h;     // over the rows: the old state
  Grid d_out;   // [row][block]: the gradient of the forward panel's `out`
  Grid dh;      // [row][block]: updated in place; it may be d_out
  Grid dc;      // [row][block][state]: likewise
  Grid d_sums;  // [row][gradient_place][unit], with no gaps
  Vec* totals;  // [block][the sums, then the vectors]: gradients added up over rows and steps
};

// One cell, as the time loops see it: its traits, as in cells.h, and its functions, or null.
struct CellCode {
  Index gates, sums, states, vectors;
  bool recurrent, reads_h, reset_before;
  const int* recurrent_sum;  // for each gate
  // Where each sum's gradient lies in its row, in units of the hidden size. The first `gates`
  // places are the input product's and the last `gates` the recurrent one's, so each is one
  // operand.
  const int* gradient_place;
  void (*forward)(const CellWeights&, const ForwardPanel&);
  void (*reset)(const CellWeights&, const ForwardPanel&);
  void (*backward)(const CellWeights&, const BackwardPanel&);
  void (*reset_backward)(const CellWeights&, const BackwardPanel&);

  Index taped() const { return sums + states; }
  Index totals() const { return sums + vectors; }
  Index first_recurrent_place() const { return sums - gates; }
};

}  // namespace rnnops
