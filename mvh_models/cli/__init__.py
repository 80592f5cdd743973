"""The `mvh` command. Heavy libraries are imported only after the settings have been checked."""

import atexit
import gc
import os
import sys
from importlib import import_module

from mvh_models.errors import DivergedError, UserError

COMMANDS = {
    "train": "Train, fine-tune or resume a model",
    "infer": "Run a model on your input",
    "evaluate": "Score a model, or another method's pictures, on held-out outfits",
    "study": "Run one of the paper's tables as a series of runs, and write it beside the paper's figures",
    "view": "Look at a capture, a run or a result in the browser",
    "models": "List the models and the weights that have a name",
    "download": "Get weights by name, or all that a training command needs, for use offline",
    "export": "Write a model folder with its card, or push it to Hugging Face",
    "synth": "Make procedural people, with all their labels, in the layout of MVHumanNet++",
    "check": "Find faults in a capture or a dataset; exits with status 1 if there are any",
    "prepare": "Cache a dataset's crops at training size, which training then reads by itself",
    "calibrate": "Calibrate a rig from videos of a ChArUco board",
    "annotate": "Turn a rig's videos into a capture that trains",
    "depth": "Make depth maps for captures that have none",
    "doctor": "Show devices, renderer and body files, and what to do about each gap",
}
HELP_FLAGS = ("--help", "-h")

atexit.register(gc.freeze)  # Or the last collection spends half a second on the libraries' objects.


def _dispatch(words: list[str]) -> int:
    if not words or words[0] in HELP_FLAGS:
        rows = "".join(f"\n  {name:<11}{summary}" for name, summary in COMMANDS.items())
        print(f"usage: mvh COMMAND [key=value ...] [--help]\n{rows}")
        return 0
    name, *rest = words
    if name not in COMMANDS:
        raise UserError(f"There is no command {name!r}. Choose from {', '.join(COMMANDS)}.")
    from mvh_models.config import parse_words

    command = import_module(f"mvh_models.cli.{name}")
    given = [word for word in rest if word not in HELP_FLAGS]
    positional = getattr(command, "POSITIONAL", None)
    if positional and given and ("=" not in given[0] or os.path.exists(given[0])) and not given[0].startswith("-"):  # noqa: PTH110
        given[0] = f"{positional}={given[0]}"
    typed = parse_words(given)
    if any(word in HELP_FLAGS for word in rest):
        usage = f"{name} [{positional.upper()}]" if positional else name
        print(f"usage: mvh {usage} [key=value ...]\n\n{COMMANDS[name]}.\n\n{command.describe(typed)}")
        return 0
    return command.run(typed)


def main(words: list[str] | None = None) -> int:
    """Exit status: 2 for a mistake in settings or files, 1 for a run that failed."""
    try:
        return _dispatch(sys.argv[1:] if words is None else words)
    except UserError as error:
        status, message = 2, str(error)
    except DivergedError as error:
        status, message = 1, str(error)
    except OSError as error:
        status, message = 2, f"{error}. Check the path, its permissions and the free space."
    except KeyboardInterrupt:
        status, message = 130, "Interrupted."
    print(f"error: {message}", file=sys.stderr)
    return status
