// The library of one declared cell. It serves every precision and every source of products.

#include "pointwise.h"
// The cell's equations and `in_pairs`, which build.py writes for each build.
#include "declared.h"

extern "C" __attribute__((visibility("default"))) const rnnops::CellCode* rnnops_cell() {
  return rnnops::Pointwise<rnnops::Declared, true, in_pairs>::code();
}
