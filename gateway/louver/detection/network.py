"""A BERT or DistilBERT token classifier's weights, written out as an ONNX graph in 8-bit integers.

Windows of text go in end to end, with no padding but inside attention. Each token is scaled to
8 bits by itself, so what is found in one text does not depend on the texts that run beside it.
"""

from pathlib import Path
from typing import Any, Final

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors import safe_open

# By model type: the configuration's keys for layers and heads, a layer's prefix, and its parts in order.
_LAYOUTS: Final = {
    "distilbert": (
        "n_layers n_heads transformer.layer attention.q_lin attention.k_lin attention.v_lin"
        " attention.out_lin sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm"
    ),
    "bert": (
        "num_hidden_layers num_attention_heads encoder.layer attention.self.query attention.self.key"
        " attention.self.value attention.output.dense attention.output.LayerNorm intermediate.dense"
        " output.dense output.LayerNorm"
    ),
}
# Processors without VNNI add pairs of products in 16 bits, which full 8-bit weights would overflow.
_LARGEST_WEIGHT: Final = 63
_INPUTS: Final = {
    "pieces": (TensorProto.INT64, ["tokens"]),
    "positions": (TensorProto.INT64, ["tokens"]),
    "grid": (TensorProto.INT64, ["windows", "width"]),  # each window's tokens, padded
    "padding": (TensorProto.FLOAT, ["windows", 1, 1, "width"]),  # added to attention's scores
    "cells": (TensorProto.INT64, ["tokens"]),  # each token's place in the grid
    "asked": (TensorProto.INT64, ["answers"]),  # the tokens whose labels are wanted
}


def converted(weights: Path, config: dict[str, Any]) -> bytes:
    """Raises ValueError for a model of another design."""
    family = config["model_type"]
    if config.get("hidden_act", config.get("activation")) != "gelu":
        raise ValueError("its activation is not GELU")
    layers, heads, prefix, *parts = _LAYOUTS[family].split()
    with safe_open(weights, "np") as file:
        graph = _Graph(file, family, config[heads], config.get("layer_norm_eps", 1e-12))
        state = graph.embedded()
        for layer in range(config[layers]):
            names = [f"{family}.{prefix}.{layer}.{part}" for part in parts]
            state = graph.layer(state, names, last=layer == config[layers] - 1)
        return graph.finished(state)


class _Graph:
    def __init__(self, file: Any, family: str, heads: int, epsilon: float) -> None:
        self._file, self._family, self._heads, self._epsilon = file, family, heads, epsilon
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def embedded(self) -> str:
        prefix = f"{self._family}.embeddings"
        words = self._read(f"{prefix}.word_embeddings.weight").astype(np.float16)
        places = self._read(f"{prefix}.position_embeddings.weight")
        if self._family == "bert":
            places = places + self._read(f"{prefix}.token_type_embeddings.weight")[0]
        vectors = self._node("Cast", self._node("Gather", words, "pieces"), to=TensorProto.FLOAT)
        return self._normed(vectors, self._node("Gather", places, "positions"), f"{prefix}.LayerNorm")

    def layer(self, state: str, names: list[str], last: bool) -> str:
        query, key, value, mix, first_norm, widen, narrow, second_norm = names
        node, scaled = self._node, self._scaled(state)
        size = len(self._read(f"{query}.bias")) // self._heads

        def by_head(name: str, order: list[int]) -> str:
            rows = node("Gather", self._dense(scaled, name), "grid")
            return node("Transpose", node("Reshape", rows, np.array([0, 0, self._heads, size])), perm=order)

        scores = node("MatMul", by_head(query, [0, 2, 1, 3]), by_head(key, [0, 2, 3, 1]))
        shares = node("Softmax", node("Add", node("Mul", scores, np.float32(size**-0.5)), "padding"))
        heard = node("Transpose", node("MatMul", shares, by_head(value, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        heard = node("Gather", node("Reshape", heard, np.array([-1, self._heads * size])), "cells")
        if last:
            heard, state = node("Gather", heard, "asked"), node("Gather", state, "asked")
        state = self._normed(self._dense(self._scaled(heard), mix), state, first_norm)
        wide = node("Gelu", self._dense(self._scaled(state), widen), domain="com.microsoft")
        return self._normed(self._dense(self._scaled(wide), narrow), state, second_norm)

    def finished(self, state: str) -> bytes:
        weight, bias = self._read("classifier.weight"), self._read("classifier.bias")
        chances = self._node("Softmax", self._node("Gemm", state, weight, bias, transB=1))
        inputs = [helper.make_tensor_value_info(name, *form) for name, form in _INPUTS.items()]  # type: ignore[arg-type]
        output = helper.make_tensor_value_info(chances, TensorProto.FLOAT, ["answers", len(bias)])
        graph = helper.make_graph(self._nodes, "names", inputs, [output], self._constants)
        sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return bytes(helper.make_model(graph, opset_imports=sets, ir_version=8).SerializeToString())

    def _scaled(self, rows: str) -> tuple[str, str]:
        """Each row as bytes around 128, and what to multiply it by."""
        largest = self._node("ReduceMax", self._node("Abs", rows), axes=[1])
        step = self._node("Div", self._node("Max", largest, np.float32(1e-6)), np.float32(127))
        return self._node("QuantizeLinear", self._node("Div", rows, step), np.float32(1), np.uint8(128)), step

    def _dense(self, scaled: tuple[str, str], name: str) -> str:
        weight = self._read(f"{name}.weight")
        steps = np.maximum(np.abs(weight).max(axis=1), 1e-12) / np.float32(_LARGEST_WEIGHT)
        whole = np.rint(weight / steps[:, None]).astype(np.int8).T
        inputs = scaled[0], whole, np.float32(1), steps, np.uint8(128)
        product = self._node("MatMulIntegerToFloat", *inputs, domain="com.microsoft")
        return self._node("Add", self._node("Mul", product, scaled[1]), self._read(f"{name}.bias"))

    def _normed(self, rows: str, skipped: str, name: str) -> str:
        gain, bias = self._read(f"{name}.weight"), self._read(f"{name}.bias")
        total = self._node("Add", rows, skipped)
        return self._node("LayerNormalization", total, gain, bias, epsilon=self._epsilon)

    def _read(self, name: str) -> Any:
        return self._file.get_tensor(name).astype(np.float32, copy=False)

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a step, whose inputs are earlier steps' names or arrays, and gives its name."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = f"step{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(array), f"weight{len(self._constants)}"))
        return self._constants[-1].name
