"""The GPU's step, read from the program that XLA is given. No GPU is needed."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tensorflow as tf
from electra.training.stand_in import loader_for

from electra.bench.program import lower, lower_call
from electra.config.presets import load_config
from electra.data.dataset import CorpusStats
from electra.model.init import initial_weights
from electra.model.options import EncoderOptions
from electra.planning import costs
from electra.planning.planner import plan_budget
from electra.runtime.cuda import is_older_than
from electra.runtime.loading import NEWEST_TENSORFLOW
from electra.tasks.pretraining.loss import ElectraLoss
from electra.training.train_module import TrainModule

# Neither the vocabulary nor the 3 × 19 masked positions come in multiples of 8.
ROWS, SEQ_LEN, MASKED, VOCAB_SIZE, PADDED_VOCAB_SIZE = 3, 128, 57, 1_001, 1_024
HOST_OPERATIONS = {"send", "recv", "infeed", "outfeed", "custom_call", "if", "case"}
OUTSIDE_THE_PROGRAM = {"Placeholder", "Const", "Identity", "NoOp", "StatefulPartitionedCall"}
OUTSIDE_THE_PROGRAM |= {"ReadVariableOp", "Unpack"}  # These make views, and launch nothing.

pytestmark = pytest.mark.skipif(is_older_than(NEWEST_TENSORFLOW), reason="2.17 shows no StableHLO")


def outside_xla(function, arguments):
    return {op.type for op in function.get_concrete_function(*arguments).graph.get_operations()}


@cache
def lowered(dtype, recompute=False, float8=False):
    settings = {"recipe": "reference", "layers": 1, "global_batch": ROWS, "phase2.passes": 0}
    config = load_config("tiny", settings)
    plan = plan_budget(config, replace(CorpusStats.imagined(10**6, config), vocab_size=VOCAB_SIZE))
    weights = initial_weights(plan.model, plan.recipe_settings, tf.ones(VOCAB_SIZE).numpy(), 0)
    objective = ElectraLoss(plan.model, plan.recipe_settings, dtype)
    trainer = TrainModule(objective, weights, xla=True, options=EncoderOptions(recompute, float8))
    batch = loader_for(plan, None).batch(plan.phases[0], 0)
    return plan, lower(trainer, batch, 1e-3), trainer.compile_step(batch, ROWS), (trainer, batch)


@pytest.mark.parametrize(("dtype", "name"), [(tf.bfloat16, "bf16"), (tf.float16, "f16")])
def test_the_step_suits_tensor_cores_and_stays_on_the_device(dtype, name):
    plan, program, step, (_, batch) = lowered(dtype)
    products = program.products()
    assert {array.dtype for product in products for array in product} == {name}
    counted = sum(product.flops for product in products)
    assert counted == pytest.approx(ROWS * costs.flops_per_row(plan, SEQ_LEN), rel=0.02)
    large = [product for product in products if product.flops > 0.005 * counted]
    assert sum(product.flops for product in large) > 0.95 * counted
    assert not [p for p in large if any(size % 8 for array in p for size in array.shape[-2:])]

    assert "dot_general" in program.operations() and not HOST_OPERATIONS & program.operations()
    assert outside_xla(*step.calls(batch)[0]) <= OUTSIDE_THE_PROGRAM
    # An argument that XLA takes for a constant is read by the host, and compiled anew each step.
    assert program.arguments == len(program.inputs) + len(program.variables)

    wide = [a for a in program.arrays() if {VOCAB_SIZE, PADDED_VOCAB_SIZE} & set(a.shape)]
    beside = {math.prod(array.shape) // max(array.shape) for array in wide}
    assert beside == {1, 8 * math.ceil(MASKED / 8), plan.model.embedding_size}


def test_accumulating_stays_on_the_device_too():
    trainer, batch = lowered(tf.bfloat16)[-1]
    for function, arguments in trainer.compile_step(batch, micro_batch=2).calls(batch):
        assert outside_xla(function, arguments) <= OUTSIDE_THE_PROGRAM
        program = lower_call(function, arguments)
        assert not HOST_OPERATIONS & program.operations()
        assert program.arguments == len(program.inputs) + len(program.variables)


def test_float8_and_recomputing_reach_the_program():
    plain, changed = lowered(tf.bfloat16)[1], lowered(tf.bfloat16, True, True)[1]
    eights = {"f8E4M3FN", "f8E5M2"}
    assert eights <= {array.dtype for array in changed.arrays()}
    assert not eights & {array.dtype for array in plain.arrays()}
    # Each network's layer has six products forward.
    assert len(changed.products()) == len(plain.products()) + 2 * 6
    assert "optimization_barrier" in changed.operations()
    assert changed.arguments == plain.arguments


def test_muons_products_do_not_grow_with_the_layers():
    counts = []
    for layers in (1, 3):
        config = load_config("tiny", {"layers": layers, "global_batch": 2})
        plan = plan_budget(
            config, replace(CorpusStats.imagined(10**6, config), vocab_size=VOCAB_SIZE)
        )
        weights = {
            name: np.zeros(shape, "f4") for name, shape in task_of(plan).weight_shapes().items()
        }
        trainer = TrainModule(ElectraLoss(plan.model, plan.recipe_settings), weights, xla=True)
        step = trainer.compile_step(loader_for(plan, None).batch(plan.phases[0], 0), 1)
        counts.append(len(lower_call(step.update, ()).products()))
    assert 0 < counts[0] == counts[1] <= 120
