"""Say what this machine allows, and how to fix what it doesn't."""

import argparse

from profile_codelet.drivers import output

EXAMPLE = "profile-codelet doctor -o machine.md"


def configure(parser: argparse.ArgumentParser) -> None:
    output.add_output_option(parser)


def run(args: argparse.Namespace) -> int:
    from profile_codelet.drivers.checkup import checkup
    from profile_codelet.reports.documents.doctor import checkup_document

    output.check_document_outputs(args.output)
    output.deliver_document(checkup_document(checkup()), args.output)
    return 0
