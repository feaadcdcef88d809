"""`pictrace search` and `pictrace compare`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from app.cli.exit_handling import ExitCode
from app.cli.opening import open_engine
from app.cli.options import (
    DEFAULT_COLLECTION,
    CollectionOption,
    DataOption,
    IgnoredOption,
    JsonOption,
    drop_none_values,
)
from app.cli.output import print_json
from app.cli.queries import Query, QueryFilesArgument, QueryIdsOption, QueryKeysOption, QuerySet
from app.cli.search_reports import print_comparison, print_search_result
from app.cli.selection import (
    FilterOption,
    LabeledOption,
    PredictedOption,
    PrefixOption,
    build_filter,
)
lazy from app.schemas import search as schemas
lazy from indexer.search.options import SearchOptions, parse_region, parse_relations

# These repeat the indexer's types, whose import would slow `--help`. A test compares them.
SearchMode = Literal["auto", "match", "similar"]
Ranking = Literal["verified", "votes", "semilocal", "bayes", "bayes_unmatched", "bayes_semilocal"]
Distance = Literal["ls", "l1", "l2"]


def search_collection(
    paths: QueryFilesArgument = None,
    keys: QueryKeysOption = None,
    image_ids: QueryIdsOption = None,
    mode: Annotated[
        SearchMode,
        Option(help="match: the query's source. similar: similar images. auto: both."),
    ] = "auto",
    limit: Annotated[
        int, Option("--limit", "-n", metavar="N", min=1, max=1000, help="Hits to show.")
    ] = 20,
    offset: Annotated[int, Option(metavar="N", min=0, max=10_000, help="Hits to skip.")] = 0,
    region: Annotated[
        str | None,
        Option(metavar="X,Y,W,H", help="Search with this region of the query, in pixels."),
    ] = None,
    page: Annotated[
        int, Option(metavar="N", min=1, max=1_000_000, help="The page number within the query.")
    ] = 1,
    prefix: PrefixOption = None,
    label: LabeledOption = None,
    predicted_label: PredictedOption = None,
    filter_json: FilterOption = None,
    group_by: Annotated[
        str | None,
        Option(metavar="FIELD", help="One hit per value of a field, such as metadata.sku."),
    ] = None,
    min_probability: Annotated[
        float | None, Option(metavar="P", min=0, max=1, help="Omit less probable matches.")
    ] = None,
    min_overlap: Annotated[
        float | None,
        Option(
            metavar="FRACTION", min=0, max=1, help="The fraction of each image a match must cover."
        ),
    ] = None,
    relations: Annotated[
        list[str] | None,
        Option(
            "--relation",
            metavar="NAME",
            help="Only matches with this relation, such as copy or edited. Repeatable.",
        ),
    ] = None,
    ranking: Annotated[
        Ranking,
        Option(
            metavar="RULE",
            help="Instead of verified matches, rank by votes, semilocal, bayes, bayes_unmatched "
            "or bayes_semilocal.",
        ),
    ] = "verified",
    alpha: Annotated[
        float | None,
        Option(
            metavar="FRACTION",
            gt=0,
            lt=1,
            help="For the bayes rules: the fraction of keypoints that are repeated.",
        ),
    ] = None,
    distance: Annotated[
        Distance | None,
        Option(help="Rank similar images by this CMED distance, even if there is a model."),
    ] = None,
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find an image's source, and similar images.

    The query may be a crop, a phone photo, a screenshot or a collage. It is not stored. Matches
    are geometrically verified; similar images are not.

    \b
      pictrace search photo.jpg
      pictrace search --key holiday/17.jpg --mode similar --labelled beach
      pictrace search suspects/*.jpg --mode match --json

    Exits with 1 if there is no hit, for example with --mode match and no match. --json prints one
    line per query.
    """
    queries = QuerySet(paths or [], keys or [], image_ids or [])
    with open_engine(data_directory) as engine:
        options = SearchOptions(
            mode=mode,
            limit=limit,
            offset=offset,
            filter=build_filter(filter_json, prefix, label, predicted_label),
            group_by=group_by,
            region=None if region is None else parse_region(region),
            page=page,
            ranking=ranking,
            distance=distance,
            relation=parse_relations(relations or ()),
            **drop_none_values(
                alpha=alpha, min_probability=min_probability, min_overlap=min_overlap
            ),
        )

        def run_query(query: Query) -> bool:
            result = engine.searcher.search_collection(collection, query, options)
            if as_json:
                print_json(schemas.SearchResult.model_validate(result))
            else:
                print_search_result(result)
            return bool(result.hits)

        queries.run_queries(engine, collection, run_query, as_json=as_json)


def compare_images(
    query_path: Annotated[Path, Argument(metavar="A", help="The query image.")],
    candidate_path: Annotated[Path, Argument(metavar="B", help="The candidate source image.")],
    as_json: JsonOption = False,
    collection: IgnoredOption = None,
    data: IgnoredOption = None,
) -> None:
    """Report how two image files are related.

    It needs no store. Exits with 0 if they match, and with 1 if they do not.
    """
    with (
        query_path.open("rb") as query,
        candidate_path.open("rb") as candidate,
        TemporaryDirectory() as data_directory,
        open_engine(Path(data_directory), create=True, database_url=None, files_url=None) as engine,
    ):
        comparison = engine.searcher.compare_images(query, candidate)
    if as_json:
        print_json(schemas.Comparison.model_validate(comparison))
    else:
        print_comparison(comparison, query_path, candidate_path)
    if comparison.match is None:
        raise Exit(ExitCode.NEGATIVE_RESULT)
