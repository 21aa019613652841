"""Opening a folder of shards, and checking that it is whole."""

from pathlib import Path

from data_prep.common.console import progress
from data_prep.common.errors import UserError, quoted
from data_prep.manifest.foreign import find_foreign_records, open_foreign
from data_prep.manifest.schema import (
    MANIFEST_FILE,
    REBUILD,
    STAGING_FOLDER,
    Manifest,
    file_sha256,
)


def open_shards(folder: Path) -> Manifest:
    """The shards in `folder`: a build's, or NVIDIA's or Google's records, which are counted."""
    folder = Path(folder)
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give the folder that holds the shards.")
    if (folder / MANIFEST_FILE).exists():
        manifest = Manifest.read(folder)
        _check_sizes(manifest)
        return manifest
    if (folder / STAGING_FOLDER).exists():
        raise UserError(
            f"{folder} holds an unfinished build. To rebuild, run the same `data_prep build` "
            "again: it resumes."
        )
    if files := find_foreign_records(folder):
        return open_foreign(folder, files)

    if built := sorted([*folder.glob(f"*/{MANIFEST_FILE}"), *folder.glob(f"*/*/{MANIFEST_FILE}")]):
        raise UserError(f"{folder} is not itself a set of shards. Did you mean {built[0].parent}?")
    if folder.is_dir() and any(folder.iterdir()):
        raise UserError(
            f"{folder} holds no shards. If it holds your text, make them with `data_prep build "
            f"{quoted(folder)}`, and they become the default."
        )
    problem = "holds no shards" if folder.exists() else "does not exist"
    command = f"data_prep build SOURCE --out {quoted(folder)}"
    raise UserError(f"{folder} {problem}. Make them with `{command}`.")


def verify_shards(manifest: Manifest) -> None:
    """Compare every byte with the checksums that the manifest recorded."""
    files = manifest.stored_files()
    changed = []
    with progress("Verifying", "B", sum(file.size for file in files)) as advance:
        for file in files:
            if file_sha256(manifest.folder / file.path) != file.sha256:
                changed.append(str(manifest.folder / file.path))
            advance(file.size)
    if changed:
        raise UserError(f"Changed since it was built: {', '.join(changed)}. {REBUILD}")
    if manifest.vocab_file:
        manifest.vocabulary()


def _check_sizes(manifest: Manifest) -> None:
    for file in manifest.stored_files():
        path = manifest.folder / file.path
        if not path.is_file():
            raise UserError(f"{path} is missing. {REBUILD}")
        if (size := path.stat().st_size) != file.size:
            raise UserError(f"{path} has {size:,} bytes, and should have {file.size:,}. {REBUILD}")
