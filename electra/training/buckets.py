"""Weights of one shape in one variable, so that a GPU updates them all with one kernel."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from electra.model.layout import is_layer_matrix


@dataclass(frozen=True)
class Buckets:
    """Converts between values by weight and values by bucket. A key may have a `group/` before
    its name, and one that belongs to no bucket passes through."""

    members: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def by_shape(cls, shapes: Mapping[str, tuple[int, ...]]) -> "Buckets":
        """The vectors, and the layers' matrices. The other matrices are few, and stay apart."""
        members = defaultdict(list)
        for name, shape in sorted(shapes.items()):
            if len(shape) == 1 or is_layer_matrix(name):
                members["x".join(map(str, shape))].append(name)
        return cls(dict(members))

    def first_member(self, name: str) -> str:
        return self.members.get(name, [name])[0]

    def stack(self, values: Mapping[str, Any], stack: Callable[[list[Any]], Any]) -> dict[str, Any]:
        stacked = dict(values)
        for bucket, names in self.members.items():
            for group in _groups_with(values, names[0]):
                stacked[group + bucket] = stack([stacked.pop(group + name) for name in names])
        return stacked

    def unstack(
        self, values: Mapping[str, Any], unstack: Callable[[Any], Sequence[Any]] = list
    ) -> dict[str, Any]:
        unstacked = dict(values)
        for bucket, names in self.members.items():
            for group in _groups_with(values, bucket):
                parts = unstack(unstacked.pop(group + bucket))
                unstacked.update(zip((group + name for name in names), parts, strict=True))
        return unstacked


NO_BUCKETS = Buckets()


def _groups_with(values: Mapping[str, Any], name: str) -> list[str]:
    return [key.removesuffix(name) for key in values if key.rpartition("/")[2] == name]
