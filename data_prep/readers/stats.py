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
    skipped_files: Counter[str] = field(default_factory=Counter, kw_only=True)

    def add(self, other: "Stats") -> None:
        self.documents += other.documents
        self.characters += other.characters
        self.skipped_files += other.skipped_files
        self.skipped_pages += other.skipped_pages
        self.dropped_characters += other.dropped_characters

    def to_json(self) -> dict[str, Any]:
        return {
            "skipped_files": dict(sorted(self.skipped_files.items())),
            "skipped_pages": dict(sorted(self.skipped_pages.items())),
            "documents_read": self.documents,
            "dropped_characters": dict(sorted(self.dropped_characters.items())),
            "characters_kept": self.characters,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Stats":
        return cls(
            content["documents_read"],
            content["characters_kept"],
            Counter(content["skipped_pages"]),
            Counter(content["dropped_characters"]),
            skipped_files=Counter(content.get("skipped_files", {})),
        )

    def summary(self) -> list[str]:
        lines = [
            f"Documents read: {self.documents:,}, with {self.characters:,} characters of text."
        ]
        if self.skipped_files:
            kinds = (f"{kind} ({count:,})" for kind, count in self.skipped_files.most_common())
            lines.append(f"Files left out: {', '.join(kinds)}.")
        if self.skipped_pages:
            lines.append(f"Pages skipped: {describe(self.skipped_pages)}.")
        if self.dropped_characters:
            lines.append(f"Characters left out: {describe(self.dropped_characters)}.")
        return lines
