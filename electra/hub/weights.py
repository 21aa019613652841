"""A Hugging Face model's weights, as float32 arrays under the names of ELECTRA's classes.

A file of `torch.save` is read without PyTorch, and without running its code. It holds a pickle that
describes each tensor as a view of a storage, and the storages' bytes. Since PyTorch 1.6 these are
the members of a zip archive. Before that, they followed each other.
"""

import pickle
import pickletools
import re
import sys
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from data_prep.common.errors import UserError
from data_prep.tokenization.hub import WEIGHT_FILES, ModelFiles, read_json_object
from electra.model import layout
from electra.model.init import Arrays

_FILES = [name for file in WEIGHT_FILES for name in (file, f"{file}.index.json")]
_FLOAT_TYPES = ("F64", "F32", "F16", "BF16")
_RENAMES = {
    r"^(bert\.|(?=embeddings|encoder|pooler))": "electra.",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    # BERT's masked-word head is the generator's, weight for weight.
    r"^cls\.predictions\.transform\.": "generator_predictions.",
    r"^cls\.predictions\.bias$": "generator_lm_head.bias",
}

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
MOST_OPCODES = 500_000
"""A tensor takes about 40."""
MOST_COMPRESSION = 20
"""PyTorch compresses nothing, but an archive may have been packed again."""

