"""Fine-tuning as a user of Transformers on PyTorch would, for `fine_tuning.py` to compare with.

It pads each batch to its longest example, and has fused AdamW and SDPA. Reading, decoding and
scoring share no code with this project, and seqeval scores the entities.
It takes the options of `electra finetune`.
"""

import argparse
import json
import lzma
import math
import re
import string
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
import transformers
from scipy import stats

LAYER_DECAY, WARMUP_SHARE, WEIGHT_DECAY = 0.8, 0.1, 0.01
COLUMNS = {"mrpc": (3, 4, 0), "sts-b": (7, 8, 9)}
TAGGING = ("wnut", "ud")


def sentence_pairs(path: Path, task: str, tokenizer) -> list[dict]:
    first, second, label = COLUMNS[task]
    rows = [line.split("\t") for line in path.read_text("utf-8-sig").split("\n")[1:] if line]
    number = int if task == "mrpc" else float
    return [
        {**tokenizer(row[first], row[second], truncation=True, max_length=128)}
        | {"labels": number(row[label])}
        for row in rows
    ]


def windows(path: Path, tokenizer) -> list[dict]:
    found = []
    for article in json.loads(path.read_bytes())["data"]:
        for paragraph in article["paragraphs"]:
            for question in paragraph["qas"]:
                found += _windows_of(question, paragraph["context"], tokenizer)
    return found


def _windows_of(question: dict, context: str, tokenizer) -> list[dict]:
    cut = {"truncation": "only_second", "max_length": 384, "stride": 128}
    encoded = tokenizer(question["question"], context, return_overflowing_tokens=True, **cut)
    answer = question["answers"][0]
    characters = answer["answer_start"], answer["answer_start"] + len(answer["text"]) - 1
    found = []
    for window in encoded.encodings:
        span = [window.char_to_token(each, 1) for each in characters]
        start, end = (0, 0) if None in span else span
        inputs = {"input_ids": window.ids, "token_type_ids": window.type_ids}
        labels = {"start_positions": start, "end_positions": end}
        found.append(inputs | labels | {"source": (question, context, window)})
    return found


def tagged(path: Path) -> list[list[tuple[str, str]]]:
    """Each sentence's words and tags, from WNUT's two columns or from CoNLL-U's."""
    text = (lzma.decompress if path.suffix == ".xz" else bytes)(path.read_bytes()).decode()
    sentences: list[list[tuple[str, str]]] = [[]]
    for fields in (line.split("\t") for line in text.split("\n")):
        if not fields[0]:
            sentences.append([])
        elif ".conllu" not in path.name:
            sentences[-1].append((fields[0], fields[1]))
        elif fields[0].isdecimal():
            sentences[-1].append((fields[1], fields[3]))
    return list(filter(None, sentences))


def tagged_examples(sentences: list, labels: list[str], tokenizer) -> list[dict]:
    """A word's first token has its tag."""
    words = [[word for word, _ in each] for each in sentences]
    encoded = tokenizer(words, is_split_into_words=True, truncation=True, max_length=512)
    examples = []
    for sentence, each in zip(sentences, encoded.encodings, strict=True):
        firsts = {word: place for place, word in reversed(list(enumerate(each.word_ids)))}
        targets = [-100] * len(each.ids)
        for word, (_, tag) in enumerate(sentence):
            if word in firsts:
                targets[firsts[word]] = labels.index(tag)
        examples.append({"input_ids": each.ids, "labels": targets, "source": (sentence, firsts)})
    return examples


def tag_scores(examples: list[dict], logits: list, labels: list[str]) -> dict[str, float]:
    said, truth = [], []
    for example, (own,) in zip(examples, logits, strict=True):
        sentence, firsts = example["source"]
        tags = [labels[each] for each in own.argmax(-1)]
        said.append([tags[firsts[n]] if n in firsts else "O" for n in range(len(sentence))])
        truth.append([tag for _, tag in sentence])
    scores = {"accuracy": np.mean(np.concatenate(said) == np.concatenate(truth))}
    if "O" in labels:
        from seqeval.metrics import f1_score

        scores["f1"] = f1_score(truth, said)
    return scores


def padded(examples: list[dict], tokenizer) -> dict:
    inputs = [{key: value for key, value in each.items() if key != "source"} for each in examples]
    if isinstance(inputs[0].get("labels"), list):
        return transformers.DataCollatorForTokenClassification(tokenizer)(inputs)
    return tokenizer.pad(inputs, return_tensors="pt")


