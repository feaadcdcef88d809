"""`pictrace evaluate`: accuracy on a directory of the user's images, without a store."""

from app.cli.evaluate import labels, light, match, similar
from app.cli.evaluate.options import DirectoryArgument, JsonOption, ReportOption, SeedOption
from app.cli.evaluate.runner import open_runner, output_results
from app.cli.evaluate.sections import collect_metrics
from app.cli.groups import create_command_group
from app.cli.options import IgnoredOption
from app.cli.output import print_stderr
lazy from indexer.errors import InvalidRequestError

cli = create_command_group(
    """Measure Pictrace's accuracy on your own images.

    It needs no store. For `similar` and `labels`, put each class in its own subdirectory, or add
    a labels.csv with the columns `file` and `labels`. `match` accepts any directory.

    \b
      pictrace evaluate FOLDER --report report     every applicable evaluation, with plots
      pictrace evaluate similar FOLDER --preset all --distance all
      pictrace evaluate match FOLDER --ranking all
      pictrace evaluate labels FOLDER --representation all
    """,
    default="all",
)


@cli.command("all")
def evaluate_all(
    directory: DirectoryArgument,
    seed: SeedOption = 0,
    report_directory: ReportOption = None,
    as_json: JsonOption = False,
    collection: IgnoredOption = None,
    data: IgnoredOption = None,
) -> None:
    """Run every evaluation that applies to the directory. This is the default."""
    with open_runner(directory, report_directory) as runner:
        sections = [match.build_section(runner, match.build_variants(), seed=seed)]
        for name, module in ("similar", similar), ("labels", labels):
            try:
                sections.append(module.build_section(runner, module.build_variants(), seed=seed))
            except InvalidRequestError as error:
                print_stderr(f"Skipped `{name}`. {error}")
    output_results(sections, report_directory, collect_metrics(sections) if as_json else None)


cli.command("match")(match.evaluate_match)
cli.command("similar")(similar.evaluate_similar)
cli.command("labels")(labels.evaluate_labels)
cli.command("light")(light.evaluate_light)
