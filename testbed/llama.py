"""llama.cpp's server with a small real model, whose published weights are written once as GGUF."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download

from testbed import Unavailable
from testbed.postgres import free_port
from testbed.servers import child, conda_package, wait_until

MODEL: Final = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def llama_server(folder: Path, api_key: str) -> Iterator[str]:
    """Its base URL. It speaks the APIs of both OpenAI and Anthropic."""
    prefix, port, log = conda_package("llama.cpp", "9222"), free_port(), folder / "llama.log"
    weights = prefix.parent / f"{MODEL.rpartition('/')[2]}.gguf"
    if not weights.exists():
        _convert(partial := weights.with_suffix(f".{os.getpid()}"))
        partial.replace(weights)
    options = ["--host", "127.0.0.1", "--port", str(port), "--api-key", api_key, "--threads", "1"]
    options += ["--ctx-size", "1024", "--parallel", "1", "--no-warmup", "--no-webui", "--offline"]
    log.unlink(missing_ok=True)
    with child([prefix / "bin" / "llama-server", "--model", weights, *options], log) as process:
        wait_until(lambda: "server is listening" in log.read_text(errors="replace"), process, log, 120)
        yield f"http://127.0.0.1:{port}/v1"


def _download(name: str) -> bytes:
    try:
        return Path(hf_hub_download(MODEL, name)).read_bytes()
    except OSError as error:
        raise Unavailable(f"{MODEL} cannot be downloaded from the Hugging Face hub: {error}") from None


def _convert(path: Path) -> None:
    config = json.loads(_download("config.json"))
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_tokenizer(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = safetensors.deserialize(_download("model.safetensors"))  # type: ignore[no-untyped-call]
    for name, tensor in tensors:
        # A bfloat16 is the upper half of a float32.
        bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
        values = bits.view(np.float32).reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows of a head, where the original pairs its two halves.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        form = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        known = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(str(known), gguf.quantize(values, form), raw_dtype=form)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    tokenizer = json.loads(_download("tokenizer.json"))
    ids, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads(_download("tokenizer_config.json"))["chat_template"])
