"""Imports what `langgraph.json` names, as `langgraph dev` does."""

import hashlib
import importlib
import importlib.util
import json
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from .start import WAY_OUT

ENGINE = Path(__file__).parents[1]


class LoadError(Exception):
    """Its message is shown to the user as it is."""


class Project:
    def __init__(self, manifest: str) -> None:
        self._folder = Path(manifest).parent.resolve()
        dependencies = json.loads(Path(manifest).read_text("utf-8-sig")).get("dependencies") or []
        local = [(self._folder / each).resolve() for each in dependencies if str(each).startswith(".")]
        self._roots = [self._folder, *filter(Path.is_dir, local)]
        #: The top packages of what the manifest names. They are the project's own wherever they are installed.
        self._packages: set[str] = set()
        #: Files that may have failed to load, and so have no module.
        self._tried: set[Path] = set()
        for root in self._roots:
            add_to_path(root)

    def load(self, reference: str) -> Any:
        """`reference` is "./file.py:name" or "package.module:name"."""
        place, colon, name = reference.rpartition(":")
        if not colon:
            raise LoadError(f'"{reference}" in langgraph.json must name a variable, as in "{reference}:graph".')
        try:
            module = (
                self._import_file(self._folder / place) if place.endswith(".py") else importlib.import_module(place)
            )
        except LoadError:
            raise
        except BaseException as error:
            raise LoadError(self.explain(f"Cannot load {place}", error)) from error
        self._packages.add(module.__name__.partition(".")[0])
        if not hasattr(module, name):
            raise LoadError(f'Cannot load {place}: it has no variable "{name}".')
        return getattr(module, name)

    def explain(self, what: str, error: BaseException) -> str:
        """What has failed, the user's own part of the traceback, and the way out if there is one."""
        report = traceback.TracebackException.from_exception(error)
        frames = [
            each
            for each in report.stack
            if not each.filename.startswith((str(ENGINE), "<frozen", importlib.__path__[0]))
        ]
        report.stack = traceback.StackSummary.from_list(frames)
        self._tried |= {Path(each.filename) for each in frames} | {Path(getattr(error, "filename", None) or "")}
        text = f"{what}:\n{''.join(report.format()).rstrip()}"
        if not isinstance(error, ModuleNotFoundError):
            return text
        return f"{text}\nThe interpreter is {sys.executable}. {WAY_OUT}"

    def files(self) -> list[Path]:
        """The project's own files that have been loaded."""
        found = {path for path in self._tried if self._is_own(path)}
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and (name.partition(".")[0] in self._packages or self._is_own(Path(file))):
                found.add(Path(file))
        return sorted(found)

    def _is_own(self, path: Path) -> bool:
        text = str(path)
        if "site-packages" in text or "dist-packages" in text or text.startswith(str(ENGINE)):
            return False
        return any(text.startswith(str(root / "_")[:-1]) for root in self._roots)

    def _import_file(self, given: Path) -> ModuleType:
        """A stored object names its class by module, so a file's module has the same name wherever the project lies."""
        path = given.resolve()
        self._tried.add(path)
        if not path.is_file():
            raise LoadError(f"The file {path} does not exist.")
        root = path.parent
        while (root / "__init__.py").exists():
            root = root.parent
        if root == path.parent and path.is_relative_to(self._folder) and "." not in str(root.relative_to(self._folder)):
            root = self._folder
        parts = [*path.relative_to(root).parent.parts, *([] if path.stem == "__init__" else [path.stem])]
        add_to_path(root)
        top = importlib.util.find_spec(parts[0]) if "." not in parts[0] else None
        places = [*(top.submodule_search_locations or [top.origin or ""])] if top else []
        if any(Path(place).resolve().parent == root for place in places):
            return importlib.import_module(".".join(parts))
        if len(parts) > 1 and parts[0] not in sys.modules:
            # An installed copy of the project's package must not take the place of its source.
            sys.path.insert(0, str(root))
            return importlib.import_module(".".join(parts))
        return import_apart(f"project_{'_'.join(parts).replace('.', '_')}", path)


def import_apart(name: str, path: Path) -> ModuleType:
    """Imports a file whose own name another module has taken, such as "email.py"."""
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, path)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return sys.modules[name]


def add_to_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def fingerprint_of(files: list[Path]) -> str:
    """Paths are left out of the hash, as they can differ between the pods of one deploy."""
    hashes = sorted(hashlib.sha256(path.read_bytes()).digest() for path in files if path.is_file())
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:16]
