"""A Hugging Face model's weights, as float32 arrays under the names of ELECTRA's classes."""

import importlib
import importlib.util
import re
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import SafetensorError, deserialize

from data_prep.common.errors import UserError
from data_prep.vocab.model_files import ModelFiles, read_json_object
from electra.model.init import Arrays

FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
_TYPES = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
_RENAMES = {
    r"^(bert\.|(?=embeddings|encoder|pooler))": "electra.",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    # BERT's masked-word head is the generator's, weight for weight.
    r"^cls\.predictions\.transform\.": "generator_predictions.",
    r"^cls\.predictions\.bias$": "generator_lm_head.bias",
}


def read_weights(files: ModelFiles) -> Arrays:
    path = files.find(*FILES)
    if not path:
        raise UserError(
            f"{files.name} has neither {FILES[0]} nor {FILES[2]}, or it could not be fetched. "
            "Give a model that Transformers' `save_pretrained` wrote."
        )
    if path.suffix == ".json":
        stored: Arrays = {}
        for name in set(read_json_object(path).get("weight_map", {}).values()):
            if not (part := files.find(name)):
                raise UserError(f"{path} lists {name}, which is missing. Get a whole copy.")
            stored |= _read_safetensors(part)
    else:
        stored = _read_pickle(path) if path.suffix == ".bin" else _read_safetensors(path)
    return {_electras_name(name): values for name, values in stored.items()}


def _electras_name(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _read_safetensors(path: Path) -> Arrays:
    """Integers are buffers such as `position_ids`, not weights."""
    try:
        tensors = deserialize(path.read_bytes())
    except SafetensorError:
        raise _damaged(path) from None
    return {
        name: np.frombuffer(tensor["data"], _TYPES[tensor["dtype"]])
        .reshape(tensor["shape"])
        .astype(np.float32, copy=False)
        for name, tensor in tensors
        if tensor["dtype"] in _TYPES
    }


def _read_pickle(path: Path) -> Arrays:
    if not importlib.util.find_spec("torch"):
        raise UserError(f"Only PyTorch can read {path}. Install it with `pip install torch`.")
    try:
        stored = importlib.import_module("torch").load(path, "cpu", weights_only=True)
        return {name: x.float().numpy() for name, x in stored.items() if x.is_floating_point()}
    except Exception:  # A broken pickle fails in many ways.
        raise _damaged(path) from None


def _damaged(path: Path) -> UserError:
    return UserError(f"{path} is damaged, or is a pointer that Git LFS left. Get a whole copy.")
