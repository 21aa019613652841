"""Documents from dumps, plain text, JSON lines and WikiExtractor files.

The main process only cuts its sources into batches of bytes, so that workers can do the parsing.
"""

from data_prep.documents.batches import CONVENTIONS, Batch, Document
from data_prep.documents.corpus import Corpus
from data_prep.documents.stats import Stats

__all__ = ["CONVENTIONS", "Batch", "Corpus", "Document", "Stats"]
