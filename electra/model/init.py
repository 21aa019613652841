"""The weights that a run starts from.

`published` is the paper's initialisation. On a small budget it learns nothing beyond token
frequencies, since attention takes too long to find the neighbouring words. `neighbours` sets a few
channels aside for position, starts heads on the words next door, and starts both outputs at their
base rates. For the match loss, it starts one head on equal tokens. Only starting values differ, so
both give a plain `ElectraModel`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from electra.config.schema import POSITION_CHANNELS, Model, Recipe
from electra.model import layout
from electra.model.layout import Network

Arrays = dict[str, np.ndarray]

PUBLISHED_DEVIATION = 0.02

# The first channels hold position alone, as (sine, cosine) pairs. They are loud, so that they still
# steer attention once the word vectors have grown.
FREQUENCIES = np.geomspace(2.0, 0.05, POSITION_CHANNELS // 2)
POSITION_AMPLITUDE = 0.3
WORD_DEVIATION = 0.05
NEIGHBOUR_OFFSETS = (-1, 1, -2, 2)
EQUAL_TOKEN_SCORE = 10.0
SEGMENT_AMPLITUDE = 0.75
USUAL_WIDTH = 768
GENERATOR_HEAD_GAIN = 0.5
DETECTOR_WEIGHT = 0.5
"""Over the square root of the width."""

COUNTED_DEVIATION = 0.25
"""About where training takes a random table, so that the first updates do not erase the counts."""
COUNTED_POSITION_GAIN = 1.7
"""Counted words would drown the positions. Attention is then uniform, and a deep model collapses:
all its tokens get the same state."""
NEIGHBOUR_SCORE, LOGIT_DEVIATION = 7.0, 1.0
"""At any width, an aimed head gives its neighbour this logit, and the vocabulary's vary so much."""
COUNTED_AIM_GAIN, COUNTED_HEAD_GAIN = 1.5, 0.2
"""Before version 3, these gains took the place of those two rules."""
MOST_COUNTED_CHANNELS = 240
"""Further directions of the counts are mostly noise, and cost time."""

_POSITION = slice(POSITION_CHANNELS)
_SEGMENT = -1
_GENERATOR_HEAD_GAIN = "generator.generator_predictions.LayerNorm.weight"