def train(model, examples: list[dict], tokenizer, args: argparse.Namespace) -> None:
    layers = model.config.num_hidden_layers

    def group(name: str, weight) -> dict:
        depth = 0 if ".embeddings." in name else layers + 2
        if ".layer." in name:
            depth = int(name.split(".layer.")[1].partition(".")[0]) + 1
        rate = args.learning_rate * LAYER_DECAY ** (layers + 2 - depth)
        return {"params": [weight], "lr": rate, "weight_decay": WEIGHT_DECAY * (weight.ndim > 1)}

    groups = [group(*each) for each in model.named_parameters()]
    optimizer = torch.optim.AdamW(groups, eps=1e-6, fused=True)
    steps = math.ceil(args.epochs * len(examples) / args.batch_size)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, WARMUP_SHARE * steps, steps)
    order = torch.cat([torch.randperm(len(examples)) for _ in range(args.epochs)])
    model.train()
    for chosen in order.split(args.batch_size):
        with torch.autocast("cpu", enabled=args.precision == "bf16"):
            loss = model(**padded([examples[n] for n in chosen], tokenizer)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


@torch.inference_mode()
def outputs(model, examples: list[dict], tokenizer) -> list:
    """Each example's logits. Sorting by length spares the padding."""
    model.eval()
    order = np.argsort([len(each["input_ids"]) for each in examples])
    found = {}
    for chosen in np.array_split(order, math.ceil(len(order) / 16)):
        result = model(**padded([examples[n] for n in chosen], tokenizer))
        logits = torch.stack(result.to_tuple()[1:], 1)
        found.update(zip(chosen, logits.float().numpy(), strict=True))
    return [found[n] for n in range(len(examples))]


def overlap(truth: str, said: str) -> float:
    bags = []
    for text in (truth, said):
        bare = "".join(each for each in text.lower() if each not in string.punctuation)
        bags.append(Counter(re.sub(r"\b(a|an|the)\b", " ", bare).split()))
    return 2 * (bags[0] & bags[1]).total() / max(1, bags[0].total() + bags[1].total())


def squad_f1(examples: list[dict], logits: list) -> float:
    best: dict[str, tuple[float, float]] = {}
    for example, (starts, ends) in zip(examples, logits, strict=True):
        question, context, window = example["source"]
        passage = np.flatnonzero(np.array(window.sequence_ids) == 1)
        lengths = passage[None, :] - passage[:, None]
        sums = starts[passage, None] + ends[None, passage]
        sums[(lengths < 0) | (lengths >= 30)] = -np.inf
        first, last = passage[list(np.unravel_index(sums.argmax(), sums.shape))]
        text = context[window.offsets[first][0] : window.offsets[last][1]]
        f1 = max(overlap(each["text"], text) for each in question["answers"])
        best[question["id"]] = max(best.get(question["id"], (-np.inf, 0)), (sums.max(), f1))
    return float(np.mean([f1 for _, f1 in best.values()]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=[*COLUMNS, "squad", *TAGGING])
    options = {"init-from": str, "train": Path, "dev": Path, "learning-rate": float}
    for name, kind in (options | dict.fromkeys(("epochs", "batch-size", "seed"), int)).items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    parser.add_argument("--precision", choices=("fp32", "bf16"), required=True)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.init_from)
    if args.task == "squad":
        model = transformers.AutoModelForQuestionAnswering.from_pretrained(args.init_from)
        training, dev = (windows(path, tokenizer) for path in (args.train, args.dev))
    elif args.task in TAGGING:
        sets = [tagged(path) for path in (args.train, args.dev)]
        labels = sorted({tag for sentence in sets[0] for _, tag in sentence})
        model = transformers.AutoModelForTokenClassification.from_pretrained(
            args.init_from, num_labels=len(labels)
        )
        training, dev = (tagged_examples(each, labels, tokenizer) for each in sets)
    else:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            args.init_from, num_labels=2 if args.task == "mrpc" else 1
        )
        training, dev = (sentence_pairs(p, args.task, tokenizer) for p in (args.train, args.dev))
    started = time.monotonic()
    train(model, training, tokenizer, args)
    trained = time.monotonic()

    with torch.autocast("cpu", enabled=args.precision == "bf16"):
        logits, truth = outputs(model, dev, tokenizer), [each.get("labels") for each in dev]
    if args.task == "squad":
        scores = {"f1": squad_f1(dev, logits)}
    elif args.task in TAGGING:
        scores = tag_scores(dev, logits, labels)
    elif args.task == "mrpc":
        scores = {"accuracy": np.mean(np.argmax(logits, -1).ravel() == truth)}
    else:
        scores = {"pearson": stats.pearsonr(np.ravel(logits), truth)[0]}
    percentages = {name: 100 * float(score) for name, score in scores.items()}
    print(json.dumps({"scores": percentages, "training_seconds": trained - started}))


if __name__ == "__main__":
    main()
