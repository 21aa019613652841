"""When a build is needed, and where its result goes."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from data_prep import listing, migrations
from data_prep.build import current as data
from data_prep.build.assembly import Assembly
from data_prep.build.current import Current, Stamp
from data_prep.build.excluded_texts import ExclusionFiles
from data_prep.build.fit import misfits
from data_prep.build.settings import DROP, Settings
from data_prep.build.staging import Staging
from data_prep.cleaning import Cleaning
from data_prep.cleaning.filters import Filter
from data_prep.common.console import each_warning_once, say, warn
from data_prep.common.errors import UserError
from data_prep.common.files import corpus_path
from data_prep.corpus import Corpus
from data_prep.manifest import MANIFEST_FILE, Manifest, fingerprint_of, open_shards, verify_shards
from data_prep.readers.stats import Stats
from data_prep.tables import NO_OPTIONS
from data_prep.tokenization.loading import load_vocabulary
from data_prep.tokenization.tokenizer import DEFAULT_LIBRARY
from data_prep.tokenization.vocabulary import DEFAULT_VOCABULARY, Vocabulary
from data_prep.tokenization.words import AUTO, BERT_RULES, KEEP, STRIP

METHOD_VERSION = 2
"""Raise this when the same request gives other shards, and keep the old fingerprint in
`migrations`. The package's own version is no part of a fingerprint."""


def build(
    sources: Sequence[str],
    *,
    out: Path | None = None,
    workers: int | None = None,
    tokenizer: str = DEFAULT_LIBRARY,
    has_temporary_sources: bool = False,
    filter: Filter | None = None,
    **settings: Any,
) -> Manifest:
    """Shards from `sources`, or from the default input if there are none.

    `settings` are the fields of `Settings`, such as `vocab`, `seq_lens` and `cased`. Without `out`,
    the result becomes the current set. What is already built is not built again.
    """
    return _build(
        sources,
        Settings(**settings, filter=filter.identity if filter else None),
        filter=filter,
        out=Path(out) if out else None,
        workers=workers,
        tokenizer=tokenizer,
        has_temporary_sources=has_temporary_sources,
    )


def ensure_shards(vocab: str | None, seq_lens: Sequence[int], cased: bool = False) -> Manifest:
    """The current set, brought up to date with its sources; with no set, one built as asked."""
    settings: dict[str, Any] = {"vocab": vocab, "seq_lens": seq_lens, "cased": cased}
    if current := Current.read():
        return _refresh(current, settings)
    # corpus.xml is a choice that the user made; NVIDIA's dump is only what its records came from.
    if not corpus_path().is_file() and data.has_nvidia_records():
        return data.current_shards()
    if not data.default_input() and data.unfinished_builds():
        return data.current_shards()  # It names the build.
    return build([], **settings)


def _refresh(current: Current, if_gone: dict[str, Any]) -> Manifest:
    sources = [] if current.is_default_input else current.sources
    if not current.folder.exists() and (sources or current.is_default_input):
        return build(sources, **if_gone, exclude=current.exclude, **current.reading)
    manifest = open_shards(current.folder)
    if (stamps := _changed_sources(current)) is None:
        return manifest

    say(f"The sources of {manifest.folder} have changed, so a new set is built with its settings.")
    known = {each.name for each in fields(Settings)}
    settings = Settings(**{key: manifest.settings[key] for key in known & {*manifest.settings}})
    if not manifest.vocab_was_named:
        return _build(sources, replace(settings, vocab=None), known_stamps=stamps)
    # A supplied vocabulary may have moved since, so the set's own copy stands for it.
    vocabulary = None if settings.size_to_train else manifest.vocabulary()
    return _build(sources, settings, vocabulary=vocabulary, known_stamps=stamps)


def warn_if_stale() -> None:
    """Warn on behalf of a command that takes the current set as it is."""
    with suppress(UserError, OSError):  # Sources that cannot be read are no reason to stop.
        if (current := Current.read()) and _changed_sources(current) is not None:
            warn(
                f"the sources of {current.folder} have changed since it was built. To use them, "
                "run `data_prep build` again."
            )


def _changed_sources(current: Current) -> list[Stamp] | None:
    """The sources' new stamps, unless they are unchanged or can no longer be read."""
    names = (data.default_sources() or [""]) if current.is_default_input else current.sources
    if not names:
        return None
    if not all(name and listing.exists(name) for name in [*names, *current.exclude]):
        warn(f"the sources of {current.folder} are no longer all there. Using it as it is.")
        return None
    reading = Settings(**current.reading).reading
    files = Corpus(names, output=data.shards_folder(), **reading).regular_files
    files += ExclusionFiles(current.exclude).regular_files
    stamps = data.stamp_files(files, current.stamps)
    # Files that were only moved, or that are listed in another order, have not changed.
    if sorted(each.sha256 for each in stamps) != sorted(each.sha256 for each in current.stamps):
        return stamps
    if stamps != current.stamps:
        with suppress(OSError):  # It only saves hashing them next time.
            replace(current, stamps=stamps).write()
    return None


