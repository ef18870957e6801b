"""The `ct-brian` command. What takes time to import is imported by the command that needs it."""

import ast
import sys
import tomllib
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from ct_brian.catalog.files import FOLDERS, find, read_toml, shipped
from ct_brian.errors import DivergedError, InputError, TasksFailedError, did_you_mean
from ct_brian.runs import registry

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
RESULTS = Path("results")
_RESUME = "The tasks that finished are saved: the same command runs the rest."

app = typer.Typer(
    help="Continuous-time neural simulation on Brian2: causality traces, STDP and dynamic neurons.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class _TakesSettings(TyperCommand):
    """Points from an unknown option, such as `--gap 50ms`, to `--set`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if type(error).__name__ != "NoSuchOption":  # the class is Click's or, in later versions, Typer's own
                raise
            name = vars(error)["option_name"]
            near = did_you_mean(name, [flag for option in self.params for flag in option.opts if flag[0] == "-"])
            hint = f"For a setting or a parameter, write --set {name.lstrip('-').replace('-', '_')}=VALUE"
            raise InputError(f"There is no option {name}.{near} {hint}") from error


def _option(flag: str, metavar: str, help_text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help_text, show_default=False)


Rules = Annotated[
    list[str] | None, _option("--rule", "NAME|FILE", "A rule, or its equation, to run instead. Repeatable.")
]
Neurons = Annotated[list[str] | None, _option("--neuron", "NAME|FILE", "Likewise for a neuron.")]
Settings = Annotated[
    list[str] | None, _option("--set", "KEY=VALUE", "A setting, or a model's parameter as in lag.tau=5ms. Repeatable.")
]
Sweeps = Annotated[list[str] | None, _option("--sweep", "KEY=A,B", "Run each of these values. Repeatable.")]
Seeds = Annotated[int | None, _option("--seeds", "N", "Run the seeds 0 to N - 1.")]
Jobs = Annotated[int | None, _option("--jobs", "N", "The number of processes. All cores by default.")]
Scheduler = Annotated[str | None, _option("--scheduler", "ADDRESS", "Run on this Dask scheduler's workers.")]
Device = Annotated[
    str | None, _option("--device", "DEVICE", "ct_brian (the default), strict, jax, numpy, cython or cpp_standalone.")
]
Out = Annotated[Path | None, _option("--out", "DIR", "The results folder. By default a new one under results/.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ct-brian {version('ct-brian')}")
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """The options that come before a command."""


@app.command("list")
def list_files() -> None:
    """List the experiments and models that ship, and the experiments of other packages."""
    summaries = {
        kind: {name: read_toml(path).get("summary", "") for name, path in shipped(kind).items()} for kind in FOLDERS
    }
    for name, path in registry.shipped_scripts().items():
        summaries["experiment"][name] = str(ast.get_docstring(ast.parse(path.read_bytes()))).partition("\n")[0]
    for name, point in registry.installed().items():
        summaries["experiment"].setdefault(name, f"From the package {point.dist.name}")
    width = max(len(name) for names in summaries.values() for name in names)
    for kind, by_name in summaries.items():
        print(f"{kind.capitalize()}s")
        for name, summary in by_name.items():
            print(f"  {name:<{width}}  {summary}")
        print()
    print("'ct-brian show NAME --out FILE' copies a file, to edit. 'ct-brian run NAME' runs an experiment.")


@app.command()
def show(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name from 'ct-brian list'.")],
    out: Annotated[Path | None, _option("--out", "FILE", "Write it to this new file instead.")] = None,
) -> None:
    """Print the file of an experiment or a model, to copy and edit."""
    content = (registry.shipped_scripts().get(name) or find(name, *FOLDERS)).read_bytes()
    if out is None:
        typer.echo(content, nl=False)
    elif not (out.is_file() and out.read_bytes() == content):
        try:
            with out.open("xb") as file:
                file.write(content)
        except OSError as error:
            raise InputError(f"{out}: {error.strerror}. Choose another name for --out.") from error


@app.command(
    cls=_TakesSettings,
    epilog="\b\nFor example:\n  ct-brian run traces --rule mine.toml --set weight=2 --sweep lag.tau=5ms,20ms",
)
def run(
    experiment: Annotated[
        str, typer.Argument(metavar="NAME|FILE", help="An experiment's name, its TOML or Python file, or its results.")
    ],
    rule: Rules = None,
    neuron: Neurons = None,
    settings: Settings = None,
    sweep: Sweeps = None,
    seeds: Seeds = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    device: Device = None,
    out: Out = None,
) -> None:
    """Run an experiment, and save its table, figures and report."""
    grid = {key: _listed(values) for key, values in _pairs("--sweep", sweep).items()}
    changes = {"rules": rule or None, "neurons": neuron or None, "seeds": seeds, "device": device, "sweep": grid}
    given = _pairs("--set", settings)
    try:
        _run(experiment, {**changes, "settings": given}, jobs, scheduler, out)
    except InputError as error:
        for key in (key for key, value in given.items() if "," in value and f"'{value}'" in str(error)):
            raise InputError(f"{error} To run each value, write --sweep {key}={given[key]}") from error
        raise


@app.command(cls=_TakesSettings)
def infer(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Sampled signals or spike trains; or a Phy folder.")],
    signals: Annotated[str | None, _option("--signals", "NAME,NAME", "The channels to use. All by default.")] = None,
    time: Annotated[str | None, _option("--time", "COLUMN", "The column of the times.")] = None,
    unit: Annotated[str | None, _option("--unit", "COLUMN,COLUMN", "The columns that tell units apart.")] = None,
    trial: Annotated[str | None, _option("--trial", "COLUMN", "The column that tells trials apart.")] = None,
    value: Annotated[str | None, _option("--value", "COLUMN", "The column of a signal's values.")] = None,
    stimuli: Annotated[Path | None, _option("--stimuli", "FILE", "When each stimulus begins, in seconds.")] = None,
    settings: Settings = None,
    rule: Rules = None,
    jobs: Jobs = None,
    out: Out = None,
) -> None:
    """Ask which channels of a recording drive which."""
    named = {
        "file": file,
        "signals": signals,
        "time": time,
        "unit": unit,
        "trial": trial,
        "value": value,
        "stimuli": stimuli,
    }
    given = {**_pairs("--set", settings)} | {key: each for key, each in named.items() if each}
    _run("infer", {"rules": rule or None, "settings": given}, jobs, None, out)


def _run(experiment: str, changes: dict[str, Any], jobs: int | None, scheduler: str | None, out: Path | None) -> None:
    from ct_brian.runs.batch import Workers
    from ct_brian.runs.experiment import run
    from ct_brian.runs.task_list import Changes

    try:
        result = run(experiment, Changes(**changes), Workers(jobs, scheduler), out, inside=RESULTS)
    except KeyboardInterrupt:
        _exit(f"Interrupted. {_RESUME}", INTERRUPTED)
    except OSError as error:
        _exit(f"Error: {error}. {_RESUME}", FAILED)
    resumed = f" ({result.resumed} of its tasks had finished before)" if result.resumed else ""
    assert result.folder
    print(f"{result}\n\nReport: {result.folder / 'report.html'}{resumed}")
    if result.failure_summary:
        _exit(f"{result.failure_summary}\n{result.folder / 'failures.csv'} lists them.", FAILED)


def _pairs(flag: str, items: list[str] | None) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for item in items or ():
        key, equals, value = (part.strip() for part in item.partition("="))
        if not key or not equals:
            raise InputError(f"{flag} takes KEY=VALUE, not '{item}'.")
        if pairs.get(key, value) != value:
            raise InputError(f"{flag} has '{key}' twice. Give it once, with any list between commas.")
        pairs[key] = value
    return pairs


def _listed(values: str) -> list[Any]:
    """Values between commas, or a TOML list, which can hold lists."""
    try:
        return tomllib.loads(f"values = [{values.removeprefix('[').removesuffix(']')}]")["values"]
    except tomllib.TOMLDecodeError:
        return [value.strip() for value in values.strip("[]").split(",") if value.strip()]


def _exit(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


def main() -> None:
    """The entry point: a user's mistake is one message and an exit status, never a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # on Windows, a pipe has no Greek letters
    try:
        app(prog_name="ct-brian")
    except InputError as error:
        _exit(f"Error: {error}", BAD_INPUT)
    except (DivergedError, TasksFailedError) as error:
        _exit(f"Error: {error}", FAILED)
