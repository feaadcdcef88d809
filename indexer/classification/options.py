"""The options of a training run. Field names are public: they are API fields and job options."""

from dataclasses import dataclass
from typing import Literal, get_args

from descriptors.ssm.params import PRESETS, Representation, SsmParams

_VALID_RANGES = frozendict(
    slots=(1, 128),
    alpha=(0, 1),
    cost=(0.001, 1000),
    min_probability=(0, 1),
    seed=(0, 2**32 - 1),
)


@dataclass(frozen=True, slots=True)
class TrainingOptions:
    """Every option has a default. `alpha` and `cost` are cross-validated if they are None."""

    ssm: Literal["tuned", "paper"] | SsmParams = "tuned"
    """The SSM descriptor's preset name, or its parameters."""
    representation: Representation = "ssm"
    slots: int = 48
    """The paper's K: the number of region clusters in semantic matching."""
    alpha: float | None = None
    """The weight of semantic relative to spatial matching, from 0 to 1. Only `ssm` has both."""
    cost: float | None = None
    """The SVMs' C. A lower value tolerates more label noise."""
    colour: bool | None = None
    """Whether to add a CMED kernel. By default it is added, unless the preset is `paper`."""
    min_probability: float = 0.6
    """The minimum probability at which a label is assigned."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.ssm, SsmParams) and self.ssm not in PRESETS:
            raise ValueError(f"ssm must be 'tuned', 'paper' or parameters, not {self.ssm!r}")
        if self.representation not in get_args(Representation):
            names = ", ".join(get_args(Representation))
            raise ValueError(f"representation must be one of {names}, not {self.representation!r}")
        for name, (minimum, maximum) in _VALID_RANGES.items():
            value = getattr(self, name)
            if value is not None and not minimum <= value <= maximum:
                raise ValueError(f"{name} must be from {minimum} to {maximum}, not {value}")
        if self.alpha is not None and self.representation != "ssm":
            raise ValueError(
                f"alpha requires representation 'ssm', not {self.representation!r}: omit alpha"
            )

    @property
    def params(self) -> SsmParams:
        return self.ssm if isinstance(self.ssm, SsmParams) else PRESETS[self.ssm]

    @property
    def uses_color(self) -> bool:
        return self.ssm != "paper" if self.colour is None else self.colour
