"""The package's public names, as users' programs rely on them.

A released line of names.txt may never go. To add the new ones: python tests/test_names.py > tests/names.txt
"""

import inspect
from pathlib import Path

import tokwise
from tokwise._types import Settings


def parameters(name, function):
    signature = inspect.signature(function).parameters.values()
    for place, parameter in enumerate(each for each in signature if each.name != "self"):
        how = parameter.kind.description + (f" {place}" if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else "")
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{name}({parameter.name}{default}): {how}"


def members(name, kind):
    yield from (
        f"{name} is a {base.__name__}" for base in kind.__mro__[1:] if base.__name__ not in ("object", "Record")
    )
    yield from (f"{name}.{field}" for field in inspect.get_annotations(kind) if not field.startswith("_"))
    for member, value in vars(kind).items():
        if not member.startswith("_") or (member.startswith("__") and inspect.isfunction(value)):
            yield from names(f"{name}.{member}", getattr(kind, member))


def names(name, value):
    yield name
    if inspect.ismodule(value):
        own = [key for key, each in vars(value).items() if getattr(each, "__module__", None) == value.__name__]
        for member in getattr(value, "__all__", [key for key in own if not key.startswith("_")]):
            yield from names(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value):
        yield from members(name, value)
    elif inspect.isfunction(value) or inspect.ismethod(value):
        yield from parameters(name, value)


def listing():
    settings = [f"**settings: {key}" for key in inspect.get_annotations(Settings)]
    return sorted({*names("tokwise", tokwise), *settings})


def test_no_name_has_gone_and_each_new_one_is_listed():
    listed, now = set((Path(__file__).parent / "names.txt").read_text().splitlines()), set(listing())
    assert not listed - now, "programs that use these would break"
    assert not now - listed, "add these to names.txt"


if __name__ == "__main__":
    print(*listing(), sep="\n")
