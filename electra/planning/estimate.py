"""How long a plan takes on given hardware."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from electra.config import library
from electra.config.hardware import Hardware
from electra.config.plan import QUALITY_COST, Plan
from electra.config.schema import Config, Model
from electra.planning import costs
from electra.planning.costs import fit_micro_batches, rows_per_device, users_micro_batch
from electra.planning.planner import EVALUATION_ROW_COST

# NVIDIA's published runs reach these shares of the peak, at a width of 768 and a length of 128.
GPU_EFFICIENCY = {"bf16": 0.24, "fp16": 0.29, "tf32": 0.27, "fp32": 0.61}
GPU_EFFICIENCY["fp8"] = GPU_EFFICIENCY["bf16"] / 2  # Its peak is double. No gain is assumed.
RECOMPUTING_SPEED = 3 / 4
CPU_EFFICIENCY = {"fp32": 0.75, "bf16": 0.35}
# Under XLA, a run opens the device and then compiles each phase. A phase's time includes the
# update, the evaluation and attention's check. benchmarks/gpu_step.py measures the compiling.
XLA_START_UP_SECONDS, XLA_SECONDS_PER_PHASE, XLA_SECONDS_PER_PHASE_AND_LAYER = 20.0, 25.0, 1.5
CPU_START_UP_SECONDS, CPU_START_UP_SECONDS_PER_LAYER = 12.0, 1.5
COUNTED_TOKENS_PER_SECOND = 1.2e6
DISK_BYTES_PER_SECOND = 3e8
REPORT_AND_EXIT_SECONDS = 1.0
SPREAD = {"published": 0.1, "modelled": 0.4}


@dataclass(frozen=True)
class Estimate:
    hardware: Hardware
    micro_batches: tuple[int, ...]
    """This and `step_seconds` have a value for each phase."""
    step_seconds: tuple[float, ...]
    start_up_seconds: float
    evaluation_seconds: float
    closing_seconds: float
    """This is the time for the last checkpoint, the export and the exit."""
    source: Literal["measured", "published", "modelled"]
    spread: float
    """The real time may well differ by this share, either way."""
    recompute: bool = False
    other_load: float = 0.0
    """The share of the cores that other programs took while the steps were timed."""

    def training_seconds(self, steps: Sequence[float]) -> float:
        return sum(n * seconds for n, seconds in zip(steps, self.step_seconds, strict=True))

    def other_seconds(self, plan: Plan, done: float = 0) -> float:
        """Return the time still to come after `done` steps, apart from the training itself."""
        evaluations: float = plan.evaluations - plan.evaluations_before(done)
        points = max(0, plan.curve_points - plan.evaluations) * (1 - done / plan.steps)
        evaluations += QUALITY_COST * points
        evaluations += plan.scores_step_zero and not done
        return evaluations * self.evaluation_seconds + self.closing_seconds

    def seconds(self, plan: Plan, done: int = 0) -> float:
        """Return the time from the command to its exit, for a run with `done` steps behind it."""
        training = self.training_seconds(plan.steps_left(done))
        return self.start_up_seconds + training + self.other_seconds(plan, done)


def estimate(plan: Plan, config: Config, hardware: Hardware) -> Estimate:
    """Use NVIDIA's speed where it published one, and otherwise count FLOPs."""
    published = [_published_speed(plan, phase.seq_len, hardware) for phase in plan.phases]
    source: Literal["published", "modelled"] = "published" if all(published) else "modelled"
    speeds = published if all(published) else modelled_speeds(plan, hardware)
    if config.job.recompute:
        source, speeds = "modelled", [RECOMPUTING_SPEED * speed for speed in speeds]
    return Estimate(
        hardware,
        micro_batches=fit_micro_batches(plan, config, hardware),
        step_seconds=tuple(p.rows / s for p, s in zip(plan.phases, speeds, strict=True)),
        start_up_seconds=start_up_seconds(plan, hardware),
        evaluation_seconds=plan.evaluation_rows * EVALUATION_ROW_COST / speeds[0],
        closing_seconds=closing_seconds(plan),
        source=source,
        spread=SPREAD[source],
        recompute=config.job.recompute,
    )


