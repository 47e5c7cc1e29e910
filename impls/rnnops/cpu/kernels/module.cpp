// The entry points, as layer.py calls them. It has checked all shapes and types.

#include "backward.h"
#include "forward.h"
#include "pointwise.h"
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

template <class Cell>
unsigned long long code_of() {
  return reinterpret_cast<std::uintptr_t>(Pointwise<Cell, !narrows>::code());
}

// The address of each hand-written struct's CellCode, by the name that Python knows it by.
PyObject* built_in_cells() {
  // clang-format off
  return Py_BuildValue("{sK sK sK sK sK sK sK sK sK}",
      "Vanilla<true>", code_of<Vanilla<true>>(),
      "Vanilla<false>", code_of<Vanilla<false>>(),
      "Lstm<true>", code_of<Lstm<true>>(),
      "Lstm<false>", code_of<Lstm<false>>(),
      "Gru<true, true>", code_of<Gru<true, true>>(),
      "Gru<false, true>", code_of<Gru<false, true>>(),
      "Gru<true, false>", code_of<Gru<true, false>>(),
      "Gru<false, false>", code_of<Gru<false, false>>(),
      "Darknet", code_of<Darknet>());
  // clang-format on
}

}  // namespace

// The fields of Library in build.py.
extern "C" __attribute__((visibility("default"))) PyObject* rnnops_library() {
  PyObject* const packs = python::function<PackCall, 0, pack>("pack");
  PyObject* const infers = python::function<ForwardCall, 1, forward>("forward");
  constexpr int weights = per_word, cost = format.multiplications;
#if defined(RNNOPS_BFLOAT16) || defined(RNNOPS_INT16) || defined(RNNOPS_INT8)
  return Py_BuildValue("iiiNNN", lanes, weights, cost, built_in_cells(), packs, infers);
#else
  return Py_BuildValue("iiiNNNNN", lanes, weights, cost, built_in_cells(), packs, infers,
                       python::function<ForwardCall, 1, record>("record"),
                       python::function<BackwardCall, 2, backward>("backward"));
#endif
}

}  // namespace rnnops
