"""A model's vocabulary with a domain's words after it, so that the model's ids stay as they are."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from data_prep.common.console import say, warn
from data_prep.common.errors import UserError
from data_prep.common.files import atomic_write, write_json
from data_prep.corpus import Corpus
from data_prep.readers.base import Batch
from data_prep.vocab.counting import WordCounts, spans_of, words_of
from data_prep.vocab.loading import load_vocabulary, with_inferred_settings
from data_prep.vocab.model_files import ModelFiles
from data_prep.vocab.tokenizer_files import CONFIG_FILE, TOKENIZER_FILE, tokenizer_settings
from data_prep.vocab.training import MAX_SIZE
from data_prep.vocab.vocabulary import CONTINUATION, VOCAB_FILE, Vocabulary
from data_prep.words import AUTO, BERT_RULES, MAX_WORD_CHARACTERS, Rules, WordSplitter


def write_extended(corpus: Corpus, model: str, add: int, out: Path) -> Vocabulary:
    """Write the vocabulary of `model`, and after it the `add` tokens that save the most pieces."""
    base = load_vocabulary(model)
    if not 0 < add <= MAX_SIZE - len(base):
        raise UserError(f"--add must be from 1 to {MAX_SIZE - len(base):,}. Try 1000.")
    settings = _settings_beside(out, base, model)
    with atomic_write(out) as file:
        extended = _extended(base, _count_words(corpus, base), add)
        file.write(extended.to_bytes())
        if settings:
            write_json(out.with_name(CONFIG_FILE), settings)
    return extended


def pieces_of(token: str, vocabulary: Vocabulary) -> list[int]:
    """WordPiece's ids for a word, or for a later piece of one."""
    ids, rest = [], token
    while rest != CONTINUATION:
        shortest = 1 + len(CONTINUATION) * rest.startswith(CONTINUATION)
        ends = range(len(rest), shortest - 1, -1)
        if not (end := next((end for end in ends if rest[:end] in vocabulary.ids), None)):
            return [vocabulary.unk_id]
        ids.append(vocabulary.ids[rest[:end]])
        rest = CONTINUATION + rest[end:]
    return ids or [vocabulary.unk_id]


def _extended(base: Vocabulary, words: Mapping[str, int], add: int) -> Vocabulary:
    savings = _savings(base, words)
    new = sorted(savings, key=lambda token: (-savings[token], token))[:add]
    if not new:
        raise UserError("Every word of the text is a token already. Use the vocabulary as it is.")
    if len(new) < add:
        warn(f"the text has only {len(new):,} words that are not tokens already.")
    say(f"Added {len(new):,} tokens to the model's {len(base):,}, such as {', '.join(new[:5])}.")
    return replace(base, tokens=(*base.tokens, *new))


def _savings(base: Vocabulary, words: Mapping[str, int]) -> Counter[str]:
    """For each candidate, the pieces that it would save. An [UNK] counts as all its characters."""
    savings: Counter[str] = Counter()
    for word, occurrences in words.items():
        if word in base.ids or word.isdigit():
            continue
        if (pieces := pieces_of(word, base)) != [base.unk_id]:
            savings[word] += occurrences * (len(pieces) - 1)
            continue
        for token in {word, word[0], *(CONTINUATION + each for each in word[1:])}:
            if token not in base.ids:
                savings[token] += occurrences * len(word)
    return savings


def _count_words(corpus: Corpus, base: Vocabulary) -> Counter[str]:
    counts = WordCounts()
    for part, _ in corpus.map("Counting words", _WordCounter(base.cased, base.rules)):
        counts.add(part)
    if not counts.words:
        raise corpus.no_text()
    return counts.words


@dataclass
class _WordCounter:
    cased: bool
    rules: Rules

    def __call__(self, batch: Batch) -> WordCounts:
        words = words_of(spans_of(batch.texts()), WordSplitter(self.cased, self.rules))
        short = {word: n for word, n in words.items() if len(word) <= MAX_WORD_CHARACTERS}
        return WordCounts(Counter(short))


def _settings_beside(out: Path, base: Vocabulary, model: str) -> dict[str, object] | None:
    """A list of tokens does not always show its tokenizer's settings. Those then need a file."""
    is_plain = with_inferred_settings(base, BERT_RULES, AUTO) == base
    settings = None if is_plain else tokenizer_settings(base)
    if out.name == VOCAB_FILE:
        beside = ModelFiles(str(out.parent.resolve()))
        is_taken = beside.find("config.json", "run.json", "manifest.json", TOKENIZER_FILE)
        if not is_taken and beside.json(CONFIG_FILE) in (None, settings):
            return settings
        problem = f"{out} would replace the vocabulary of the model or the shards beside it"
    elif is_plain:
        return None
    else:
        problem = f"The settings of {model} ({base.description}) need a file of their own"
    raise UserError(f"{problem}. Write into a new folder, with --out FOLDER/{VOCAB_FILE}.")
