"""What a run changes before it tries again."""

from collections.abc import Sequence
from dataclasses import replace

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from electra.config.plan import Plan
from electra.distributed.process_group import ProcessGroup
from electra.planning.micro_batch import even_split

RESTART_LR_SHARE = 1 / 3


def at_lower_rates(plan: Plan) -> Plan:
    """For a run that is still on the plateau."""
    phases = tuple(
        replace(phase, learning_rate=float(f"{RESTART_LR_SHARE * phase.learning_rate:.2g}"))
        for phase in plan.phases
    )
    reason = (
        f"At a rate of {plan.phases[0].learning_rate:g} the run was still on the plateau well "
        f"after its warm-up, so it starts again, once, at {phases[0].learning_rate:g}."
    )
    return replace(plan, phases=phases, may_restart=False, reasons=(*plan.reasons, reason))


def halved_micro_batches(plan: Plan, sizes: Sequence[int], group: ProcessGroup) -> tuple[int, ...]:
    """For memory that runs out after the timing, as when another program takes some."""
    # The other ranks are by now waiting in an all-reduce, and cannot be told.
    if max(sizes, default=1) == 1 or group.world_size > 1:
        raise UserError(
            "The device ran out of memory. Free some, or run the same command with a lower --set "
            "micro_batch, which resumes. If that is 1 already, choose a smaller model."
        )
    pairs = zip(plan.phases, sizes, strict=True)
    halved = tuple(even_split(phase.rows, max(1, rows // 2)) for phase, rows in pairs)
    warn(
        "The device ran out of memory. Going on from the last checkpoint with half the "
        f"micro-batch, {' and '.join(map(str, halved))}, and the same global batch."
    )
    return halved
