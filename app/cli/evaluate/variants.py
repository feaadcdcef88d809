"""Expansion of repeated options and `--sweep` into named variants to compare."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from app.cli.parameters import translate_validation_errors


def expand_choices(values: Sequence[str] | None, choices: Iterable[str], default: str) -> list[str]:
    """Return the distinct `values` of a repeated option, with "all" replaced by `choices`."""
    names = [*(choices if value == "all" else [value]) for value in values or [default]]
    return list(dict.fromkeys(names))


def combine_options[T](
    create_variant: Callable[..., T], **option_values: Sequence[Any]
) -> dict[str, T]:
    """Create a variant for each combination of `option_values`, which must include `preset`.

    A variant is named after the options whose value affects it, or else after its preset.
    """
    variants: dict[str, T] = {}
    for combination in product(*map(dict.fromkeys, option_values.values())):
        arguments = dict(zip(option_values, combination, strict=True))
        variant = create_variant(**arguments)
        name_parts = []
        for option, value in arguments.items():
            alternatives = (arguments | {option: other} for other in option_values[option])
            if any(create_variant(**alternative) != variant for alternative in alternatives):
                name_parts.append(value if isinstance(value, str) else f"{option}={value}")
        preset = arguments["preset"]
        preset_name = "custom" if preset.lstrip().startswith("{") else preset
        variants[" ".join(name_parts) or preset_name] = variant
    return variants


def apply_sweep[T](
    bases: Mapping[str, T], build_variants: Callable[[T], Mapping[str, T]]
) -> dict[str, T]:
    """Replace each of `bases` by its variants. Names include the base's if there are several."""
    with translate_validation_errors("--sweep"):
        return {
            f"{base_name} {name}" if len(bases) > 1 else name: variant
            for base_name, base in bases.items()
            for name, variant in build_variants(base).items()
        }
