"""Small Hugging Face models and task files, made on the spot."""

import json
import random
from pathlib import Path

import torch
import transformers

from tests.electra.support import VOCABULARY

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
WORD_EMBEDDINGS = [f"w{n}" for n in range(10, 40)]


def save_model(folder, architecture="ElectraModel", vocabulary=VOCABULARY, seed=0, **settings):
    """Returns the PyTorch model. No weight is zero or one, which would hide a mistake."""
    kind = getattr(transformers, architecture)
    sizes = SIZES | {"vocab_size": len(vocabulary), "max_position_embeddings": 128} | settings
    if architecture.startswith("Electra"):
        sizes.setdefault("embedding_size", 24)
    sizes.setdefault("intermediate_size", 4 * sizes["hidden_size"])
    torch.manual_seed(seed)
    model = kind(kind.config_class(pad_token_id=None, **sizes)).eval()
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder)
    vocabulary.write(Path(folder, "vocab.txt"))
    return model


def write_reviews(path, count, seed=0):
    """A review is good if it has w1, and bad if it has w2."""
    draw, lines = random.Random(seed), ["text,label"]
    for _ in range(count):
        words, good = draw.choices(WORD_EMBEDDINGS, k=draw.randint(1, 12)), draw.random() < 0.5
        words.insert(draw.randint(0, len(words)), "w1" if good else "w2")
        lines.append(f"{' '.join(words)},{'good' if good else 'bad'}")
    Path(path).write_text("\n".join(lines))


def write_tagged(path, count, seed=0):
    """A person is "W1 w2", and a place is "w3". Some sentences are too long for one window."""
    draw, lines = random.Random(seed), []
    for _ in range(count):
        parts = [f"{word}\tO" for word in draw.choices(WORD_EMBEDDINGS, k=draw.randint(1, 20))]
        for entity in draw.choices(["W1\tB-PER\nw2\tI-PER", "w3\tB-LOC"], k=2):
            parts.insert(draw.randint(0, len(parts)), entity)
        lines += [*parts, ""]
    Path(path).write_text("\n".join(lines))


def write_topics(path, count, seed=0):
    """A text has the label "one" if it has w1, and "two" if it has w2."""
    draw, lines = random.Random(seed), []
    for _ in range(count):
        held = [each for each in (("w1", "one"), ("w2", "two")) if draw.random() < 0.5]
        words = [*draw.choices(WORD_EMBEDDINGS, k=draw.randint(1, 8)), *(w for w, _ in held)]
        lines.append(json.dumps({"text": " ".join(words), "labels": [name for _, name in held]}))
    Path(path).write_text("\n".join(lines))


def write_questions(path, count, seed=0, unanswerable=0.0):
    """The answer is always "w1 w2", wherever that lies."""
    draw, paragraphs = random.Random(seed), []
    for number in range(count):
        words, answers = draw.choices(WORD_EMBEDDINGS, k=draw.randint(3, 30)), []
        if draw.random() >= unanswerable:
            words.insert(draw.randint(0, len(words)), "W1 w2")
            answers = [{"text": "W1 w2", "answer_start": " ".join(words).index("W1 w2")}]
        question = {"id": f"q{number}", "question": "w3 w4", "answers": answers}
        question["is_impossible"] = not answers
        paragraphs.append({"context": " ".join(words), "qas": [question]})
    Path(path).write_text(json.dumps({"data": [{"title": "", "paragraphs": paragraphs}]}))
