"""The sizes that a model fixes for the input of a recurrent node."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from rnnops.errors import import_extra
from rnnops.formats.onnx.flow import Value


class Sizes:
    def __init__(self, model: Any) -> None:
        self._model = model

    def steps_and_batch(self, x: Value, batch_first: bool) -> tuple[int, int]:
        """Each is 0 if it is free or unknown, as it is outside the main graph."""
        scope, name = x.scope.source(x.name)
        sizes = self._shapes.get(name, ()) if scope.is_main else ()
        if len(sizes) != 3:
            return 0, 0
        return (sizes[1], sizes[0]) if batch_first else (sizes[0], sizes[1])

    @cached_property
    def _shapes(self) -> dict[str, list[int]]:
        onnx, graph = import_extra("onnx", "onnx"), self._model.graph
        with suppress(
            onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError
        ):
            graph = onnx.shape_inference.infer_shapes(self._model).graph
        return {
            each.name: [max(size.dim_value, 0) for size in each.type.tensor_type.shape.dim]
            for each in (*graph.input, *graph.value_info, *graph.output)
        }
