"""A vocabulary from a corpus."""

from collections import Counter
from dataclasses import dataclass

from data_prep.common.console import say, warn
from data_prep.corpus import Corpus
from data_prep.readers.base import Batch
from data_prep.vocab.training import check_size, count_words, merge_counts, train_vocabulary
from data_prep.vocab.vocabulary import Vocabulary
from data_prep.words import WordSplitter


def vocabulary_for(corpus: Corpus, size: int, cased: bool) -> Vocabulary:
    check_size(size)
    parts = corpus.map("Counting words", _WordCounter(cased))
    word_counts = merge_counts(counts for counts, _ in parts)
    if not word_counts:
        raise corpus.no_text()
    vocabulary = train_vocabulary(word_counts, size, cased)
    say(f"Trained {'a cased' if cased else 'an uncased'} vocabulary of {len(vocabulary):,} tokens.")
    if len(vocabulary) < size:
        warn(f"the text has too few words for {size} tokens, so the size is {len(vocabulary)}.")
    return vocabulary


@dataclass
class _WordCounter:
    cased: bool

    def __call__(self, batch: Batch) -> Counter[str]:
        return count_words(batch.texts(), WordSplitter(self.cased))
