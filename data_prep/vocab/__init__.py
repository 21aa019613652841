"""WordPiece vocabularies: reading, checking and training them."""

from data_prep.vocab.loading import load_vocabulary
from data_prep.vocab.vocabulary import DEFAULT_VOCABULARY, Vocabulary

__all__ = ["DEFAULT_VOCABULARY", "Vocabulary", "load_vocabulary"]
