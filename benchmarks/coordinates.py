"""Whether the start and the learning rate carry over between widths: a coordinate check.

    python benchmarks/coordinates.py SHARDS

Each network takes a few updates of the default recipe. Transformers then reads the discriminator.
The figures should be alike at every width.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from transformers import ElectraConfig, ElectraForPreTraining

from electra.config.plan import Budget, Plan
from electra.config.presets import load_config
from electra.data.dataset import Dataset, Location
from electra.data.loader import PretrainLoader
from electra.data.mixture import open_dataset
from electra.hub.pretrained import model_config
from electra.model.options import PLAIN
from electra.planning.planner import plan_budget
from electra.pretraining.task import Pretraining
from electra.runtime.startup import start_tensorflow
from electra.training.train_module import TrainModule

SIZES = {
    128: ("small", {"hidden_size": 128, "heads": 2, "muon_rate": 1.1e-3}),
    256: ("small", {}),
    384: ("medium", {}),
    768: ("base", {}),
}
"""The narrowest is no shipped size. It has the learning rate of the rule in docs/recipes.md."""


class Coordinates(NamedTuple):
    update: float
    """How far the updates moved the last states, as a share of their length."""
    logit: float
    """A token's largest attention logit above its mean one, in the first head of each layer."""
    cosine: float
    """Between the last states of a sequence's tokens. Near 1, the network has collapsed."""


def read(task: Pretraining, weights: dict, ids: np.ndarray) -> tuple[torch.Tensor, float]:
    export = task.exports(weights)["discriminator"]
    config = model_config("discriminator", export.network, 0)
    network = ElectraForPreTraining(ElectraConfig(**config, attn_implementation="eager")).eval()
    network.load_state_dict({name: torch.tensor(each) for name, each in export.weights.items()})
    with torch.no_grad():
        seen = network.electra(torch.tensor(ids).long(), output_attentions=True)
    logits = torch.stack(seen.attentions)[:, :, 0].log()
    return seen.last_hidden_state, float((logits.amax(-1) - logits.mean(-1)).mean())


def coordinates(plan: Plan, data: Dataset, updates: int = 3) -> Coordinates:
    task, phase = Pretraining(plan), plan.phases[0]
    first, loader = task.initial_weights(data), PretrainLoader(plan, data)
    module = TrainModule(task.loss_fn("float32", PLAIN), first, False)
    for step in range(updates):
        batch = module.load(loader.batch(phase, step), phase.rows, phase.learning_rate)
        module.forward_backward(batch)
        module.optimizer_step()
    ids = data.train_rows(phase.seq_len, 0).read(0, 4)
    (before, _), (after, logit) = (read(task, each, ids) for each in (first, module.host_weights()))
    unit = torch.nn.functional.normalize(after, dim=-1)
    update = float((after - before).norm() / before.norm())
    return Coordinates(update, logit, float((unit @ unit.mT).mean()))


def plan_for(width: int, data: Dataset, **settings: object) -> Plan:
    preset, own = SIZES[width]
    config = load_config(preset, own | settings | {"phase2.steps": 0})
    plan = plan_budget(config, data.stats(), Budget("tokens", 1e5))
    return replace(plan, evaluations=0)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shards", type=Path)
    data = open_dataset(Location((parser.parse_args().shards,)))
    start_tensorflow()
    print("| Width | Update | Attention logit | Token cosine |\n|---:|---:|---:|---:|")
    for width in SIZES:
        found = coordinates(plan_for(width, data, global_batch=8), data)
        print(f"| {width} | {' | '.join(f'{each:.2f}' for each in found)} |", flush=True)


if __name__ == "__main__":
    main()
