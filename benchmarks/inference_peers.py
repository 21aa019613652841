"""The fastest ways that others offer to use a model, for `speed.py` to compare with."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

MINILM, MINILM_ONNX = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
BATCH, MAX_TOKENS = 32, 256

Texts = Sequence[str]


def by_length(inputs: Sequence) -> Iterator[list]:
    """Like lengths go together, so that little is padded."""
    ordered = sorted(inputs, key=lambda each: len("".join(each)))
    return (ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH))


def onnx_embedder() -> Callable[[Texts], np.ndarray]:
    """MiniLM's published graph in float32, with all of ONNX Runtime's optimisations."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    session = onnxruntime.InferenceSession(hf_hub_download(MINILM_ONNX, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding()

    def vectors(texts: Texts) -> np.ndarray:
        ids = np.array([each.ids for each in tokenizer.encode_batch_fast(texts)])
        mask = np.sign(ids)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        sums = (session.run(None, inputs)[0] * mask[..., None]).sum(axis=1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    return lambda texts: np.concatenate([*map(vectors, by_length(texts))])


def forward_passes(folder: Path, kind: str) -> Callable[[Sequence], list]:
    """Transformers' tokenizer and model, without the decoding that its pipelines add."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(folder)

    @torch.inference_mode()
    def outputs(inputs: Sequence) -> list:
        batches = (tokenizer(each, padding=True, return_tensors="pt") for each in by_length(inputs))
        return [model(**batch)[0].argmax(-1) for batch in batches]

    return outputs


if __name__ == "__main__":  # A whole command, from its start to a file of vectors.
    library, source, out = sys.argv[1:]
    lines = Path(source).read_text().splitlines()
    if library == "onnx":
        np.save(out, onnx_embedder()(lines))
    else:
        from sentence_transformers import SentenceTransformer

        np.save(out, SentenceTransformer(MINILM).encode(lines))