def _build(
    sources: Sequence[str],
    settings: Settings,
    *,
    out: Path | None = None,
    workers: int | None = None,
    tokenizer: str = DEFAULT_LIBRARY,
    vocabulary: Vocabulary | None = None,
    known_stamps: list[Stamp] | None = None,
    has_temporary_sources: bool = False,
    filter: Filter | None = None,
) -> Manifest:
    if not (names := sources or data.default_sources()):
        raise data.no_input()
    corpus = Corpus(
        names,
        convention=settings.documents,
        **settings.reading,
        allow_truncated=settings.allow_truncated,
        workers=workers,
        output=out or data.shards_folder(),
        cleaning=Cleaning(settings.boilerplate == DROP, settings.redact, filter),
    )
    if not vocabulary and not settings.size_to_train:
        vocabulary = load_vocabulary(
            settings.vocab or DEFAULT_VOCABULARY, settings.cased, settings.accents
        )
        if settings.vocab and settings.accents == (KEEP if vocabulary.strips_accents else STRIP):
            warn(
                f"--accents has no effect, since {settings.vocab} has its own setting, which wins."
            )
    excluded = ExclusionFiles(settings.exclude)
    files = [*corpus.regular_files, *excluded.regular_files]
    stamps = data.stamp_files(files, known_stamps or _known_stamps())
    fingerprints = _fingerprints(corpus, excluded, stamps, settings, vocabulary)
    folders = {each: out or data.shards_folder() / each for each in fingerprints}

    built = map(_already_built, folders.values(), folders)
    if manifest := next((each for each in built if each), None):
        say(f"The shards of {corpus} are already built.")
        if manifest.fingerprint != fingerprints[0]:
            (warn if settings.exclude else say)(
                "They follow an earlier release's rules, which clean less and --exclude less. "
                "For today's rules, give a new --out."
            )
        if filter:
            say("If a file that the filter imports or reads has changed, give a new --out.")
        _warn_of_damage(manifest, settings)
    else:
        corpus.check_dumps()
        staging = Staging(folders[fingerprints[0]], fingerprints[0])
        assembly = Assembly(corpus, excluded, stamps, settings, staging, tokenizer)
        with staging.held(), each_warning_once():
            # Another build may have done it while this one waited.
            manifest = _already_built(staging.folder, staging.fingerprint) or assembly.run(
                vocabulary
            )
    if not out:
        paths = [] if corpus.streams else [listing.absolute(str(name)) for name in names]
        is_default = not sources or paths == [str(corpus_path().absolute())]
        if excluded.streams or has_temporary_sources or filter:
            paths, is_default = [], False
        exclude = list(settings.exclude)
        reading = settings.reading | {
            "boilerplate": settings.boilerplate,
            "redact": settings.redact,
        }
        Current(manifest.fingerprint, paths, is_default, stamps, exclude, reading).write()
    return manifest


def _known_stamps() -> list[Stamp]:
    with suppress(UserError):
        if current := Current.read():
            return current.stamps
    return []


def _fingerprints(
    corpus: Corpus,
    excluded: ExclusionFiles,
    stamps: list[Stamp],
    settings: Settings,
    vocabulary: Vocabulary | None,
) -> tuple[str, str]:
    """The fingerprint of this request, and the one that an earlier release gave it.

    Sources count by content. That of a stream is not known yet, so a stream is always new.
    """
    has_streams = corpus.streams or excluded.streams
    content = secrets.token_hex() if has_streams else [stamp.sha256 for stamp in stamps]
    asked = asdict(settings) | {"exclude": len(excluded.regular_files)}
    if settings.table == NO_OPTIONS:
        del asked["table"]
    if vocabulary:
        asked |= {"vocab": vocabulary.sha256, "cased": vocabulary.cased, "accents": AUTO}
        if vocabulary.rules != BERT_RULES:
            asked["tokenizer_rules"] = asdict(vocabulary.rules)
    if readings := corpus.readings():
        asked["readings"] = readings
    if_trained = None if settings.vocab else settings.accents
    return (
        fingerprint_of(METHOD_VERSION, content, asked, if_trained),
        fingerprint_of(*migrations.earlier_fingerprint_parts(content, asked)),
    )


def _warn_of_damage(manifest: Manifest, settings: Settings) -> None:
    """A stored set is kept even if its vocabulary fits badly, since a run may need it."""
    counts, settings = manifest.token_counts(), replace(settings, vocab=manifest.settings["vocab"])
    stats = Stats.from_json(manifest.counts)
    for what, fix in misfits(manifest.vocabulary(), counts, stats, settings).values():
        warn(f"{what}. {fix}")


def _already_built(folder: Path, fingerprint: str) -> Manifest | None:
    """Every byte is checked, since this is the command that mends a damaged set."""
    if (folder / MANIFEST_FILE).exists():
        with suppress(UserError):
            manifest = open_shards(folder)
            if manifest.fingerprint == fingerprint:
                verify_shards(manifest)
                return manifest
    return None
