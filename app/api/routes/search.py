"""Routes that search, compare and preview query images."""

from typing import Annotated

from fastapi import APIRouter, File, Response, UploadFile
from pydantic import Field, field_validator
from starlette.concurrency import run_in_threadpool

from app.api.parameters import (
    FILTER_HELP,
    CollectionName,
    EngineDependency,
    Omitted,
    PictureForm,
    define_optional_field,
)
from app.schemas.base import RequestModel
from app.schemas.search import Comparison, SearchResult
from indexer.index.vectors import Distance
from indexer.matching.relations import Relation
from indexer.search.options import (
    MAX_LIMIT,
    MAX_OFFSET,
    Ranking,
    SearchMode,
    SearchOptions,
    parse_region,
)

router = APIRouter(tags=["Search"])

_DEFAULTS = SearchOptions()


class SearchForm(PictureForm):
    mode: SearchMode = _DEFAULTS.mode
    """`match`: where it comes from. `similar`: what looks like it. `auto`: both, in that order."""
    limit: int = Field(_DEFAULTS.limit, ge=1, le=MAX_LIMIT)
    offset: int = Field(_DEFAULTS.offset, ge=0, le=MAX_OFFSET)
    filter: str | Omitted = define_optional_field(FILTER_HELP)
    group_by: str | Omitted = define_optional_field(
        "One hit for each value of a field, such as `metadata.sku`."
    )
    region: str | Omitted = define_optional_field(
        "Search with part of the query: `x,y,width,height` in pixels."
    )
    page: int = Field(_DEFAULTS.page, ge=1, le=1_000_000)
    """Which page of the query to search with."""
    ranking: Ranking = _DEFAULTS.ranking
    """Any but `verified` is one of the voting paper's rules: its hits have no `match`."""
    alpha: float = Field(_DEFAULTS.alpha, gt=0, lt=1)
    """For the `bayes` rankings: the repeatability of keypoints."""
    distance: Distance | Omitted = define_optional_field(
        "Rank similar images by CMED, even where there is a model."
    )
    min_probability: float = Field(_DEFAULTS.min_probability, ge=0, le=1)
    min_overlap: float = Field(_DEFAULTS.min_overlap, ge=0, le=1)
    """The minimum fraction of both the query and the stored image that a match must cover."""
    relation: list[Relation] | Omitted = Field(
        None, description="Return only matches with these relations. Repeatable.", examples=[[]]
    )

    @field_validator("relation", mode="before")
    @classmethod
    def _drop_empty_relations(cls, value: object) -> object:
        """/docs sends one empty string for an untouched list."""
        return [name for name in value if name != ""] if isinstance(value, list) else value

    def to_options(self) -> SearchOptions:
        fields = self.model_dump(exclude={"file", "image_id", "region", "relation"})
        region = parse_region(self.region) if self.region else None
        return SearchOptions(**fields, region=region, relation=frozenset(self.relation or ()))


class CompareForm(RequestModel):
    a: UploadFile = Field(description="Taken as the query.")
    b: UploadFile = Field(description="Taken as the stored image.")


class PreviewForm(RequestModel):
    file: UploadFile = Field(description="The image, in any common format.")
    page: int = Field(1, ge=1, le=1_000_000)


@router.post(
    "/collections/{name}/search",
    name="search",
    summary="Find an image's source, and what looks like it",
)
async def search_collection(
    engine: EngineDependency, name: CollectionName, form: Annotated[SearchForm, File()]
) -> SearchResult:
    """Choose a `file` and leave the rest as it is. The query is not kept.

    Coordinates are pixels of the full-size upright images. `homography` maps the query to the
    stored image, and `polygon` is the query's outline there.
    """
    # A plain `def` would use the thread pool a second time, to validate the response.
    result = await run_in_threadpool(
        engine.searcher.search_collection, name, form.get_query(), form.to_options()
    )
    return SearchResult.model_validate(result)


@router.post("/compare", name="compare", summary="Compare two images")
def compare_images(engine: EngineDependency, form: Annotated[CompareForm, File()]) -> Comparison:
    return Comparison.model_validate(engine.searcher.compare_images(form.a.file, form.b.file))


@router.post(
    "/preview",
    summary="Turn a query into a small JPEG",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
def preview_query(engine: EngineDependency, form: Annotated[PreviewForm, File()]) -> Response:
    """For formats that a browser cannot show, such as HEIC and TIFF. The image is not kept.

    The headers `Picture-Width` and `Picture-Height` give the page's full upright size, and
    `Picture-Pages` says how many pages the file has.
    """
    jpeg, width, height, pages = engine.searcher.render_preview(form.file.file, form.page)
    header_values = {"Picture-Width": width, "Picture-Height": height, "Picture-Pages": pages}
    headers = {name: str(value) for name, value in header_values.items()}
    return Response(jpeg, headers=headers, media_type="image/jpeg")
