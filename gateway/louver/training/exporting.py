"""A model as ONNX, with its encoding inside and its card in the metadata. It uses standard operators only.

There is an input for each column, of one value a row: a double, with NaN if it is missing, or a string.
"""

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from louver.training.encoding import LARGEST, Category, Number
from louver.training.model import Model

# The first that compares strings.
_OPSET, _IR_VERSION = 19, 9


class _Graph:
    """Its own names begin with `prefix`, which no column's does."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self._prefix = prefix

    def apply(self, operator: str, *inputs: str, output: str = "", **attributes: object) -> str:
        output = output or f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], None, None, None, None, **attributes))
        return output

    def constant(self, value: ArrayLike, type: type = np.float64) -> str:
        return self.apply("Constant", value=numpy_helper.from_array(np.array(value, type)))

    def clip(self, values: str, low: float, high: float) -> str:
        return self.apply("Min", self.apply("Max", values, self.constant(low)), self.constant(high))


def to_onnx(model: Model) -> bytes:
    """The outputs are `scores` and, for a classifier, `label`, with a _ added if a column has that name."""
    names = model.encoding.names
    graph = _Graph("_" * max(map(len, names)) + "_")
    parts = [part for column in model.encoding.columns for part in _inputs(graph, column)]
    flow = graph.apply("Concat", *parts, axis=1)
    for depth, layer in enumerate(model.layers):
        flow = graph.apply("Max", flow, graph.constant(0)) if depth else flow
        flow = graph.apply(
            "Add", graph.apply("MatMul", flow, graph.constant(layer[:-1])), graph.constant(layer[-1])
        )
    scores, label = (
        next(new for n in range(len(names) + 1) if (new := name + "_" * n) not in names)
        for name in ("scores", "label")
    )
    outputs = [helper.make_tensor_value_info(scores, TensorProto.DOUBLE, ["rows", len(model.classes) or 1])]
    if len(model.classes) == 2:
        flow = graph.apply("Mul", flow, graph.constant([0, 1]))
    graph.apply("Softmax" if model.classes else "Identity", flow, output=scores)
    if model.classes:
        top = graph.apply("ArgMax", scores, axis=1, keepdims=0)
        graph.apply("Gather", graph.constant(model.classes, object), top, output=label)
        outputs.append(helper.make_tensor_value_info(label, TensorProto.STRING, ["rows"]))
    inputs = [
        helper.make_tensor_value_info(
            c.name, TensorProto.DOUBLE if isinstance(c, Number) else TensorProto.STRING, ["rows"]
        )
        for c in model.encoding.columns
    ]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, model.card.recipe.method, inputs, outputs),
        opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION, producer_name="louver",
    )  # fmt: skip
    about = {"card": model.card, "classes": model.classes}
    helper.set_model_props(
        exported, {key: msgspec.json.encode(value).decode() for key, value in about.items()}
    )
    return bytes(exported.SerializeToString())


def _inputs(graph: _Graph, column: Number | Category) -> list[str]:
    values = graph.apply("Unsqueeze", column.name, graph.constant([1], np.int64))
    if isinstance(column, Category):
        equal = graph.apply("Equal", values, graph.constant(column.labels or [""], object))
        ones = graph.apply("Cast", equal, to=TensorProto.DOUBLE)
        return [graph.apply("Slice", ones, *(graph.constant([n], np.int64) for n in (0, column.width, 1)))]
    known = graph.apply("Less", graph.apply("Abs", values), graph.constant(np.inf))
    centred = graph.apply("Sub", graph.clip(values, column.low, column.high), graph.constant(column.centre))
    scaled = graph.clip(graph.apply("Div", centred, graph.constant(column.scale)), -LARGEST, LARGEST)
    inputs = [graph.apply("Where", known, scaled, graph.constant(0))]
    if column.flags_missing:
        inputs.append(graph.apply("Cast", graph.apply("Not", known), to=TensorProto.DOUBLE))
    return inputs
