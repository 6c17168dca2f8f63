"""Reading and writing the value at a contract's JMESPath."""

from typing import Any

import jmespath

from shadow.expressions import ExpressionError, compile_expression


def read(path: str, holder: object) -> Any:
    """The value at the path, or `None` if the path cannot be evaluated."""
    try:
        return compile_expression(path)(holder)
    except ExpressionError:
        return None


def write(path: str, holder: dict[str, Any], value: object) -> None:
    """Set the value at the path. If the path computes its value nothing changes, so the caller must check."""
    steps = _steps(jmespath.compile(path).parsed)
    if steps and None not in steps and isinstance(steps[0], str):
        holder.update(_with(holder, steps, value))


def _steps(node: Any) -> list[str | int | None]:
    """Keys and indexes, with `None` for whatever is neither."""
    inner = [_steps(child) for child in node["children"] if isinstance(child, dict)]
    match node["type"]:
        case "field" | "index":
            return [node["value"]]
        case "projection":
            return [*inner[0], 0, *inner[1]]
        case "subexpression" | "index_expression" | "flatten" | "identity":
            return [step for steps in inner for step in steps]
    return [None]


def _with(holder: Any, steps: list[Any], value: object) -> Any:
    if not steps:
        return value
    step, *rest = steps
    if isinstance(step, str):
        keys = holder if isinstance(holder, dict) else {}
        return keys | {step: _with(keys.get(step), rest, value)}
    items = list(holder) if isinstance(holder, list) else []
    items += [None] * (max(step + 1, -step) - len(items))
    items[step] = _with(items[step], rest, value)
    return items
