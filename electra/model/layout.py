"""Which weights ELECTRA has, by the names and in the shapes of Hugging Face's PyTorch classes.

A run stores one flat dictionary, each name prefixed with `generator.` or `discriminator.`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from electra.config.schema import Model, Recipe

Shapes = dict[str, tuple[int, ...]]
Weights = Mapping[str, Any]
"""Tensors or NumPy arrays, by name."""

LAYER_NORM_EPSILON = 1e-12
FEED_FORWARD_RATIO = 4
SEGMENTS = 2

EMBEDDINGS = "electra.embeddings"
WORD_EMBEDDINGS = f"{EMBEDDINGS}.word_embeddings.weight"
POSITIONS = f"{EMBEDDINGS}.position_embeddings.weight"
SEGMENT_TABLE = f"{EMBEDDINGS}.token_type_embeddings.weight"
PROJECTION = "electra.embeddings_project"
ATTENTION_PARTS = ("attention.self.query", "attention.self.key", "attention.self.value")
VOCABULARY_BIAS = "generator_lm_head.bias"
GENERATOR_WORD_EMBEDDINGS = f"generator.{WORD_EMBEDDINGS}"
MATCH_HEAD, SUMMARY_HEAD = "match_predictions", "summary_predictions"
"""The discriminator's heads for the match and summary losses. No export holds them."""
LOG_FREQUENCIES = f"{SUMMARY_HEAD}.log_frequencies"
"""The corpus's, never trained. Only `neighbours` starts the generator's output bias at them."""
DETECTOR_BIAS = "discriminator.discriminator_predictions.dense_prediction.bias"


@dataclass(frozen=True)
class Network:
    """The dimensions of one `ElectraModel`."""

    layers: int
    width: int
    heads: int
    embedding_size: int
    vocab_size: int
    max_positions: int


def networks(model: Model, vocab_size: int) -> dict[str, Network]:
    widths = {
        "generator": (model.generator_hidden_size, model.generator_heads),
        "discriminator": (model.hidden_size, model.heads),
    }
    return {
        role: Network(
            model.layers, width, heads, model.embedding_size, vocab_size, model.max_positions
        )
        for role, (width, heads) in widths.items()
        if width and heads
    }


def encoder_shapes(network: Network) -> Shapes:
    """The weights of an `ElectraModel`."""
    return _embedding_shapes(network) | _encoder_shapes(network)


def layer_name(index: int) -> str:
    return f"electra.encoder.layer.{index}"


def is_layer_matrix(name: str) -> bool:
    return ".encoder.layer." in name and name.endswith(".weight") and "LayerNorm" not in name


def stored_shapes(model: Model, vocab_size: int, recipe: Recipe) -> Shapes:
    """The shape of every trained weight. Shared embeddings are stored with the generator."""
    generator, discriminator = networks(model, vocab_size).values()
    generator_shapes = {
        **_embedding_shapes(generator),
        **_encoder_shapes(generator),
        **dense_shapes("generator_predictions.dense", generator.width, generator.embedding_size),
        **norm_shapes("generator_predictions.LayerNorm", generator.embedding_size),
        VOCABULARY_BIAS: (vocab_size,),
    }
    discriminator_shapes = {
        **({} if recipe.embeddings == "shared" else _embedding_shapes(discriminator)),
        **({} if recipe.shared_encoder else _encoder_shapes(discriminator)),
        **dense_shapes("discriminator_predictions.dense", discriminator.width, discriminator.width),
        **dense_shapes("discriminator_predictions.dense_prediction", discriminator.width, 1),
    }
    if recipe.summary_weight:
        discriminator_shapes |= dense_shapes(
            SUMMARY_HEAD, discriminator.width, model.embedding_size
        )
        if recipe.init == "published":
            discriminator_shapes[LOG_FREQUENCIES] = (vocab_size,)
    if recipe.match_weight:
        discriminator_shapes |= dense_shapes(MATCH_HEAD, discriminator.width, 1)
    return {
        **{f"generator.{name}": shape for name, shape in generator_shapes.items()},
        **{f"discriminator.{name}": shape for name, shape in discriminator_shapes.items()},
    }


def split_by_network(
    stored: Weights, detach: Callable[[Any], Any] = lambda table: table
) -> dict[str, dict[str, Any]]:
    """Each network's complete weights, as its Hugging Face class holds them.

    A discriminator with no embeddings, or no layers, of its own borrows the generator's. Otherwise
    its word and position tables are offsets to the generator's, and `detach` keeps its gradient out
    of those: the gradient-disentangled sharing of DeBERTaV3 (arXiv 2111.09543).
    """
    generator, discriminator = (
        {name.removeprefix(role): value for name, value in stored.items() if name.startswith(role)}
        for role in ("generator.", "discriminator.")
    )
    if WORD_EMBEDDINGS in discriminator:
        for table in (WORD_EMBEDDINGS, POSITIONS):
            discriminator[table] = detach(generator[table]) + discriminator[table]
    else:
        has_layers = any(map(is_layer_matrix, discriminator))
        borrowed = f"{EMBEDDINGS}." if has_layers else "electra."
        discriminator |= {n: value for n, value in generator.items() if n.startswith(borrowed)}
    return {"generator": generator, "discriminator": discriminator}


def is_exported(stored_name: str) -> bool:
    return stored_name.split(".")[1] not in (MATCH_HEAD, SUMMARY_HEAD)


def _embedding_shapes(network: Network) -> Shapes:
    return {
        WORD_EMBEDDINGS: (network.vocab_size, network.embedding_size),
        POSITIONS: (network.max_positions, network.embedding_size),
        SEGMENT_TABLE: (SEGMENTS, network.embedding_size),
        **norm_shapes(f"{EMBEDDINGS}.LayerNorm", network.embedding_size),
    }


def _encoder_shapes(network: Network) -> Shapes:
    width, inner = network.width, FEED_FORWARD_RATIO * network.width
    shapes: Shapes = {}
    if network.embedding_size != width:
        shapes |= dense_shapes(PROJECTION, network.embedding_size, width)
    for layer in map(layer_name, range(network.layers)):
        for part in ATTENTION_PARTS:
            shapes |= dense_shapes(f"{layer}.{part}", width, width)
        shapes |= dense_shapes(f"{layer}.attention.output.dense", width, width)
        shapes |= norm_shapes(f"{layer}.attention.output.LayerNorm", width)
        shapes |= dense_shapes(f"{layer}.intermediate.dense", width, inner)
        shapes |= dense_shapes(f"{layer}.output.dense", inner, width)
        shapes |= norm_shapes(f"{layer}.output.LayerNorm", width)
    return shapes


def dense_shapes(name: str, inputs: int, outputs: int) -> Shapes:
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norm_shapes(name: str, width: int) -> Shapes:
    return {f"{name}.weight": (width,), f"{name}.bias": (width,)}
