"""Show the codelets, their parameters and the named layers."""

import argparse

from profile_codelet.drivers import arguments, output

EXAMPLE = """
profile-codelet list
profile-codelet list cache_block_conv_bp --layer vgg16.conv3_2
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "codelet",
        nargs="?",
        metavar="CODELET",
        help="only this one, with its defaults for the shape given; FILE.py:NAME works too",
    )
    arguments.add_request_options(parser)
    output.add_output_option(parser)


def run(args: argparse.Namespace) -> int:
    from profile_codelet.codelets.layers import LAYERS
    from profile_codelet.codelets.registry import all_codelets, find_codelet
    from profile_codelet.drivers.catalogue import catalogue

    output.check_document_outputs(args.output)
    codelets = [find_codelet(args.codelet)] if args.codelet else all_codelets()
    request = arguments.request_of(args, 1, {})
    output.deliver_document(
        catalogue(codelets, request, {} if args.codelet else LAYERS), args.output
    )
    return 0