def initial_weights(model: Model, recipe: Recipe, token_counts: np.ndarray, seed: int) -> Arrays:
    """`token_counts` says how often each id of the vocabulary occurs in the training text."""
    vocab_size = len(token_counts)
    shapes = layout.stored_shapes(model, vocab_size, recipe)
    if recipe.init == "published":
        weights = random_weights(shapes, seed)
        if recipe.summary_weight:
            weights[f"discriminator.{layout.LOG_FREQUENCIES}"][:] = log_frequencies(token_counts)
    else:
        weights = random_weights(shapes, seed, partial(_deviation, layers=model.layers))
        loudness = COUNTED_POSITION_GAIN if recipe.counted_tokens else 1.0
        _reserve_position_channels(weights, POSITION_AMPLITUDE * loudness)
        networks = layout.networks(model, vocab_size)
        judge = "generator" if recipe.shared_encoder else "discriminator"
        for role in dict.fromkeys(("generator", judge)):
            network, gain = networks[role], _aim_gain(model, recipe, networks[role])
            matches = role == judge and recipe.match_weight > 0 and network.heads > 1
            _aim_heads_at_neighbours(weights, role, network, network.heads - matches, gain)
            if matches:
                _aim_last_head_at_equal_tokens(weights, role, network, seed)
            if matches and recipe.init_version > 1:
                _mark_matches(weights, role, network.width // network.heads)
        _start_outputs_at_base_rates(weights, token_counts, recipe.replaced_share)
        if recipe.init_version > 1:
            _lengthen_last_states(weights, model, judge)
    if recipe.embeddings == "disentangled":
        for offsets in (layout.WORD_EMBEDDINGS, layout.POSITIONS):
            weights[f"discriminator.{offsets}"][:] = 0
    return weights


def counted_channels(model: Model) -> int:
    return min(model.embedding_size - POSITION_CHANNELS, MOST_COUNTED_CHANNELS)


def with_word_vectors(weights: Arrays, vectors: np.ndarray, init_version: int = 3) -> Arrays:
    """`weights` of the `neighbours` kind, with counted `vectors` in the word embeddings."""
    table = weights[layout.GENERATOR_WORD_EMBEDDINGS].copy()
    counted = table[:, POSITION_CHANNELS : POSITION_CHANNELS + vectors.shape[1]]
    is_known = vectors.any(axis=1)
    counted[is_known] = COUNTED_DEVIATION * vectors[is_known]
    gain = COUNTED_HEAD_GAIN
    if init_version > 2:  # A logit is a sum over the counted channels.
        gain = LOGIT_DEVIATION / (COUNTED_DEVIATION * vectors.shape[1] ** 0.5)
    gains = np.full(table.shape[1], gain, np.float32)
    return weights | {layout.GENERATOR_WORD_EMBEDDINGS: table, _GENERATOR_HEAD_GAIN: gains}


def random_weights(
    shapes: layout.Shapes,
    seed: int,
    deviation: Callable[[str, tuple[int, ...]], float] = lambda *_: PUBLISHED_DEVIATION,
) -> Arrays:
    """Matrices are drawn, gains are one, and biases zero."""
    random = np.random.default_rng(seed)
    return {
        name: _truncated_normal(random, shape, deviation(name, shape))
        if len(shape) > 1
        else np.full(shape, name.endswith("LayerNorm.weight"), np.float32)
        for name, shape in shapes.items()
    }


def lr_scales(model: Model, recipe: Recipe) -> Arrays:
    """Factors on the learning rate, for each channel of the word tables."""
    words = np.ones(model.embedding_size, np.float32)
    if recipe.init == "neighbours":
        # The output layer's gradient would soon drown the positions in these channels.
        words[_POSITION] = 0
    return {
        layout.GENERATOR_WORD_EMBEDDINGS: words * np.float32(recipe.word_rate_gain),
        f"discriminator.{layout.WORD_EMBEDDINGS}": words,
    }


def _deviation(name: str, shape: tuple[int, ...], layers: int) -> float:
    fan_in = shape[1]
    if name.endswith(layout.WORD_EMBEDDINGS):
        return WORD_DEVIATION
    if name.endswith((layout.POSITIONS, layout.SEGMENT_TABLE)):
        return 0.0
    if name.endswith(("query.weight", "key.weight", "generator_predictions.dense.weight")):
        gain = 0.5
    elif name.endswith("discriminator_predictions.dense.weight"):
        # A misfit is a product of a word and its context, which needs GELU's bend from the start.
        gain = 1.5
    elif name.endswith(("dense_prediction.weight", f"{layout.MATCH_HEAD}.weight")):
        gain = DETECTOR_WEIGHT
    elif name.endswith("output.dense.weight"):
        # Together the layers add as much to the stream as two would, whatever their number.
        gain = (1.0 if ".attention." in name else 0.5) * (2 / max(layers, 2)) ** 0.5
    else:
        gain = 1.0
    return gain / fan_in**0.5


def _truncated_normal(
    random: np.random.Generator, shape: tuple[int, ...], deviation: float
) -> np.ndarray:
    """Draws beyond two deviations are drawn again, as in TensorFlow's initialiser."""
    values = random.standard_normal(shape, np.float32).ravel()
    outside = np.flatnonzero(np.abs(values) > 2)
    while len(outside):
        values[outside] = random.standard_normal(len(outside), np.float32)
        outside = outside[np.abs(values[outside]) > 2]
    return values.reshape(shape) * np.float32(deviation)


def _reserve_position_channels(weights: Arrays, amplitude: float) -> None:
    """The position table fills them, queries and keys read them, and all else passes them by."""
    for name, values in weights.items():
        if name.endswith(layout.POSITIONS):
            angles = np.outer(np.arange(len(values)), FREQUENCIES)
            values[:, 0:POSITION_CHANNELS:2] = amplitude * np.sin(angles)
            values[:, 1:POSITION_CHANNELS:2] = amplitude * np.cos(angles)
        elif name.endswith(f"{layout.PROJECTION}.weight"):
            values[_POSITION] = values[:, _POSITION] = 0
            values[_POSITION, _POSITION] = np.eye(POSITION_CHANNELS)
        elif name.endswith("output.dense.weight"):
            values[_POSITION] = 0
        elif values.ndim == 2 and not name.endswith(("query.weight", "key.weight")):
            values[:, _POSITION] = 0


def _aim_gain(model: Model, recipe: Recipe, network: Network) -> float:
    """A layer norm makes the positions louder in a table whose other channels are mostly quiet."""
    if not recipe.counted_tokens:
        return 1.0
    if recipe.init_version < 3:
        return COUNTED_AIM_GAIN
    counted = counted_channels(model)
    of_position = len(FREQUENCIES) * (POSITION_AMPLITUDE * COUNTED_POSITION_GAIN) ** 2
    of_word = counted * COUNTED_DEVIATION**2
    of_word += (model.embedding_size - POSITION_CHANNELS - counted) * WORD_DEVIATION**2
    normalised = model.embedding_size * of_position / (of_position + of_word)
    return (NEIGHBOUR_SCORE * (network.width // network.heads) ** 0.5 / normalised) ** 0.5


def _aim_heads_at_neighbours(
    weights: Arrays, role: str, network: Network, heads: int, gain: float
) -> None:
    """Keys carry position t and queries t + offset, so a head's score peaks at that offset."""
    head_size = network.width // network.heads
    for index in range(network.layers):
        attention = f"{role}.{layout.layer_name(index)}.attention.self"
        for head, offset in enumerate(neighbour_offsets(index, heads)):
            block = slice(head * head_size, head * head_size + POSITION_CHANNELS), _POSITION
            weights[f"{attention}.key.weight"][block] += gain * _shift(0)
            weights[f"{attention}.query.weight"][block] += gain * _shift(offset)


def _aim_last_head_at_equal_tokens(weights: Arrays, role: str, network: Network, seed: int) -> None:
    """With one matrix for its queries and its keys, a token scores highest with its own kind."""
    head_size, words = network.width // network.heads, network.width - POSITION_CHANNELS
    matrix = np.random.default_rng(seed).standard_normal((head_size, words)) / words**0.5
    # A token's score with itself then does not depend on the head's size.
    matrix *= (EQUAL_TOKEN_SCORE / head_size**0.5) ** 0.5
    for part in ("query", "key"):
        rows = weights[f"{role}.{layout.layer_name(0)}.attention.self.{part}.weight"][-head_size:]
        rows[:, _POSITION], rows[:, POSITION_CHANNELS:] = 0, matrix


def _mark_matches(weights: Arrays, role: str, head_size: int) -> None:
    """The last channel holds the segment, and the equal-token head subtracts its mean from it.

    What is left is zero, unless the token is in the other segment too. Learning this from nothing
    takes a thousand updates or so, and sometimes fails.
    """
    if (segments := weights.get(f"{role}.{layout.SEGMENT_TABLE}")) is None:
        return  # It is shared with the generator.
    segments[:, _SEGMENT] = -SEGMENT_AMPLITUDE, SEGMENT_AMPLITUDE
    attention = f"{role}.{layout.layer_name(0)}.attention"
    query, key, value, output = (
        weights[f"{attention}.{part}.weight"]
        for part in ("self.query", "self.key", "self.value", "output.dense")
    )
    query[-head_size:, _SEGMENT] = key[-head_size:, _SEGMENT] = 0
    value[-1] = output[_SEGMENT] = output[:, -1] = 0
    value[-1, _SEGMENT], output[_SEGMENT, -1] = 1, -1
    if (projection := weights.get(f"{role}.{layout.PROJECTION}.weight")) is not None:
        projection[_SEGMENT] = projection[:, _SEGMENT] = 0
        projection[_SEGMENT, _SEGMENT] = 1


def neighbour_offsets(layer: int, heads: int) -> list[int]:
    """Layers with few heads take the offsets in turn. Heads beyond the fourth are left free."""
    count = len(NEIGHBOUR_OFFSETS)
    aimed = min(heads, count)
    return [NEIGHBOUR_OFFSETS[(layer * aimed + head) % count] for head in range(aimed)]


def _shift(offset: int) -> np.ndarray:
    """The rotation that turns the channels of position t into those of t + offset."""
    cosine, sine = np.cos(FREQUENCIES * offset), np.sin(FREQUENCIES * offset)
    return np.kron(np.diag(cosine), np.eye(2)) + np.kron(np.diag(sine), [[0, 1], [-1, 0]])


def _start_outputs_at_base_rates(weights: Arrays, counts: np.ndarray, replaced: float) -> None:
    # Tokens that never occur start at zero. [MASK] is one, so its state comes from its context.
    weights[layout.GENERATOR_WORD_EMBEDDINGS][counts == 0] = 0
    weights[f"generator.{layout.VOCABULARY_BIAS}"][:] = log_frequencies(counts)
    weights[_GENERATOR_HEAD_GAIN][:] = GENERATOR_HEAD_GAIN
    weights[layout.DETECTOR_BIAS][:] = logit(replaced)


def _lengthen_last_states(weights: Arrays, model: Model, role: str) -> None:
    """To the length of BERT-base's. On shorter ones, a new head learns slowly at usual rates."""
    gain = np.float32(max(1, USUAL_WIDTH / model.hidden_size) ** 0.5)
    weights[f"{role}.{layout.layer_name(model.layers - 1)}.output.LayerNorm.weight"] *= gain
    heads = ["discriminator.discriminator_predictions.dense", f"discriminator.{layout.MATCH_HEAD}"]
    for head in heads + ["generator.generator_predictions.dense"] * (role == "generator"):
        if (name := f"{head}.weight") in weights:
            weights[name] /= gain


def logit(share: float) -> float:
    return float(np.log(share / (1 - share)))


def log_frequencies(token_counts: np.ndarray) -> np.ndarray:
    return np.log(unigram_distribution(token_counts))


def unigram_distribution(token_counts: np.ndarray) -> np.ndarray:
    """Token frequencies with one added to each count, so that no token is impossible."""
    return (token_counts + 1.0) / (token_counts + 1.0).sum()
