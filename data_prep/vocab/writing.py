"""The `vocab` command's work: a vocabulary that is trained or extended, in a file."""

from pathlib import Path

from data_prep.common.console import say
from data_prep.common.errors import UserError
from data_prep.common.files import atomic_write
from data_prep.corpus import Corpus
from data_prep.vocab.corpus import vocabulary_for
from data_prep.vocab.extension import write_extended
from data_prep.words import AUTO


def write_vocabulary(
    corpus: Corpus,
    out: Path,
    size: int | None,
    extend: str | None,
    add: int | None,
    cased: bool,
    accents: str,
) -> None:
    if size and not (extend or add):
        with atomic_write(out) as file:
            file.write(vocabulary_for(corpus, size, cased, accents).to_bytes())
    elif size or not (extend and add):
        raise UserError("Give either --size N, or both --extend MODEL and --add N.")
    elif cased or accents != AUTO:
        raise UserError("--extend keeps the model's settings. Leave out --cased and --accents.")
    else:
        write_extended(corpus, extend, add, out)
    say(f"Wrote {out}.")
