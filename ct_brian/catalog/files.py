"""Finds and reads model and experiment files. Imports nothing heavy, so that `list` and `show` answer at once."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ct_brian.errors import NOT_UTF8, InputError, did_you_mean

Kind = Literal["experiment", "rule", "neuron", "world"]

FORMAT = 1
MAX_FILE_BYTES = 1_000_000
FOLDERS: dict[Kind, str] = {
    "experiment": "experiments",
    "rule": "models/rules",
    "neuron": "models/neurons",
    "world": "models/worlds",
}


def shipped(kind: Kind) -> dict[str, Path]:
    """The files of one kind that come with the package, by name."""
    package = Path(__file__).resolve().parents[1]
    root = package / "_data" if (package / "_data").is_dir() else package.parent
    return {path.stem: path for path in sorted((root / FOLDERS[kind]).glob("*.toml"), key=lambda path: path.stem)}


def find(name_or_path: str | Path, *kinds: Kind, folder: Path = Path()) -> Path:
    """The shipped file of that name, or else the user's file, relative to `folder`."""
    known = {name: path for kind in kinds for name, path in shipped(kind).items()}
    name = str(name_or_path)
    if isinstance(name_or_path, str) and name in known:
        return known[name]
    path = folder / Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix == ".toml" or len(Path(name).parts) > 1:
        raise InputError(f"{path}: no such file.")
    for other in FOLDERS.keys() - set(kinds):
        if name in shipped(other):
            raise InputError(f"'{name}' is one of the {other}s, not of the {kinds[0]}s.")
    suffixes = (".toml", ".py") if "experiment" in kinds else (".toml",)
    own = sorted(file.name for suffix in suffixes for file in folder.glob(f"*{suffix}"))
    meant = next((file for file in own if Path(file).stem == name), name)
    nearest = did_you_mean(meant, [*known, *own])
    what = " or ".join(kinds) if len(kinds) < len(FOLDERS) else "experiment or model"
    raise InputError(f"No {what} is named '{name}'.{nearest} 'ct-brian list' shows those that ship.")


def flattened(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one, with dotted keys: TOML reads `lag.tau = 1` as a table `lag`."""
    flat: dict[str, Any] = {}
    for key, value in tables.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a model or experiment file, in a format that this version reads."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than {MAX_FILE_BYTES:,} bytes, so not a model or experiment file.")
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: {NOT_UTF8}") from error
    except RecursionError as error:
        raise InputError(f"{path}: its lists or tables are nested too deeply.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path}: not valid TOML: {error}. Text and quantities go in quotes, as in tau = "20 ms".'
        ) from error
    version = content.pop("format", FORMAT)
    if version != FORMAT:
        raise InputError(f"{path}, format: this version of ct_brian reads format {FORMAT}, not {version!r}.")
    return content
