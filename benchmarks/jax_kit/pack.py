"""Pack what a GPU host needs to check, time and train this project's programs under JAX.

python benchmarks/pack_jax_kit.py DATA SHARDS KIT     # anywhere with TensorFlow
python KIT                                            # on the host
"""

import argparse
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.program import lower_call
from data_prep.common.errors import UserError
from data_prep.manifest import TRAIN, Manifest, open_shards
from data_prep.records import RowReader
from electra.config.hardware import Hardware, gpu
from electra.config.plan import Plan
from electra.config.presets import load_config, parse_setting
from electra.config.schema import Config
from electra.data.dataset import ShardDataset
from electra.data.loader import PretrainLoader
from electra.model.init import initial_weights
from electra.model.ops import cudnn_attention, plain_attention
from electra.planning import costs
from electra.planning.costs import fit_micro_batches
from electra.planning.planner import plan_budget
from electra.planning.tasks import task_of
from electra.runtime import startup
from electra.runtime.loading import tf
from electra.training.attention_check import random_inputs, shapes_of, values_and_gradients
from electra.training.build import encoder_options
from electra.training.train_module import TrainModule
from jax_kit import rows
from jax_kit.contents import (
    CHECKED_RATE,
    CHECKED_UPDATES,
    FUSED,
    PLAIN,
    Contents,
    Program,
    Training,
)

ROOT = Path(__file__).resolve().parents[2]
MOST_BYTES = 56 * 2**20
"""Of the 64 MiB that can travel, this leaves room for a clone's files."""
SIXTEEN_BITS = "bf16", "fp16"
CHECKED = {"layers": 1, "global_batch": 8, "phase2.passes": 0}
CHECKED_LOSS_SCALE = 64.0
"""Low, so that float16 drops none of the few updates."""

ABSENT: tuple[str, ...] = "annotated_types", "backports/zstd", "google_crc32c", "py7zr", "pydantic"
ABSENT += "cmarkgfm/__init__", "cmarkgfm/cmark", "rensa"
PLACEHOLDER = '''"""The source imports this package, and the kit does not use it."""


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return type(name, (Exception,), {"__class_getitem__": classmethod(lambda cls, _: cls)})
'''
MAIN = """import sys
from pathlib import Path

kit = Path(__file__).resolve().parent
sys.path[:1] = [str(kit)]
sys.path.append(str(kit / "absent"))

from jax_kit.run import main

main(kit)
"""


def new_module(plan: Plan, hardware: Hardware, weights: dict, kind: str = PLAIN):
    options = encoder_options(hardware, fused_attention=kind == FUSED)
    loss_fn = task_of(plan).loss_fn(startup.DTYPES[hardware.precision], options)
    return TrainModule(loss_fn, weights, hardware.xla)


def export(config: Config, shards: Manifest, hardware: Hardware) -> dict[str, Training]:
    """With each kind of attention that the plan can have."""
    plan = plan_budget(config, ShardDataset(shards).stats())
    micro_batches, loader = (
        fit_micro_batches(plan, config, hardware),
        PretrainLoader(plan, ShardDataset(shards)),
    )
    # The host draws the real weights from the seed, since they would not fit in the kit.
    weights = {name: np.zeros(shape, "f4") for name, shape in task_of(plan).weight_shapes().items()}

    def with_attention(kind: str) -> Training:
        module = new_module(plan, hardware, weights, kind)
        module.reserve_gradient_sums()
        names, others = {id(each): name for name, each in module.variables().items()}, {}

        def program(function, arguments) -> Program:
            lowered = lower_call(function, arguments)
            for each in lowered.variables:
                name = names.setdefault(id(each), f"scratch/{len(names)}")
                if not name.startswith("weights/"):
                    others[name] = tuple(each.shape), np.ravel(each.numpy())[0]
            lists = lowered.variables, lowered.changed
            return Program(lowered.text, *([names[id(each)] for each in own] for own in lists))

        accumulate = []
        for phase, micro_batch in zip(plan.phases, micro_batches, strict=True):
            batch = loader.batch(phase, 0)
            first, last = module.programs(batch, micro_batch)
            accumulate.append(program(*first))
        update, precision = program(*last), hardware.precision
        return Training(plan, precision, micro_batches, accumulate, update, module.buckets, others)

    kinds = [FUSED, PLAIN] if costs.fuses_attention(plan, hardware) else [PLAIN]
    return {kind: with_attention(kind) for kind in kinds}


