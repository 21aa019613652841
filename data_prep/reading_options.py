"""The options for reading a corpus, which `embed` shares without importing the builder."""

from typing import Annotated, Literal

from cyclopts import Parameter

from data_prep.common.options import Names, Parser, as_text, each_of, section

READING = section("Reading")
Globs = Annotated[Names, Parser(each_of(as_text), "GLOB"), READING]
Include = Annotated[Globs, "Of the files in folders and archives, read only those that match."]
Ignore = Annotated[Globs, "Leave out the files and folders that match."]
Documents = Annotated[
    Literal["auto", "blank-lines", "lines", "files"],
    READING,
    "What ends a document in plain text. With auto it is the file's end in a folder of small .txt "
    "files, else a blank line if the first megabyte has one, else every line.",
]
Namespaces = Annotated[
    Names,
    READING,
    Parameter("--namespace"),
    "The namespaces of a wiki to read, by number or name, as in `0 Page`. Default: 0.",
]
AllowTruncated = Annotated[
    bool,
    READING,
    "Use what comes before the fault in a damaged or cut-off compressed file, and use a dump that "
    "does not have its published checksum.",
]
NonProse = Annotated[
    Literal["drop", "keep"],
    READING,
    "What becomes of text that is mostly markup, framing, timestamps or encoded data, and of the "
    "HTML tags in cells.",
]
