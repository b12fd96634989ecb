"""`doo show`"""

from __future__ import annotations

import sys

import click

from doo.cli import common


@click.command("show")
@click.argument("model")
@click.option("--domain", is_flag=True, help="Print a complete .doo file with the learned rules.")
@click.option(
    "--hypothesis", is_flag=True, help="Print a .doo file with the discovered hypothesis space."
)
@click.option("--out", metavar="FILE", help="Write the text to a file, atomically.")
def show_model(model: str, domain: bool, hypothesis: bool, out: str | None) -> None:
    """Print MODEL's rules as .doo text, and as comments what it does not know.

    With --domain, the unknown cases are rules too, so the file predicts what MODEL does.
    With --hypothesis, the file imports MODEL's domain, and learns without discovery.
    """
    from doo.dsl.support.file_types import GENERATED_DOO, add_checksum_comment
    from doo.dsl.support.files import check_output_path, write_text
    from doo.interpreter.formats.model_files import load_model

    if domain and hypothesis:
        raise click.UsageError("give --domain or --hypothesis, not both")
    if out is not None:
        check_output_path(out, GENERATED_DOO)
    learned = load_model(model)
    is_whole_file = domain or hypothesis
    if is_whole_file:
        from doo.interpreter.rule_extraction import domain_text

        text = (
            domain_text.format_learned_domain(learned)
            if domain
            else domain_text.format_discovered_hypothesis(learned)
        )
    else:
        text = f"{learned}\n"
    if is_whole_file or out is not None:
        text = add_checksum_comment(text)
    if out is not None:
        write_text(out, text, GENERATED_DOO)
    elif is_whole_file and not sys.stdout.isatty():  # a map may need non-printable symbols
        click.echo(text.encode(), nl=False)
    else:
        common.print_text(text.removesuffix("\n"))