def losses_here(plan: Plan, shards: Manifest) -> list[float]:
    weights = initial_weights(plan.model, plan.recipe_settings, shards.token_counts(), plan.seed)
    module = new_module(plan, startup.start_tensorflow(), weights)
    loader, phase, losses = PretrainLoader(plan, ShardDataset(shards)), plan.phases[0], []
    for number in range(CHECKED_UPDATES):
        module.train_step(loader.batch(phase, number), phase.rows, CHECKED_RATE)
        losses.append(float(module.read().metric_sums["total_loss"]))
    return losses


def contents(args: argparse.Namespace, shards: Manifest) -> Contents:
    settings = dict(map(parse_setting, args.set))

    def programs(preset: str, precision: str, **changes: int) -> dict[str, Training]:
        hardware = Hardware.of(gpu(args.gpu), 1, precision, xla=True)
        return export(load_config(preset, settings | changes), shards, hardware)

    checked = {
        (precision, kind): replace(
            each, others=each.others | {"loss_scale/scale": ((), np.float32(CHECKED_LOSS_SCALE))}
        )
        for precision in SIXTEEN_BITS
        for kind, each in programs(args.timed, precision, **CHECKED).items()
    }
    # The peer makes an update of each micro-batch, so ours does too.
    config = load_config(args.timed, settings)
    whole = plan_budget(config, ShardDataset(shards).stats())
    sizes = fit_micro_batches(whole, config, Hardware.of(gpu(args.gpu), 1, args.precision, True))
    one_each = {f"phase{number}.global_batch": rows for number, rows in enumerate(sizes, 1)}
    one_each |= {"mask_prob": whole.recipe_settings.mask_prob}

    shapes, attention = shapes_of(whole, sizes), {}
    for precision in SIXTEEN_BITS:
        inputs = random_inputs(shapes, tf.as_dtype(startup.DTYPES[precision]).as_numpy_dtype)
        for kind, function in ((FUSED, cudnn_attention), (PLAIN, plain_attention)):
            program = partial(values_and_gradients, function, shapes)
            attention[precision, kind] = lower_call(program, (inputs,)).text
    return Contents(
        shards.vocabulary(),
        shards.token_counts(),
        shapes,
        attention,
        checked,
        losses_here(checked["bf16", PLAIN].plan, shards),
        programs(args.timed, args.precision, **one_each),
        programs(args.trained, args.precision),
    )


def pack(args: argparse.Namespace) -> None:
    shards, kit = open_shards(args.shards), args.kit
    kit.mkdir(parents=True)
    startup.start_tensorflow()
    copy = partial(shutil.copytree, ignore=shutil.ignore_patterns("__pycache__"))
    for source in ("data_prep", "electra", "configs", "benchmarks/jax_kit"):
        copy(ROOT / source, kit / Path(source).name)
    for name in ("cases.py", "peer.py", "training_step.py"):
        shutil.copyfile(ROOT / "benchmarks" / name, kit / name)
    shutil.copyfile(Path(__file__).parents[1] / "transfer_score.py", kit / "transfer.py")
    for path in (args.data / "data/few-shot").glob("*/*.jsonl"):
        (kit / "few-shot" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, kit / "few-shot" / path.parent.name / path.name)
    for name in ABSENT:
        (kit / "absent" / name).parent.mkdir(parents=True, exist_ok=True)
        (kit / "absent" / f"{name}.py").write_text(PLACEHOLDER)

    sets = (each for each in shards.sets if each.split == TRAIN)
    ids = {each.seq_len: RowReader(shards, each).read(0, each.rows) for each in sets}
    rows.write(kit, ids, shards.vocabulary())
    contents(args, shards).write(kit)
    (kit / "__main__.py").write_text(MAIN)
    size = sum(each.stat().st_size for each in kit.rglob("*") if each.is_file())
    if size > MOST_BYTES:
        raise UserError(f"{kit} takes {size / 2**20:.0f} MiB. Pack shards of a smaller corpus.")
    print(f"{kit} takes {size / 2**20:.1f} MiB. Copy it to the host, and run `python {kit.name}`.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the test data, with data/few-shot")
    parser.add_argument("shards", type=Path)
    parser.add_argument("kit", type=Path, help="a new folder")
    parser.add_argument("--gpu", default="h100", help="the card to fit the micro-batches to")
    parser.add_argument("--timed", default="base", help="the preset to check and time")
    parser.add_argument("--trained", default="small", help="the preset to train and score")
    parser.add_argument("--precision", choices=("bf16", "fp16", "fp32"), default="bf16")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    try:
        pack(parser.parse_args())
    except (UserError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
