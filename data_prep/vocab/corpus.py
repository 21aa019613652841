"""A vocabulary from a corpus."""

from dataclasses import dataclass

from data_prep.common.console import say, warn
from data_prep.corpus import Corpus
from data_prep.readers.base import Batch
from data_prep.vocab.counting import WordCounts, choose_rules, count_words
from data_prep.vocab.training import check_size, train_vocabulary
from data_prep.vocab.vocabulary import Vocabulary
from data_prep.words import AUTO, MAX_WORD_CHARACTERS


def vocabulary_for(corpus: Corpus, size: int, cased: bool, accents: str = AUTO) -> Vocabulary:
    check_size(size)
    counts = WordCounts()
    for part, _ in corpus.map("Counting words", _WordCounter(cased)):
        counts.add(part)
    choice = choose_rules(counts, cased, accents)
    del counts  # Training needs the memory.
    if not choice.words:
        raise corpus.no_text()
    if accents == AUTO and choice.rules.strip_accents is False:
        say(
            f"Keeping accents and marks, since stripping them would change "
            f"{choice.changed_share:.1%} of the words. `--accents strip` overrides this."
        )
    if choice.rules.cut_long_words:
        say(f"Text without spaces is read in runs of up to {MAX_WORD_CHARACTERS} characters.")
    vocabulary = train_vocabulary(choice.words, size, cased, choice.rules)
    say(f"Trained {'a cased' if cased else 'an uncased'} vocabulary of {len(vocabulary):,} tokens.")
    if len(vocabulary) < size:
        warn(f"the text has too few words for {size} tokens, so the size is {len(vocabulary)}.")
    return vocabulary


@dataclass
class _WordCounter:
    cased: bool

    def __call__(self, batch: Batch) -> WordCounts:
        return count_words(batch.texts(), self.cased)
