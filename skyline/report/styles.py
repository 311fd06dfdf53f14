"""How a model looks in every plot: a colour and a marker per family, and base models dashed."""

from typing import NamedTuple

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness. Its
# yellow is too pale for lines, so a darker one stands in.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#333333", "#999933")
_MARKERS = 7  # Not a factor of the palette's length, so pairs repeat only after 56 families.
_INSTRUCT = " Instruct"


class Style(NamedTuple):
    colour: str
    marker: int
    dashed: bool


def model_styles(models: list[str]) -> dict[str, Style]:
    families = list(dict.fromkeys(model.removesuffix(_INSTRUCT) for model in models))
    any_instruct = any(model.endswith(_INSTRUCT) for model in models)
    styles = {}
    for model in models:
        family = families.index(model.removesuffix(_INSTRUCT))
        dashed = any_instruct and not model.endswith(_INSTRUCT)
        styles[model] = Style(COLOURS[family % len(COLOURS)], family % _MARKERS, dashed)
    return styles
