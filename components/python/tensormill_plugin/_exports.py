"""Puts a plugin's modules where componentize-py looks for a component's exports."""

import inspect
import sys
import traceback
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from . import _sandbox
from ._sandbox import Call
from ._transform import Refusal

# componentize-py generates these as it builds the plugin.
log: Any = import_module("wit_world.imports.log")
types: Any = import_module("wit_world.imports.types")
Err: Any = import_module("componentize_py_types").Err

# A plugin's `str.encode` may ask for these, and nothing can be imported later.
for _codec in ("ascii", "latin_1", "unicode_escape", "utf_8_sig", "utf_16"):
    import_module(f"encodings.{_codec}")


def export(roles: list[str]) -> dict[str, type]:
    """The class of each role's interface, by name. The role's module is `plugin.ROLE`."""
    _sandbox.install()
    sys.stdout = sys.stderr = _sandbox.Log(log.write)
    try:
        return dict(map(_export, roles))
    except BaseException:
        sys.stderr = sys.__stderr__
        raise


def _export(role: str) -> tuple[str, type]:
    own: Any = import_module(f"plugin.{role}")
    if role == "transform":
        role, own = "packed_transform", import_module("._packed", __package__).implementation(own)
    # The standard library has a `statistics` too.
    home = (
        import_module(role) if find_spec(role) else sys.modules.setdefault(role, ModuleType(role))
    )
    for name, protocol in vars(import_module(f"wit_world.exports.{role}")).items():
        if inspect.isabstract(protocol):
            resource = getattr(own, name)
            for method in protocol.__abstractmethods__:
                _guard_method(resource, method)
            setattr(home, name, resource)
    name = role.title().replace("_", "")
    functions = getattr(import_module("wit_world.exports"), name).__abstractmethods__
    return name, type(name, (), {it: staticmethod(_guarded(getattr(own, it))) for it in functions})


def _guard_method(resource: type, name: str) -> None:
    is_static = isinstance(inspect.getattr_static(resource, name), classmethod | staticmethod)
    guarded = _guarded(getattr(resource, name))
    setattr(resource, name, staticmethod(guarded) if is_static else guarded)


def _guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Has a refusal reach the user as one, and any other exception with its place."""

    def guarded(*arguments: Any) -> Any:
        if Call.is_running:
            return function(*arguments)
        Call.is_running, Call.has_seeded = True, False
        try:
            return function(*arguments)
        except Refusal as refusal:
            raise Err(types.Error(refusal.field, str(refusal))) from None
        except Err:
            raise
        except BaseException as error:
            log.panicking(_explained(error))
            raise
        finally:
            Call.is_running = False

    return guarded


def _explained(error: BaseException) -> str:
    frames = [
        (it.f_globals["__name__"], line) for it, line in traceback.walk_tb(error.__traceback__)
    ]
    own = [
        f"{name.replace('.', '/')}.py:{line}" for name, line in frames if name.startswith("plugin.")
    ]
    notes = "".join(f"; {note}" for note in getattr(error, "__notes__", ()))
    return f"{type(error).__name__}: {error}{notes}" + "".join(f" ({it})" for it in own[-1:])
