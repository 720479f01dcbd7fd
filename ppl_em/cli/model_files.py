"""Find, load and call model files."""

import ast
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from difflib import get_close_matches
from importlib import import_module, resources, util
from pathlib import Path
from types import ModuleType
from typing import Any

from ppl_em.errors import DataError, ModelError


@dataclass(frozen=True)
class ModelFile:
    name: str
    module: ModuleType

    @property
    def path(self) -> str:
        return str(self.module.__file__)

    @property
    def options(self) -> list[inspect.Parameter]:
        with running(self.path):
            return _keywords(self.module.model, skip=1)

    def example(self, options: dict[str, Any]) -> Any:
        """The file's example data, given those of the model's options that `example` takes too."""
        if not hasattr(self.module, "example"):
            raise DataError("This model file has no `example()` data. Give it a table with `--data FILE`.")
        with running(self.path):
            wanted = {option.name for option in _keywords(self.module.example, skip=0)}
            return self.module.example(**{name: value for name, value in options.items() if name in wanted})


def _keywords(function: Callable[..., Any], skip: int) -> list[inspect.Parameter]:
    parameters = list(inspect.signature(function, eval_str=True).parameters.values())[skip:]
    return [p for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)]


def catalogue() -> dict[str, str]:
    """The first line of each shipped model's docstring. The files are parsed, not imported, so this is quick."""
    files = sorted(resources.files("ppl_em.models").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".py"): (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]
        for file in files
        if file.name.endswith(".py") and not file.name.startswith("_")
    }


@contextmanager
def running(module_path: str) -> Iterator[None]:
    """Report an exception in a model file with its line, and keep what the file prints out of the results."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (ModelError, DataError):
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == module_path]
        where = f"{Path(module_path).name}{f', line {lines[-1]}' if lines else ''}"
        raise ModelError(f"The model file failed ({where}): {type(error).__name__}: {error}") from error


def load(name: str) -> ModelFile:
    shipped, path = catalogue(), Path(name).resolve()
    if name in shipped:
        return ModelFile(name, import_module(f"ppl_em.models.{name}"))
    if (
        not path.is_file()
        or (spec := util.spec_from_file_location(f"ppl_em_user_{path.stem}", path)) is None
        or spec.loader is None
    ):
        known = [*shipped, *map(str, Path(name).parent.glob("*.py"))]
        guess = "".join(f" Did you mean `{close}`?" for close in get_close_matches(name, known, 1))
        raise ModelError(
            f"`{name}` is neither a shipped model nor a Python file.{guess} `ppl-em list` shows the models."
        )
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    # As for a script, modules beside the file can be imported.
    sys.path.append(str(path.parent))
    with running(str(path)):
        spec.loader.exec_module(module)
    if not callable(getattr(module, "model", None)):
        raise ModelError(f"{path.name} defines no function `model`. Add `def model(data): ...`, returning a pm.Model.")
    # A worker process could not import the file by this name.
    import_module("cloudpickle").register_pickle_by_value(module)
    return ModelFile(path.stem, module)
