// The pass that this build computes. build.py defines the RNNOPS_ macros.
#pragma once

#include "backward.cuh"
#include "forward.cuh"

namespace rnnops {

using Number = RNNOPS_NUMBER;
using Pass = RNNOPS_PASS<RNNOPS_CELL, Form::RNNOPS_FORM, Number>;

}  // namespace rnnops
