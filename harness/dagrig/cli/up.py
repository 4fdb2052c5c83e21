"""`dagrig up`"""

import argparse

from dagrig.cli import options

EXAMPLES = """examples:
  dagrig up                                     Postgres, MongoDB, SFTP and every other server in [tool.dagrig]
  dagrig up postgres --sql schema.sql --load customers=customers.csv
  dagrig up mongo sftp:partner --load shop.brands=brands.jsonl --sftp sftp:partner:/in/a.csv=a.csv"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("services", nargs="*", metavar="SERVICE", help="start only these, and those that are seeded")
    options.add_backend(parser)
    options.add_seeds(parser, for_a_run=False)


def main(args: argparse.Namespace) -> int:
    from dagrig.report.terminal import Terminal
    from dagrig.session import Session
    from dagrig.simulate.holding import hold, start

    terminal = Terminal()
    with Session(options.settings_for(args, needs_dags=False)) as session, session.rig() as rig:
        with terminal.working("Starting the servers"):
            start(session, args.services, terminal)
            for seed in options.seeds_for(args):
                seed(rig)
        hold(session, terminal)
    return 0
