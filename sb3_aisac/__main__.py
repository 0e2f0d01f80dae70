"""``python -m sb3_aisac``: the study command, and the zoo's commands for installs that skip the import hook."""

import argparse
import runpy
import signal
import sys

from sb3_aisac import register

COMMANDS = {
    "train": "rl_zoo3.train",
    "enjoy": "rl_zoo3.enjoy",
    "study": "sb3_aisac.study.command",
    "report": "sb3_aisac.study.report",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sb3_aisac", description="Run COMMAND --help for its options.")
    parser.add_argument("command", choices=COMMANDS)
    command = parser.parse_args(sys.argv[1:2]).command
    del sys.argv[1]
    try:
        register()
        runpy.run_module(COMMANDS[command], run_name="__main__")
    except KeyboardInterrupt:
        parser.exit(128 + signal.SIGINT, "Stopped by SIGINT.\n")


if __name__ == "__main__":
    main()
