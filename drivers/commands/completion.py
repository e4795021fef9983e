"""Print the script that makes a shell complete commands, codelets and flags."""

import argparse

EXAMPLE = """
eval "$(profile-codelet completion bash)"
profile-codelet completion fish | source
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(args: argparse.Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["profile-codelet"], shell=args.shell))
    return 0