_FLOATS = {"Double": "<f8", "Float": "<f4", "Half": "<f2", "BFloat16": "bfloat16"}
_INTEGERS = {"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "?"}
_STORAGE_TYPES = {f"{name}Storage": kind for name, kind in (_FLOATS | _INTEGERS).items()}

# The reduced recipe's word table has a far larger deviation than 0.1, and BERT-Tiny's has 0.06.
LARGE_DEVIATION, ORDINARY_DEVIATION = 0.1, 0.06
_TABLES = layout.WORD_EMBEDDINGS, layout.POSITIONS, layout.SEGMENT_TABLE
_BEFORE_TIED_TABLE = "generator_predictions.LayerNorm."


def read_weights(files: ModelFiles) -> Arrays:
    path = files.find(*_FILES)
    if not path:
        raise UserError(
            f"{files.name} has neither {' nor '.join(WEIGHT_FILES)}. Give a model that "
            "Transformers' `save_pretrained` wrote, and unset HF_HUB_OFFLINE if it is on the Hub."
        )
    if path.suffix == ".json":
        stored: Arrays = {}
        for name in set(read_json_object(path).get("weight_map", {}).values()):
            if not (part := files.find(name)):
                raise UserError(f"{path} lists {name}, which is missing. Get a whole copy.")
            stored |= read_tensors(part)
    else:
        stored = read_tensors(path)
    return {_electras_name(name): values for name, values in stored.items()}


def _electras_name(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def with_berts_head(generator: Arrays) -> Arrays:
    """A generator's weights, with its head under the names of BERT's."""
    head = {"generator_predictions.": "cls.predictions.transform."}
    head |= {"generator_lm_head.": "cls.predictions."}
    return {
        re.sub(r"^\w+\.", lambda start: head.get(start[0], start[0]), name): values
        for name, values in generator.items()
    }


def read_tensors(path: Path) -> Arrays:
    import ml_dtypes  # noqa: F401  It gives NumPy bfloat16.

    try:
        return read_state_dict(path) if path.suffix == ".bin" else _read_safetensors(path)
    except (SafetensorError, pickle.UnpicklingError):
        raise UserError(
            f"{path} is damaged, or is a pointer that Git LFS left. Get a whole copy."
        ) from None


def _read_safetensors(path: Path) -> Arrays:
    """Integers are left out: they are buffers such as `position_ids`, not weights."""
    with safe_open(path, "numpy") as file:
        names = file.keys()
        return {
            name: file.get_tensor(name).astype(np.float32, copy=False)
            for name in names
            if file.get_slice(name).get_dtype() in _FLOAT_TYPES
        }


def at_ordinary_scale(weights: Arrays) -> Arrays:
    """The same model, with its embeddings at the scale that fine-tuning recipes expect.

    Adam's steps have one size, so at an ordinary learning rate a large word table would hardly
    move. The three tables are summed and then normalised, so one factor on all changes no output.
    A generator also scores tokens with its word table, so its head takes the inverse.
    """
    deviation = weights[layout.WORD_EMBEDDINGS].std()
    if not deviation > LARGE_DEVIATION:
        return weights
    factor = np.float32(ORDINARY_DEVIATION / deviation)
    head = [name for name in weights if name.startswith(_BEFORE_TIED_TABLE)]
    scaled = {name: weights[name] * factor for name in _TABLES}
    return weights | scaled | {name: weights[name] / factor for name in head}


class _Tensor(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """The strides and the offset count elements."""


class _Unpickler(pickle.Unpickler):
    """Of the names that a pickle may ask to call, it knows only those that describe tensors."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        super().__init__(file, encoding="utf-8")
        self._path = path
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _Tensor(*arguments[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _STORAGE_TYPES:
                return name
        raise UserError(
            f"{self._path} holds more than weights: loading it would run {f'{module}.{name}'!r}. "
            "If you trust it, load it in PyTorch and write it again with `save_pretrained`."
        )

    def persistent_load(self, identifier: Any) -> str:
        _, kind, key, *_ = identifier
        self.dtypes[key] = np.dtype(_STORAGE_TYPES[kind])
        return key


@np.errstate(over="ignore")  # Weights that are not finite are refused later, by name.
def read_state_dict(path: Path) -> Arrays:
    """The tensors of floats, as float32. A damaged file raises `UnpicklingError`."""
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        try:
            state, storages = _read_zip(file, path) if is_zip else _read_stream(file, path)
            # Integers are buffers such as `position_ids`, not weights.
            floats = {
                key: values.astype(np.float32, copy=False)
                for key, values in storages.items()
                if values.dtype.kind not in "iub"
            }
            return {
                name: _view(floats[tensor.storage], tensor)
                for name, tensor in state.items()
                if isinstance(name, str) and type(tensor) is _Tensor and tensor.storage in floats
            }
        except UserError:
            raise
        except Exception as error:  # A broken pickle fails in many ways.
            raise pickle.UnpicklingError from error


def _read_zip(file: BinaryIO, path: Path) -> tuple[Mapping[Any, Any], Arrays]:
    with zipfile.ZipFile(file) as archive:
        members = {each.filename.partition("/")[2]: each for each in archive.infolist()}
        if (
            sum(each.file_size for each in members.values())
            > MOST_COMPRESSION * path.stat().st_size
        ):
            raise ValueError("weights do not compress so well")
        if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
            raise UserError(f"{path} is big-endian. Write it again with `save_pretrained`.")
        with archive.open(members["data.pkl"]) as description:
            state, dtypes = _unpickle(description, path)
        return state, {
            key: np.frombuffer(archive.read(members[f"data/{key}"]), dtype)
            for key, dtype in dtypes.items()
        }


def _read_stream(file: BinaryIO, path: Path) -> tuple[Mapping[Any, Any], Arrays]:
    if _unpickle(file, path)[0] != MAGIC_NUMBER:
        raise ValueError("PyTorch did not write it")
    _version, _machine, (state, dtypes), (keys, _) = (_unpickle(file, path) for _ in range(4))
    storages = {}
    for key in keys:
        size = int.from_bytes(file.read(8), "little") * dtypes[key].itemsize
        if size > path.stat().st_size - file.tell():
            raise EOFError
        storages[key] = np.frombuffer(file.read(size), dtypes[key])
    return state, storages


def _unpickle(file: Any, path: Path) -> tuple[Any, dict[str, np.dtype]]:
    """The next pickle's value, and the type of each storage that it names."""
    start = file.tell()
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        # The unpickler makes room for every slot up to the one that a PUT names.
        slot = argument if opcode.name.endswith("PUT") else 0
        if max(count, slot or 0) > MOST_OPCODES:
            raise ValueError("no state dictionary is so large")
    file.seek(start)
    unpickler = _Unpickler(file, path)
    return unpickler.load(), unpickler.dtypes


def _view(storage: np.ndarray, tensor: _Tensor) -> np.ndarray:
    """NumPy refuses a view that reaches outside its buffer, unless its own sums overflow."""
    size, steps = storage.itemsize, zip(tensor.shape, tensor.strides, strict=True)
    if sum(abs(n * stride) for n, stride in steps) > sys.maxsize // size:
        raise ValueError("no storage is so large")
    strides = [size * stride for stride in tensor.strides]
    values = np.ndarray(tensor.shape, storage.dtype, storage.data, size * tensor.offset, strides)
    if values.size > storage.size:
        raise ValueError("a weight does not repeat its elements")
    return values
