"""Which length each phase trains at, and whether the data fits the run."""

from data_prep.common.errors import UserError
from electra.config.schema import Config
from electra.data.dataset import CorpusStats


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
            wanted = " ".join(map(str, sorted({*available, *config.wanted_lengths})))
            raise UserError(
                f"Phase {number} needs shards of length {length}, but {corpus.source} have length "
                f"{' and '.join(map(str, available))}. Rebuild them with `data_prep build "
                f"--seq-len {wanted}`, or use --set phase{number}.seq_len={fallback}."
            )
        if length > config.model.max_positions:
            raise UserError(
                f"Phase {number} has sequences of length {length}, but the model has "
                f"{config.model.max_positions} positions. Leave the phase out with --set "
                f"phase{number}.steps=0, or rebuild the shards with a shorter --seq-len. A model "
                f"that starts from random weights may also have --set max_positions={length}."
            )
        lengths.append(length)
    if not any(lengths):
        raise UserError("Every phase is set to 0 passes or steps. Give one of them some.")
    return lengths
