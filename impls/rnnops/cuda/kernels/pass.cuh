// The pass that this build computes. variants.py defines the RNNOPS_ macros.
#pragma once

#include "backward.cuh"
#include "forward.cuh"
#if RNNOPS_DECLARED
#include "declared.h"  // printed from the cell's `step`
#endif

namespace rnnops {

using Number = RNNOPS_NUMBER;
using Pass = RNNOPS_PASS<RNNOPS_CELL, Form::RNNOPS_FORM, Number>;

}  // namespace rnnops
