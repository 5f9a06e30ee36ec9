"""The stubs, the docstrings and the manual agree with the code."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import plimsoll as pl
from plimsoll import _core

MANUAL = (Path(__file__).resolve().parents[2] / "docs" / "python.md").read_text()


def signature(function):
    parameters = [
        (each.arg, "None" in ast.unparse(each.annotation).split(" | "))
        for each in function.args.args
        if each.arg != "self"
    ]
    return parameters, ast.unparse(function.returns) == "None"


def bound_signature(function):
    [(text, *_)] = function.__nb_signature__
    return signature(ast.parse(text + ": ...").body[0])


def test_the_stub_has_the_extensions_names_and_parameters():
    def stubbed(scope):
        nodes = (node for node in scope.body if isinstance(node, ast.ClassDef | ast.FunctionDef))
        return {
            node.name: stubbed(node) if isinstance(node, ast.ClassDef) else signature(node) for node in nodes
        }

    def bound(scope):
        members = (
            (name, each)
            for name, each in vars(scope).items()
            if inspect.isclass(each) or hasattr(each, "__nb_signature__")
        )
        return {
            name: bound(each) if inspect.isclass(each) else bound_signature(each) for name, each in members
        }

    assert stubbed(ast.parse(Path(pl.__file__).with_name("_core.pyi").read_text())) == bound(_core)


@pytest.mark.parametrize("name", pl.__all__)
def test_all_that_is_public_is_described(name):
    assert re.search(rf"\b{name}\b", MANUAL)
    value = getattr(pl, name)
    assert value.__doc__ or value is pl.MemoryKind
    for key, member in vars(value).items() if inspect.isclass(value) else ():
        if key[0] != "_" and isinstance(member, property | staticmethod | classmethod | type(signature)):
            assert member.__doc__, key


def members_of(struct):
    headers = "".join(path.read_text() for path in (pl.include_dir() / "plimsoll").glob("*.hpp"))
    body = re.search(rf"^struct {struct} {{(.*?)^}};", headers, re.M | re.S)[1]
    return re.findall(r"^  (?:const )?[\w:<>*]+ (\w+)(?: = .*|{.*})?;", body, re.M)


@pytest.mark.parametrize(
    "record",
    [
        pl.AllocateOptions,
        pl.Statistics,
        pl.DeviceInfo,
        pl.Holder,
        pl.Shortage,
        pl.BufferStatistics,
        pl.Plan,
        pl.PlanBuffer,
        pl.PlanProgress,
    ],
)
def test_records_have_the_fields_of_the_cpp_structs(record):
    assert members_of(record.__name__) == list(record.__annotations__)


def test_the_error_codes_are_those_of_cpp():
    header = (pl.include_dir() / "plimsoll" / "error.hpp").read_text()
    assert re.findall(r"^  (\w+) = (\d+),", header, re.M) == [
        (code.name.lower(), str(code.value)) for code in pl.ErrorCode
    ]


def examples(*, on_gpu):
    blocks = re.findall(r"```python\n(.*?)```", MANUAL, re.S)
    return [block for block in blocks if ('"cuda:0"' in block) == on_gpu and "import dpnp" not in block]


@pytest.mark.parametrize("example", examples(on_gpu=False), ids=lambda text: "example")
def test_the_manuals_examples_run(python, example):
    python(example)


@pytest.mark.gpu
@pytest.mark.parametrize("example", examples(on_gpu=True), ids=lambda text: "example")
def test_the_manuals_examples_run_on_a_gpu(cuda, python, example):
    python(example)
