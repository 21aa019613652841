"""The account of what was read, and of what was left out and why."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from data_prep.wiki.dump import describe


@dataclass
class Stats:
    documents: int = 0
    """Articles of dumps and documents of text files, before any is dropped."""
    characters: int = 0
    skipped_pages: Counter[str] = field(default_factory=Counter)
    dropped_characters: Counter[str] = field(default_factory=Counter)
    lost_characters: Counter[str] = field(default_factory=Counter)
    """Those of the text that its token ids do not keep."""

    def add(self, other: "Stats") -> None:
        self.documents += other.documents
        self.characters += other.characters
        self.skipped_pages += other.skipped_pages
        self.dropped_characters += other.dropped_characters
        self.lost_characters += other.lost_characters

    def to_json(self) -> dict[str, Any]:
        return {
            "skipped_pages": dict(sorted(self.skipped_pages.items())),
            "documents_read": self.documents,
            "dropped_characters": dict(sorted(self.dropped_characters.items())),
            "characters_kept": self.characters,
            "lost_characters": dict(sorted(self.lost_characters.items())),
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Stats":
        return cls(
            content["documents_read"],
            content["characters_kept"],
            Counter(content["skipped_pages"]),
            Counter(content["dropped_characters"]),
            lost_characters=Counter(content.get("lost_characters")),
        )

    def summary(self) -> list[str]:
        lines = [
            f"Documents read: {self.documents:,}, with {self.characters:,} characters of text."
        ]
        if self.skipped_pages:
            lines.append(f"Pages skipped: {describe(self.skipped_pages)}.")
        if self.dropped_characters:
            lines.append(f"Characters left out: {describe(self.dropped_characters)}.")
        if self.lost_characters:
            share = self.lost_characters.total() / self.characters
            lines.append(f"Lost in tokenizing, {share:.2%}: {describe(self.lost_characters)}.")
        return lines
