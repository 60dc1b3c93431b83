import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from louver.detection import DEFAULT_MODEL, Detector, model
from louver.errors import Fault

DOUBTFUL = "Yesterday I had lunch with Xiadani at noon."
FOUND = [(27, 34, "name")]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the default model, with a cache of its own."""
    hub = model._folder(DEFAULT_MODEL)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(model, "_loaded", {})
    (copy := tmp_path / "model").mkdir()
    shutil.copy(hub / "config.json", copy)
    shutil.copy(hub / "vocab.txt", copy)
    (copy / "model.safetensors").symlink_to(hub / "model.safetensors")
    yield copy
    shutil.rmtree(tmp_path)


def reconfigure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_folder_is_converted_once_and_again_if_the_cache_is_damaged(folder):
    assert Detector(ner=str(folder)).find(DOUBTFUL) == FOUND
    [cached] = (folder.parent / "cache" / "louver").iterdir()
    made = cached.stat()
    model._loaded.clear()
    assert Detector(ner=str(folder)).find(DOUBTFUL) == FOUND
    assert cached.stat().st_mtime_ns == made.st_mtime_ns
    cached.write_bytes(b"damaged")
    model._loaded.clear()
    assert Detector(ner=str(folder)).find(DOUBTFUL) == FOUND
    assert cached.stat().st_size == made.st_size


def test_a_model_laid_out_as_bert_works_even_with_no_cache(folder):
    (folder.parent / "cache").touch()
    parts = {
        "distilbert": "bert", "transformer": "encoder", "q_lin": "self.query", "k_lin": "self.key", "v_lin": "self.value",
        "out_lin": "output.dense", "sa_layer_norm": "attention.output.LayerNorm", "ffn": "", "lin1": "intermediate.dense",
        "lin2": "output.dense", "output_layer_norm": "output.LayerNorm",
    }  # fmt: skip
    weights = {
        ".".join(filter(None, (parts.get(part, part) for part in name.split(".")))): array.astype(np.float16)
        for name, array in load_file(folder / "model.safetensors").items()
    }
    weights["bert.embeddings.token_type_embeddings.weight"] = np.zeros((2, 768), np.float16)
    (folder / "model.safetensors").unlink()
    save_file(weights, folder / "model.safetensors")
    reconfigure(folder, model_type="bert", num_hidden_layers=6, num_attention_heads=12)
    assert Detector(ner=str(folder)).find(DOUBTFUL) == FOUND


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shutil.rmtree, "there is no such folder"),
        (lambda folder: (folder / "vocab.txt").unlink(), "has no vocab.txt"),
        (lambda folder: (folder / "vocab.txt").write_text("[CLS]\n[SEP]\nit"), "not a cased WordPiece"),
        (lambda folder: reconfigure(folder, model_type="gpt2"), "not a BERT or DistilBERT"),
        (lambda folder: reconfigure(folder, id2label={"0": "POSITIVE"}), "no label for people"),
    ],
)
def test_a_model_that_cannot_serve_is_a_fault_that_says_why_and_what_to_do(folder, spoil, cause):
    spoil(folder)
    with pytest.raises(Fault, match=cause) as fault:
        Detector(ner=str(folder)).find("no names at all")
    assert "detection: {ner: FOLDER}" in fault.value.hint


def test_a_model_that_is_not_here_and_cannot_be_fetched_is_a_fault(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(model, "_loaded", {})
    with pytest.raises(Fault, match=f'"{DEFAULT_MODEL}", cannot be loaded'):
        Detector().load()


def test_a_model_that_fails_or_runs_out_of_time_gives_no_answer(monkeypatch):
    with pytest.raises(Fault, match="too long"):
        Detector().find_many([DOUBTFUL], timeout=0)
    monkeypatch.setattr(model.load(DEFAULT_MODEL), "_session", None)
    with pytest.raises(Fault, match="failed") as fault:
        Detector().find(DOUBTFUL)
    assert "Xiadani" not in str(fault.value)
