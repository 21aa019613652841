"""What the planner knows of the data, and whether it fits the run."""

import math
from dataclasses import dataclass

from data_prep.common.errors import UserError
from data_prep.manifest import HELD_OUT, TRAIN, Manifest
from electra.config.schema import Config

DEFAULT_VOCAB_SIZE = 30_522


@dataclass(frozen=True)
class Rows:
    rows: int
    tokens: int
    """Those that are not padding."""
    held_out_rows: int = 0


@dataclass(frozen=True)
class CorpusStats:
    source: str
    vocab_size: int
    by_length: dict[int, Rows]

    @classmethod
    def of_shards(cls, shards: Manifest) -> "CorpusStats":
        held_out = {each.seq_len: each.rows for each in shards.sets if each.split == HELD_OUT}
        by_length = {
            each.seq_len: Rows(each.rows, each.tokens, held_out.get(each.seq_len, 0))
            for each in shards.sets
            if each.split == TRAIN and each.tokens
        }
        if not by_length:
            raise UserError(f"{shards.folder} holds no training rows. Give the folder above it.")
        return cls(f"the shards in {shards.folder}", shards.vocab_size, by_length)

    @classmethod
    def imagined(cls, tokens: int, config: Config) -> "CorpusStats":
        """Full rows at the lengths that `config` asks for."""
        trained_size = config.job.vocab.removeprefix("train:")
        vocab_size = int(trained_size) if trained_size.isdigit() else DEFAULT_VOCAB_SIZE
        by_length = {
            length: Rows(math.ceil(tokens / length), tokens) for length in wanted_lengths(config)
        }
        return cls("the corpus", config.job.vocab_size or vocab_size, by_length)


def wanted_lengths(config: Config) -> list[int]:
    """The lengths to build when there are no shards yet."""
    return sorted({phase.seq_len or phase.reference_seq_len for phase in config.phases})


def phase_lengths(config: Config, corpus: CorpusStats) -> list[int | None]:
    """Each phase's length, or None where it is left out. Refuses shards that do not fit.

    A phase that names no length takes its reference length if the shards have it. Otherwise the
    first takes their shortest, and the second their longest if that is longer.
    """
    if config.job.vocab_size not in (None, corpus.vocab_size):
        raise UserError(
            f"The run is set for a vocabulary of {config.job.vocab_size} tokens, but "
            f"{corpus.source} have one of {corpus.vocab_size}. Leave vocab_size out, or rebuild "
            f"them with `data_prep build --vocab train:{config.job.vocab_size}`."
        )
    available = sorted(corpus.by_length)
    lengths: list[int | None] = []
    for number, (phase, fallback) in enumerate(
        zip(config.phases, (available[0], available[-1]), strict=True), start=1
    ):
        reference = phase.reference_seq_len
        length = phase.seq_len or (reference if reference in available else fallback)
        nothing_longer = not phase.seq_len and any(n and n >= length for n in lengths)
        if phase.steps == 0 or phase.passes == 0 or nothing_longer:
            lengths.append(None)
            continue
        if length not in available:
            wanted = " ".join(map(str, sorted({*available, *wanted_lengths(config)})))
            raise UserError(
                f"Phase {number} needs rows of length {length}, but {corpus.source} have length "
                f"{' and '.join(map(str, available))}. Rebuild them with `data_prep build "
                f"--seq-len {wanted}`, or use --set phase{number}.seq_len={fallback}."
            )
        if length > config.model.max_positions:
            raise UserError(
                f"Phase {number} has rows of length {length}, but the model has "
                f"{config.model.max_positions} positions. Leave the phase out with --set "
                f"phase{number}.steps=0, or rebuild the shards with a shorter --seq-len. A model "
                f"that starts from random weights may also have --set max_positions={length}."
            )
        lengths.append(length)
    if not any(lengths):
        raise UserError("Every phase is set to 0 passes or steps. Give one of them some.")
    return lengths
