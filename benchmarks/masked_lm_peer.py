"""Transformers' masked LM, trained from random weights for a set time on our shards.

    python benchmarks/masked_lm_peer.py SHARDS OUT --minutes 20 --rate 1e-3 --precision bf16

It is a BERT of a preset's shape, and OUT is ready for transfer_score.py and grammar.py. The printed
loss is that of the last tenth of the updates, by which short runs can choose the rate.
"""

import argparse
import time
from pathlib import Path
from statistics import mean

import torch
import transformers

from electra.config.presets import load_config
from electra.data.dataset import Location
from electra.data.mixture import open_dataset
from electra.runtime.startup import DTYPES

BATCH_TOKENS = 2_048
WARMUP_SHARE = 0.06


def train_masked_lm(
    model: transformers.PreTrainedModel,
    tokenizer: transformers.PreTrainedTokenizerBase,
    shards: Path,
    seq_len: int,
    seconds: float,
    rate: float,
    dtype: torch.dtype = torch.float32,
) -> str:
    """As run_mlm.py trains, but the schedule follows the processor's clock. Returns a summary."""
    collate = transformers.DataCollatorForLanguageModeling(tokenizer)
    optimizer = torch.optim.AdamW(model.train().parameters(), weight_decay=0.01, fused=True)
    rows = open_dataset(Location((shards,))).train_rows(seq_len, 0)
    batch, start = BATCH_TOKENS // seq_len, time.process_time()
    losses: list[float] = []
    while (done := (time.process_time() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = rate * min(done / WARMUP_SHARE, 1 - done)
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            loss = model(**collate(rows.read(len(losses) * batch, batch).tolist())).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    tokens, last = len(losses) * BATCH_TOKENS, mean(losses[-len(losses) // 10 :])
    return f"Transformers trained on {tokens:,} tokens, to a loss of {last:.3f}."


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shards", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--size", default="mini")
    parser.add_argument("--minutes", type=float, default=20, help="summed over the cores")
    parser.add_argument("--rate", type=float, default=1e-3)
    parser.add_argument("--precision", default="fp32", choices=("fp32", "bf16"))
    args = parser.parse_args()
    torch.manual_seed(0)
    shape = load_config(args.size).model
    vocabulary = open_dataset(Location((args.shards,))).vocabulary()
    ids = {token: number for number, token in enumerate(vocabulary.tokens)}
    tokenizer = transformers.BertTokenizer(ids, do_lower_case=not vocabulary.cased)
    config = transformers.BertConfig(
        vocab_size=len(ids),
        hidden_size=shape.hidden_size,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        intermediate_size=4 * shape.hidden_size,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    model, dtype = transformers.BertForMaskedLM(config), getattr(torch, DTYPES[args.precision])
    print(train_masked_lm(model, tokenizer, args.shards, 128, 60 * args.minutes, args.rate, dtype))
    for part in model, tokenizer:
        part.save_pretrained(args.out)


if __name__ == "__main__":
    main()
