"""What a Python program can import from a checkout. This runs as a script, to import that copy."""

import importlib
import inspect
import json
import subprocess
import symtable
import sys
import typing

MODULES = "client", "errors", "replies"


def describe(checkout, module, names=()):
    """The facts of the given names in one of MODULES; by default, of every name that it defines."""
    command = [sys.executable, "-I", "-B", __file__, checkout, f"ebph.{module}", *names]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"ebph.{module}: {result.stderr.splitlines()[-1]}"
    return json.loads(result.stdout)


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    for place, each in enumerate((each for each in parameters if each.name != "self"), 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield "*" if each.kind is each.VAR_POSITIONAL else "**"
            continue
        if each.kind is not each.KEYWORD_ONLY:
            yield f"argument {place} is {each.name}"
        if each.kind is not each.POSITIONAL_ONLY:
            yield f"keyword {each.name}"
        if each.default is each.empty:
            yield f"needs {each.name}"
        else:
            yield f"{each.name} = {each.default!r}"


def _subjects(name, value):
    if typing.is_typeddict(value):
        yield name, typing.get_type_hints(value)
    elif inspect.isclass(value) and issubclass(value, Exception):
        bases = [f"inherits {base.__name__}" for base in value.__mro__[1:-2]]
        attributes = [f"attribute {each}" for each in vars(value("message"))]
        yield name, [f"exit_status = {value.exit_status}", *bases, *attributes, *_parameters(value)]
    elif inspect.isclass(value):
        yield name, _parameters(value)
        for method, function in inspect.getmembers(value, inspect.isfunction):
            if not method.startswith("_"):
                yield f"{name}.{method}", _parameters(function)
    else:
        yield name, _parameters(value) if inspect.isfunction(value) else []


def _defined_names(module):
    """The public names in a module's `__all__`, or else those that it defines itself."""
    if hasattr(module, "__all__"):
        return module.__all__
    symbols = symtable.symtable(inspect.getsource(module), module.__file__, "exec").get_symbols()
    names = [each.get_name() for each in symbols if each.is_assigned()]
    return [name for name in names if not name.startswith("_")]


def _main(checkout, module_name, *names):
    sys.path.insert(0, checkout)
    module = importlib.import_module(module_name)
    assert module.__file__.startswith(checkout), f"{module} is not from the checkout"
    found = {}
    for name in names or _defined_names(module):
        if hasattr(module, name):
            subjects = _subjects(f"{module_name}.{name}", getattr(module, name))
            found |= {subject: list(facts) for subject, facts in subjects}
    print(json.dumps(found))


if __name__ == "__main__":
    _main(*sys.argv[1:])
