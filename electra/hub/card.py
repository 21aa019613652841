"""The model card of an export: how to use the model, how it was trained, and what it scored.

Cards get published, so one holds no path, and no name of the user's files or folders.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from electra.config.plan import FinetuneConfig, Plan
from electra.config.units import counted, format_amount
from electra.hub.pretrained import own_folder
from electra.planning.display import phases_table
from electra.planning.tasks import task_of
from electra.runs.best import reported_scores
from electra.runs.folder import Run

MOST_LABELS_NAMED = 200
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_BASE_MODEL = re.compile(rf"^base_model: ({_HUB_NAME.pattern})$", re.MULTILINE)
_LIMITS = (
    "The model knows only its training text, and repeats that text's errors and biases. The "
    "text's licence may bind the model too."
)
_PIPELINE = 'from transformers import pipeline\n\nmodel = pipeline("{}", "MODEL")\nmodel({})'
_ENCODER = """from transformers import AutoModel, AutoTokenizer

inputs = AutoTokenizer.from_pretrained("MODEL")("A text.", return_tensors="pt")
AutoModel.from_pretrained("MODEL")(**inputs).last_hidden_state"""
_EMBEDDER = """from sentence_transformers import SentenceTransformer

SentenceTransformer("MODEL").encode(["A text."])"""
_SPANS = """from transformers import AutoModelForQuestionAnswering, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("MODEL")
inputs = tokenizer("Who built it?", "Brunel built it.", return_tensors="pt")
AutoModelForQuestionAnswering.from_pretrained("MODEL")(**inputs).start_logits"""


def model_card(run: Run, result: Mapping[str, Any], is_embedder: bool = False) -> str:
    """Describe the weights that `result` names, in the form of result.json."""
    plan, base = run.plan(), _published_origin(run)
    header = ["library_name: transformers", *([f"base_model: {base}"] if base else [])]
    hidden, attention = plan.recipe_settings.dropouts
    dropout = f"{hidden:g}" + f" ({attention:g} in attention)" * (attention != hidden)
    parts = [
        "\n".join(["---", *header, "tags:", "- electra", "---"]),
        f"# ELECTRA, {counted(plan.model.layers, 'layer')} of width {plan.model.hidden_size}",
        _summary(run, plan, result.get("best_step", result["steps"]), base),
        "## Use",
        *_use(plan.fine_tuning, is_embedder),
        "## Data",
        _data(run, plan, result),
        "## Plan",
        _table(phases_table(run.stored_plan()["phases"])),
        f"The {plan.recipe} recipe, with {plan.recipe_settings.optimizer}, a dropout of "
        f"{dropout} and seed {plan.seed}.",
        "## Scores",
        *(list(_scores(plan, result)) or ["These weights were not scored."]),
        "## Limits",
        _LIMITS,
    ]
    return "\n\n".join(parts) + "\n"


def _start_of(run: Run) -> str | None:
    """An absolute path, or a name on the Hub. A run from random weights has neither."""
    return None if run.request().get("random_weights") else run.request().get("init_from")


def _published_origin(run: Run) -> str | None:
    """The model on the Hub that the weights go back to, through any runs and exports between."""
    if not (start := _start_of(run)) or _HUB_NAME.fullmatch(start):
        return start
    if (earlier := Run(Path(start))).has_plan and earlier.folder != run.folder.resolve():
        return _published_origin(earlier)
    card = Path(own_folder(start), "README.md")
    named = card.is_file() and _BASE_MODEL.search(card.read_text(errors="replace"))
    return named[1] if named else None


def _summary(run: Run, plan: Plan, step: int, base: str | None) -> str:
    if not (start := _start_of(run)):
        origin = "random weights"
    elif start == base:
        origin = _code(start)
    else:
        origin = f"a model that goes back to {_code(base)}" if base else "an earlier model"
    extension = ""
    if plan.from_step is not None:
        extension = f", in a run that extends one of {format_amount(plan.tokens_before)} tokens"
    is_own_task = plan.fine_tuning and plan.fine_tuning.name == "custom"
    what = "fine-tuned on labelled texts" if is_own_task else task_of(plan).description
    return (
        f"It was {what}, starting from {origin}, with a WordPiece vocabulary of "
        f"{plan.vocab_size:,} tokens ({run.vocabulary().description}). These are the weights after "
        f"step {step:,} of {plan.steps:,}{extension}."
    )


def _use(task: FinetuneConfig | None, is_embedder: bool) -> Iterator[str]:
    if task:
        columns = " and ".join(map(_code, task.text_columns))
        source = f" In training, its input came from {columns}." if columns else ""
        yield (
            f"It reads up to {task.seq_len} tokens at once, and `electra predict` covers a longer "
            f"input in windows.{source}"
        )
    if task and task.labels:
        named = list(map(_code, task.labels[:MOST_LABELS_NAMED]))
        more = " config.json has the rest." if len(task.labels) > len(named) else ""
        held = f" A text has each whose probability is at least {task.threshold:g}."
        yield f"Its labels are {', '.join(named)}.{more}{held * (task.head == 'multi_label')}"
    elif task and task.head == "labels":
        yield "It gives a score, in the units of its training data."
    if example := _example(task) if task else _EMBEDDER if is_embedder else _ENCODER:
        yield "`MODEL` stands for this folder, or for its name on the Hub."
        yield f"```python\n{example}\n```"
    else:
        yield "Transformers has no class for its head, so use it with `electra predict`."


def _example(task: FinetuneConfig) -> str | None:
    if task.head == "tags":
        return _PIPELINE.format("token-classification", '"A text.", aggregation_strategy="first"')
    if task.head in ("labels", "multi_label"):
        text = {"text": "A text.", "text_pair": "Another."} if task.pairs else "A text."
        return _PIPELINE.format("text-classification", f"{json.dumps(text)}, top_k=None")
    return _SPANS if task.head == "span" else None


def _data(run: Run, plan: Plan, result: Mapping[str, Any]) -> str:
    if plan.fine_tuning:
        return f"{result.get('train_examples', plan.phases[0].corpus_rows):,} training examples."
    if not (corpus := run.corpus()):
        return "The shards are no longer there to describe."
    if not plan.sources:
        return _size(corpus)
    return "\n".join(
        f"- {source.share:.1%} of the tokens seen came from a set of {_size(each)}"
        for source, each in zip(plan.sources, corpus["mixture"], strict=True)
    )


def _size(corpus: Mapping[str, Any]) -> str:
    documents = f" in {corpus['documents']:,} documents" if corpus["documents"] else ""
    return f"{corpus['text_tokens']:,} tokens{documents}."


def _scores(plan: Plan, result: Mapping[str, Any]) -> Iterator[str]:
    if plan.fine_tuning:
        for examples, scores in reported_scores(result):
            yield f"On {examples}:"
            yield _table([["", "score"], *([name, f"{x:.2f}"] for name, x in scores.items())])
    elif result.get("scores"):
        yield _table(task_of(plan).scores_table(result["scores"]))


def _table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])


def _code(name: str) -> str:
    """Quote a user's label or column, which Markdown must not read as markup."""
    return "`" + re.sub(r"[`\s]+", " ", name) + "`"
