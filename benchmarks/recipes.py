"""Compare recipes by their held-out scores. Each trial prints a JSON line.

    python benchmarks/recipes.py SHARDS --tokens 1e6 --seed 1 --seed 2 "" "mask_prob=0.15"

A trial is a quoted list of settings, as for `--set`; the empty one is the default recipe. Trials
run the product's planner, step and evaluation, with phase 1 alone unless they set `phase2.passes`.
"""

import argparse
import json
import sys
from pathlib import Path

from data_prep.manifest import Manifest, open_shards
from electra.config.hardware import Hardware
from electra.config.plan import Budget
from electra.config.presets import load_config, parse_setting
from electra.data.dataset import CorpusStats
from electra.data.loader import PretrainLoader
from electra.model.init import initial_weights
from electra.planning.estimate import estimate
from electra.planning.planner import plan_budget
from electra.runtime.startup import DTYPES, start_tensorflow
from electra.training.schedule import lr_multiplier

HELD_OUT_TOKENS = 65_536
CURVE_TOKENS = 8_192
CURVE_POINTS = 8


def trial(shards: Manifest, settings: dict, tokens: float, hardware: Hardware) -> dict:
    import tensorflow as tf

    from electra.tasks.pretraining.evaluator import ElectraEvaluator, HeldOut
    from electra.tasks.pretraining.loss import ElectraLoss
    from electra.training.train_module import TrainModule

    config = load_config("tiny", {"phase2.passes": 0} | settings)
    plan = plan_budget(config, CorpusStats.of_shards(shards), Budget("tokens", tokens))
    recipe, loader = plan.recipe_settings, PretrainLoader.of_shards(plan, shards)
    weights = initial_weights(plan.model, recipe, shards.token_counts(), plan.seed)
    objective = ElectraLoss(plan.model, recipe, tf.as_dtype(DTYPES[hardware.precision]))
    trainer = TrainModule(objective, weights, hardware.xla)

    first, micro_batches = plan.phases[0], estimate(plan, config, hardware).micro_batches

    def evaluator(tokens: int) -> ElectraEvaluator:
        held_out = HeldOut(shards, first.seq_len, tokens // first.seq_len)
        return ElectraEvaluator(
            trainer.objective, trainer.weights, held_out, micro_batches[0], False
        )

    glance, curve = evaluator(CURVE_TOKENS), []
    for phase, micro_batch in zip(plan.phases, micro_batches, strict=True):
        step = trainer.compile_step(loader.batch(phase, 0), micro_batch)
        for done in range(phase.steps):
            rate = phase.learning_rate * lr_multiplier(
                done, phase.steps, phase.warmup_steps, recipe
            )
            step(loader.batch(phase, done), rate)
            if (done + 1) % max(1, phase.steps // CURVE_POINTS) == 0:
                scores = glance()
                curve.append([round(scores[key], 2) for key in ("masked_lm_loss", "probe_auc")])
                print(f"step {done + 1}: loss and probe AUC {curve[-1]}", file=sys.stderr)

    scores = evaluator(HELD_OUT_TOKENS)()
    return {
        **{key: round(scores[key], 3) for key in ("masked_lm_loss", "unigram_loss", "probe_auc")},
        "settings": settings,
        "tokens": tokens,
        "planned": [first.steps, first.global_batch, first.learning_rate, first.warmup_steps],
        "curve": curve,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shards", type=Path)
    parser.add_argument("trials", nargs="+")
    parser.add_argument("--tokens", type=float, default=1e6)
    parser.add_argument("--seed", type=int, action="append", help="repeat it for several")
    parser.add_argument("--precision", choices=("amp", *DTYPES), default="amp")
    args = parser.parse_args()

    shards, hardware = open_shards(args.shards), start_tensorflow(args.precision)
    for words in args.trials:
        for seed in args.seed or [1]:
            settings = dict(map(parse_setting, words.split()), seed=seed)
            print(json.dumps(trial(shards, settings, args.tokens, hardware)), flush=True)


if __name__ == "__main__":
    main()
