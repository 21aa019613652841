"""Every key that a preset or `--set` can hold, with its type and its allowed values."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal, NamedTuple

from annotated_types import Ge, Gt, Le, Lt

Count = Annotated[int, Ge(1), Le(2**53)]
CountOrZero = Annotated[int, Ge(0), Le(2**53)]
Width = Annotated[int, Ge(1), Le(2**16)]
Rows = Annotated[int, Ge(1), Le(2**22)]
Positive = Annotated[float, Gt(0), Le(1e18)]
NonNegative = Annotated[float, Ge(0), Le(1e18)]
Share = Annotated[float, Gt(0), Le(1)]
Probability = Annotated[float, Ge(0), Lt(1)]

Precision = Literal["amp", "fp32", "tf32", "bf16", "fp16", "fp8"]

PRETRAINING = "electra"
"""The task of replaced-token detection."""
EMBEDDING = "embedding"
"""The task of adapting a sentence embedder."""
AUTO_SIZE = "auto"
"""In place of a model's name: the planner chooses one."""
POSITION_CHANNELS = 16
"""What the initialisation takes of each width and each head, for the positions."""


@dataclass(frozen=True)
class Model:
    """The two networks. Both have `layers` layers and feed-forwards of four times their width."""

    layers: Annotated[int, Ge(1), Le(1_000)]
    hidden_size: Width
    heads: Width
    embedding_size: Width
    generator_hidden_size: Width | None
    generator_heads: Width | None
    """None in fine-tuning, which has no generator."""
    adamw_rate: Positive
    muon_rate: Positive
    """The peak rates that suit these networks at the smallest planned batch."""
    max_positions: Width = 512

    def architecture(self) -> dict[str, int | None]:
        return {key: value for key, value in asdict(self).items() if not key.endswith("_rate")}


class Dropout(NamedTuple):
    hidden: float = 0.0
    attention: float = 0.0


NO_DROPOUT = Dropout()


@dataclass(frozen=True)
class Recipe:
    """How the networks start and learn. None of it changes the architecture."""

    init: Literal["published", "neighbours"]
    embeddings: Literal["shared", "disentangled"]
    optimizer: Literal["adamw", "lamb", "muon"]
    beta1: Probability
    beta2: Probability
    epsilon: Positive
    weight_decay: NonNegative
    word_rate_gain: Positive
    """The generator's word table learns at this multiple of the rate."""
    clip_norm: Positive
    dropout: Probability
    mask_prob: Annotated[float, Gt(0), Lt(1)]
    hide_prob: Share
    """This share of the chosen tokens shows [MASK]. The rest stay, or are drawn from bigrams."""
    disc_weight: NonNegative
    decay_share: Share
    """The last share of the steps after the warm-up, over which the rate falls to zero."""
    decay_power: Positive
    warmup_share: Probability | None = None
    """Unset, a phase warms up for the same share of its steps as the reference phase."""
    match_weight: NonNegative = 0.0
    """Of the loss for saying which tokens a row's two segments have in common."""
    match_temperature: Annotated[float, Ge(1e-3), Le(1e3)] = 1.0
    """The logit of [CLS] in that loss is divided by this."""
    counted_tokens: Annotated[int, Ge(0), Le(2**28)] = 0
    """How many tokens are counted to start the word table. With 0, it starts at random."""
    shared_encoder: bool = False
    """Whether the two networks are one encoder with two heads."""
    summary_weight: NonNegative = 0.0
    """Of the loss for predicting a row's mean word embedding from its [CLS]."""
    lexical_weight: NonNegative = 0.1
    """Of a text's rare words in an embedder's target, where its first vector weighs 1."""
    pooling: Literal["mean", "cls"] = "mean"
    """How an embedder's loss makes one vector of a text."""
    init_version: Annotated[int, Ge(1), Le(3)] = 1
    """Of `neighbours`. A run with no checkpoint, or that restarts, makes its weights anew."""
    replacements: Literal["generator", "bigram"] = "generator"
    """With `bigram`, counts replace the chosen tokens that are not hidden, and one encoder fills
    in and detects in a single pass."""
    short_share: Annotated[float, Ge(0), Le(1)] = 0.0
    """Of the rows, which are split into short texts."""
    spares_embeddings: bool = False
    """Whether weight decay leaves the positions alone, and ignores `word_rate_gain`."""
    attention_dropout: Probability | None = None
    """Unset, it is `dropout`. Fused attention needs 0."""

    @property
    def dropouts(self) -> Dropout:
        attention = self.dropout if self.attention_dropout is None else self.attention_dropout
        return Dropout(self.dropout, attention)

    @property
    def is_one_pass(self) -> bool:
        return self.replacements == "bigram"

    @property
    def replaced_share(self) -> float:
        """About this share of the tokens that the discriminator judges is replaced."""
        if not self.is_one_pass:
            return self.mask_prob
        hidden = self.mask_prob * self.hide_prob
        return max(0.01, (self.mask_prob - hidden) / (1 - hidden))


@dataclass(frozen=True)
class Phase:
    """A stretch of training at one length. The planner fills in whatever is left unset."""

    passes: NonNegative
    reference_seq_len: Width
    reference_steps: Count
    reference_batch: Rows
    reference_learning_rate: Positive
    reference_warmup_steps: CountOrZero
    seq_len: Annotated[int, Ge(8), Le(2**16)] | None = None
    steps: CountOrZero | None = None
    global_batch: Rows | None = None
    micro_batch: Count | None = None
    learning_rate: Positive | None = None
    warmup_steps: CountOrZero | None = None


@dataclass(frozen=True)
class Job:
    """The parts that a preset combines, and the settings that belong to none of them."""

    model: str
    machine: str
    vocab: str
    """What the launcher builds shards with when there are none."""
    cased: bool = False
    """Whether that vocabulary, if it is trained, keeps capitals."""
    recipe: Literal["auto", "reference", "reduced"] = "auto"
    objective: str = PRETRAINING
    """A `PretrainTask`'s name in planning/tasks.py."""
    gpus: Width = 1
    precision: Precision = "amp"
    xla: bool | None = None
    """Whether XLA compiles the whole step. Unset, it does on a GPU."""
    fused_attention: bool | None = None
    """Whether cuDNN's attention is used where it can be. Unset, it is if it passes a check."""
    compress_gradients: bool = False
    """Whether workers exchange their gradients in float16."""
    seed: Annotated[int, Ge(0), Lt(2**63)] = 42
    vocab_size: Annotated[int, Ge(1), Le(2**24)] | None = None
    """If set, shards with a vocabulary of another size are refused."""
    init_from: str | None = None
    """A run, a Hugging Face folder or a name on the Hub, whose weights this one starts from."""
    sample_corpus: bool = False
    """Train on the sample dump that ships with the project."""
    log_every: Count = 10
    save_every: Count = 500
    recompute: bool = False
    """Whether the backward pass runs each layer again, which saves memory and costs a third."""


@dataclass(frozen=True)
class Config:
    name: str
    job: Job
    model: Model
    recipes: dict[str, Recipe]
    """Both recipes with the user's settings applied, since the planner picks between them."""
    phases: tuple[Phase, ...]
    asked: dict[str, object]
    """The user's own settings, which identify a run whatever a later release's defaults are."""
    extends: str = "base"
    """The shipped preset that they apply to."""

    @property
    def wanted_lengths(self) -> list[int]:
        """The lengths to build when there are no shards yet."""
        return sorted({phase.seq_len or phase.reference_seq_len for phase in self.phases})
