"""The named-entity model: found by hub name or folder, converted once, and shared by the whole process.

A model that cannot be had or cannot run is a `Fault`, never an empty answer. Once a model is on
this machine, nothing here touches the network.
"""

import contextlib
import hashlib
import json
import os
import tempfile
import threading
import time
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Final, NamedTuple

import numpy as np
import onnxruntime
from safetensors import safe_open

from louver.detection.vocabulary import Vocabulary
from louver.errors import CANCELED, STORE_FAILED, Fault

_FILES: Final = ("config.json", "vocab.txt", "model.safetensors")
# The models that were measured, as they were then.
_REVISIONS: Final = {"dslim/distilbert-NER": "dfa2838a127384aabb82ed7719e16dab84c42a2a"}
# Goes up when network.py writes a different graph.
_GRAPH_VERSION: Final = 1
_BATCH_TOKENS: Final = 512
_CLOSING_POSITION: Final = 10
_LABELS: Final = (("PER", "PERSON"), ("LOC", "LOCATION", "GPE"))

_loaded: dict[str, "Model"] = {}
_loading: Final = threading.Lock()


class Window(NamedTuple):
    pieces: list[int]
    asked: list[int]  # positions in `pieces`


class Chances(NamedTuple):
    """That a word is part of a person's name, and of a place's."""

    person: float
    place: float


def load(name: str) -> "Model":
    with _loading:
        if name not in _loaded:
            try:
                _loaded[name] = Model(_folder(name))
            except Exception as error:  # The hub, safetensors and ONNX Runtime share no narrower type.
                cause = str(error).strip().partition("\n")[0] or type(error).__name__
                raise Fault(
                    STORE_FAILED,
                    f'the model that finds names, "{name}", cannot be loaded: {cause}',
                    f"Connect to the Hugging Face hub once, or copy the model's {', '.join(_FILES)} to a"
                    " folder and name that folder in the policy: `detection: {ner: FOLDER}`.",
                ) from error
        return _loaded[name]


class Model:
    def __init__(self, folder: Path) -> None:
        if missing := [file for file in _FILES if not (folder / file).is_file()]:
            raise ValueError(f"{folder} has no {missing[0]}")
        config = json.loads((folder / "config.json").read_bytes())
        labels = config.get("id2label", {})
        tags = [labels[str(number)].rpartition("-")[2].upper() for number in range(len(labels))]
        self._sums = np.array([[tag in group for group in _LABELS] for tag in tags], np.float32)
        if not set(tags) & set(_LABELS[0]):
            raise ValueError("it has no label for people (PER)")
        if config.get("model_type") not in ("bert", "distilbert"):
            raise ValueError("it is not a BERT or DistilBERT model")
        with safe_open(folder / "model.safetensors", "np") as file:
            embeddings = file.get_tensor(f"{config['model_type']}.embeddings.word_embeddings.weight")
        self.vocabulary = Vocabulary((folder / "vocab.txt").read_text("utf-8").split("\n"), embeddings)
        self._session = _session(folder / "model.safetensors", config)

    def chances(self, windows: Sequence[Window], deadline: float) -> list[list[Chances]]:
        """For each window, for each piece asked about. Equal windows are run once."""
        keys = [(tuple(window.pieces), tuple(window.asked)) for window in windows]
        batches: list[list[Any]] = []
        for key in sorted(set(keys), key=lambda key: len(key[0])):
            if not batches or len(batches[-1]) * len(key[0]) > _BATCH_TOKENS:
                batches.append([])
            batches[-1].append(key)
        answers = {}
        for batch in batches:
            if time.monotonic() > deadline:
                raise Fault(CANCELED, "finding the names in this text took too long, so it was not passed on")
            rows = map(Chances._make, self._run(*zip(*batch, strict=True)).tolist())
            answers.update({key: [next(rows) for _ in key[1]] for key in batch})
        return [answers[key] for key in keys]

    def _run(self, pieces: Sequence[Sequence[int]], asked: Sequence[Sequence[int]]) -> Any:
        """Windows are so short that their own [CLS] and [SEP] would be a quarter of the work.

        Those two serve attention as places to rest, so all windows look at those of one fixed sentence.
        """
        frame = self.vocabulary.frame
        lengths = np.array([len(frame) - 2, *map(len, pieces)])
        firsts = np.cumsum(lengths) - lengths + 2
        columns = np.arange(-2, lengths.max())
        real = columns < lengths[:, None]
        # Token 0 is [CLS] and token 1 is [SEP]. They open every row of the grid, and belong to the first.
        grid = np.where(columns < 0, columns + 2, (firsts[:, None] + columns) * real)
        own = real & (columns >= 0)
        feed = {
            "pieces": np.fromiter(chain(frame, *pieces), np.int64),
            "positions": np.concatenate([[0, _CLOSING_POSITION], np.nonzero(own)[1] - 1]),
            "grid": grid,
            "padding": np.where(real, 0, -1e9).astype(np.float32)[:, None, None, :],
            "cells": np.concatenate([[0, 1], np.flatnonzero(own)]),
            "asked": np.array(
                [first + at for first, ats in zip(firsts[1:], asked, strict=True) for at in ats]
            ),
        }
        try:
            chances = self._session.run(None, feed)[0]
        except Exception:  # Its message may quote the input.
            chances = np.nan
        if not np.isfinite(chances).all():
            raise Fault(STORE_FAILED, "the model that finds names failed, so the text was not passed on")
        return chances @ self._sums


def _folder(name: str) -> Path:
    path = Path(name).expanduser()
    if path.is_dir():
        return path
    if path.is_absolute() or name.startswith("."):
        raise ValueError("there is no such folder")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = _REVISIONS.get(name)
    for file in _FILES:
        found = try_to_load_from_cache(name, file, revision=revision)
        local = found if isinstance(found, str) else hf_hub_download(name, file, revision=revision)
    return Path(local).parent


def _session(weights: Path, config: dict[str, Any]) -> Any:
    """Runs the converted model, from the user's cache if a sound copy is there."""
    options = onnxruntime.SessionOptions()
    # Calls run side by side on their own threads, and must leave a core to the event loop.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    onnxruntime.disable_telemetry_events()
    start = partial(onnxruntime.InferenceSession, sess_options=options, providers=["CPUExecutionProvider"])
    status = weights.stat()
    identity = repr((_GRAPH_VERSION, str(weights.resolve()), status.st_size, status.st_mtime_ns, config))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()) / "louver"
    path = cache / f"ner-{hashlib.sha256(identity.encode()).hexdigest()[:24]}.onnx"
    with contextlib.suppress(Exception):
        return start(path)
    from louver.detection.network import converted

    graph = converted(weights, config)
    # With a read-only home, each start converts again, which takes seconds.
    with contextlib.suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            with (whole := Path(scratch) / path.name).open("wb") as file:
                file.write(graph)
                os.fsync(file.fileno())
            whole.replace(path)
    return start(graph)