def with_plain_attention(plan: Plan, expected: Estimate) -> Estimate:
    """Plain attention keeps its scores, so fewer sequences may fit in memory."""
    hardware, micro_batches = replace(expected.hardware, fused_attention=False), []
    for phase, rows in zip(plan.phases, expected.micro_batches, strict=True):
        most = costs.rows_in_memory(plan, phase, hardware, expected.recompute)
        fitted = costs.even_split(rows_per_device(phase, hardware), most)
        micro_batches.append(min(rows, fitted))
    return replace(expected, hardware=hardware, micro_batches=tuple(micro_batches))


def plan_warnings(plan: Plan, config: Config, expected: Estimate) -> Iterator[str]:
    """Yield a sentence for each of the user's settings that does not suit the hardware."""
    hardware = expected.hardware
    if not hardware.is_native:
        yield f"{hardware.device.name} has no hardware for {hardware.precision}: it will be slow."
    if hardware.precision == "fp8":
        yield "fp8 is experimental. Compare its loss and its speed with those of bf16."
    if hardware.fused_attention and not costs.fuses_attention(plan, hardware):
        yield (
            "fused_attention=true has no effect here. It needs an A100 or a later GPU, 16 bits, "
            "attention_dropout=0, and heads of a multiple of 8 channels, up to 128."
        )
    for phase, fitted in zip(plan.phases, expected.micro_batches, strict=True):
        wanted = users_micro_batch(phase, config) or 0
        if fitted < min(wanted, rows_per_device(phase, hardware)):
            yield (
                f"A micro-batch of {wanted} at length {phase.seq_len} does not fit in memory. "
                f"Going on with {fitted}, and the same batch size of {phase.global_batch:,}."
            )


def modelled_speeds(plan: Plan, hardware: Hardware) -> list[float]:
    """Return each phase's sequences a second."""
    flops = hardware.peak_flops * efficiency(plan.model, hardware)
    # Attention's softmax is bound by memory, so long sequences run further below the peak.
    return [
        flops * min(1, 128 / phase.seq_len) ** 0.12 / costs.flops_per_row(plan, phase.seq_len)
        for phase in plan.phases
    ]


def efficiency(model: Model, hardware: Hardware) -> float:
    """Return the assumed share of the peak, which is lower where narrow layers leave a GPU idle."""
    precision = hardware.precision if hardware.is_native else "fp32"
    if hardware.device.is_cpu:
        return CPU_EFFICIENCY[precision]
    return GPU_EFFICIENCY[precision] * min(1, model.hidden_size / 768) ** 0.75


def start_up_seconds(plan: Plan, hardware: Hardware) -> float:
    """Estimate the time before the first step. Under XLA it includes compiling every layer."""
    layers = plan.model.layers
    counted = min(plan.recipe_settings.counted_tokens, plan.phases[0].corpus_tokens)
    counting = counted / COUNTED_TOKENS_PER_SECOND
    if hardware.xla:
        per_phase = XLA_SECONDS_PER_PHASE + XLA_SECONDS_PER_PHASE_AND_LAYER * layers
        return counting + XLA_START_UP_SECONDS + len(plan.phases) * per_phase
    return counting + CPU_START_UP_SECONDS + CPU_START_UP_SECONDS_PER_LAYER * layers


def closing_seconds(plan: Plan) -> float:
    checkpoint_and_export = (costs.CHECKPOINT_BYTES_PER_WEIGHT + 4) * costs.stored_weights(plan)
    return REPORT_AND_EXIT_SECONDS + checkpoint_and_export / DISK_BYTES_PER_SECOND


def _published_speed(plan: Plan, seq_len: int, hardware: Hardware) -> float:
    """Scale the speed of the run with the nearest number of GPUs. It is 0 if there is none."""
    base = Model(**library.shipped("model", "base"))
    precision = "amp" if hardware.value_bytes == 2 else hardware.precision
    runs = [
        run
        for run in hardware.device.published
        if run.precision == precision and seq_len in run.speeds
    ]
    is_base = plan.model.architecture() == base.architecture()
    if not (runs and is_base and hardware.is_native):
        return 0.0
    nearest = min(runs, key=lambda run: abs(math.log(run.gpus / hardware.count)))
    return nearest.speeds[seq_len] * hardware.count / nearest.gpus
