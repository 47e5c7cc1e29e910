// The entry points, as layer.py calls them. It has checked all shapes and types.

#include "backward.h"
#include "forward.h"
#include "python.h"

namespace rnnops {
namespace {

struct PackCall {
  const OpenMP* lent;
  const Description* description;
  const Options* options;  // one for each direction
  Arrays weights[2];
};

struct ForwardCall {
  const Layer* layer;
  const OpenMP* lent;
  const Plan* plan;
  ForwardArrays arrays;
  Lengths lengths;
};

struct BackwardCall {
  const Layer* layer;
  const Chains* tape;
  const OpenMP* lent;
  const Plan* plan;
  BackwardArrays arrays;
};

using Nothing = std::unique_ptr<char>;

RNNOPS_OUTLINE std::unique_ptr<Layer> pack(const PackCall& call) {
  return std::make_unique<Layer>(*call.description, call.options, call.weights, call.lent);
}

RNNOPS_OUTLINE Nothing forward(const ForwardCall& call) {
  const Chains chains(*call.layer, *call.plan, call.lengths, false);
  Forward(*call.layer, *call.plan, chains, call.arrays).compute(call.lent);
  return {};
}

[[maybe_unused]] RNNOPS_OUTLINE std::unique_ptr<Chains> record(const ForwardCall& call) {
  auto tape = std::make_unique<Chains>(*call.layer, *call.plan, call.lengths, true);
  Forward(*call.layer, *call.plan, *tape, call.arrays).compute(call.lent);
  return tape;
}

[[maybe_unused]] RNNOPS_OUTLINE Nothing backward(const BackwardCall& call) {
  Backward(*call.layer, *call.plan, *call.tape, call.arrays).compute(call.lent);
  return {};
}

}  // namespace

// The fields of Library in build.py.
extern "C" __attribute__((visibility("default"))) PyObject* rnnops_library() {
  PyObject* const packs = python::function<PackCall, 0, pack>("pack");
  PyObject* const infers = python::function<ForwardCall, 1, forward>("forward");
#if defined(RNNOPS_BFLOAT16) || defined(RNNOPS_INT8)
  return Py_BuildValue("iiNN", lanes, int{per_word}, packs, infers);
#else
  return Py_BuildValue("iiNNNN", lanes, int{per_word}, packs, infers,
                       python::function<ForwardCall, 1, record>("record"),
                       python::function<BackwardCall, 2, backward>("backward"));
#endif
}

}  // namespace rnnops
