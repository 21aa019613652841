"""A set of shards, described for people and for programs."""

from dataclasses import asdict
from typing import Any

from data_prep.manifest import Manifest
from data_prep.readers.stats import Stats
from data_prep.vocab import DEFAULT_VOCABULARY
from data_prep.words import describe_rules


def as_json(manifest: Manifest) -> dict[str, Any]:
    return {
        "folder": str(manifest.folder),
        "fingerprint": manifest.fingerprint,
        "format": manifest.record_format,
        "vocab_size": manifest.vocab_size,
        "cased": manifest.cased,
        "tokenizer_rules": asdict(manifest.tokenizer_rules),
        "documents": manifest.documents,
        "text_tokens": manifest.text_tokens,
        "sets": [
            {
                "seq_len": each.seq_len,
                "split": each.split,
                "rows": each.rows,
                "tokens": each.tokens,
                "padding_share": round(each.padding_share, 6),
                "files": each.files,
            }
            for each in manifest.sets
        ],
        "sources": manifest.sources,
        "settings": manifest.settings,
        "counts": manifest.counts,
    }


def as_text(manifest: Manifest) -> str:
    origin = manifest.settings.get("vocab") or manifest.vocab_file or DEFAULT_VOCABULARY
    casing = describe_rules(manifest.cased, manifest.tokenizer_rules)
    lines = [
        f"Shards in {manifest.folder}, in the {manifest.record_format} format.",
        f"Vocabulary: {manifest.vocab_size:,} tokens, {casing}, from {origin}.",
        *(_account(manifest) if manifest.counts else [f"{manifest.text_tokens:,} tokens of text."]),
        "",
        f"{'length':>6}  {'split':<8}  {'rows':>11}  {'tokens':>14}  {'padding':>7}  {'shards':>6}",
    ]
    lines += [
        f"{each.seq_len:>6}  {each.split:<8}  {each.rows:>11,}  {each.tokens:>14,}  "
        f"{each.padding_share:>7.1%}  {len(each.files):>6}"
        for each in manifest.sets
    ]
    return "\n".join(lines)


def sources_of(manifest: Manifest) -> str:
    first, *others = [source["path"] for source in manifest.sources] or ["another program"]
    return f"{first} and {len(others):,} more" if others else first


def _account(manifest: Manifest) -> list[str]:
    counts = manifest.counts
    dropped = counts["dropped_documents"]
    return [
        f"Source: {sources_of(manifest)}.",
        *Stats.from_json(counts).summary(),
        f"Documents dropped: {dropped['duplicate']:,} duplicate, {dropped['no text']:,} no text.",
        f"Documents kept: {manifest.documents:,} ({counts['documents']['held_out']:,} held out), "
        f"with {manifest.text_tokens:,} tokens of text: {counts['pieces_per_word']:.2f} pieces a "
        f"word, {counts['unknown_share']:.2%} [UNK].",
    ]
