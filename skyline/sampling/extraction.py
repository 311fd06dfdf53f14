"""From a model's output to its program, by LiveCodeBench's rule."""

FENCE = "```"


def extract_code(output: str, chat: bool) -> str:
    """Chat: the lines between the last two that hold a fence, else nothing. Base: all of it."""
    if not chat:
        return output.strip()
    lines = output.split("\n")
    fences = [number for number, line in enumerate(lines) if FENCE in line]
    return "\n".join(lines[fences[-2] + 1 : fences[-1]]) if len(fences) >= 2 else ""
