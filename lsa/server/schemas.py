"""Parameter types with their limits, and response models. They generate both servers' schemas."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_TOP = 100
MAX_RANK = 10_000
MAX_BODY_BYTES = 1_000_000

type FieldValue = bool | int | float | str | datetime | date

QueryText = Annotated[
    str,
    Field(max_length=2_000, description='Words, an "exact phrase", -excluded words and prefix*.'),
]
DocumentId = Annotated[str, Field(max_length=4_096, description="A document's exact id.")]
Top = Annotated[int, Field(ge=1, le=MAX_TOP, description="The maximum number of results.")]
Mode = Annotated[
    Literal["blend", "latent", "keyword"],
    Field(description="Rank by meaning (latent), by shared words (keyword), or by both (blend)."),
]
Conditions = Annotated[
    tuple[Annotated[str, Field(max_length=1_000)], ...],
    Field(
        max_length=16,
        description="Conditions on fields, such as year>=2020. All must hold, "
        "but several = on one field are alternatives.",
    ),
]
MinScore = Annotated[
    float | None, Field(allow_inf_nan=False, description="The lowest score to return.")
]
SectionName = Annotated[
    str | None,
    Field(max_length=1_000, description="A hit's anchor or location. Default: the whole text."),
]
TextOffset = Annotated[
    int, Field(ge=0, description="Where to continue reading: the previous `next_offset`.")
]


class _Request(BaseModel):
    # An unknown parameter, such as a misspelled filter, must not be ignored.
    model_config = ConfigDict(extra="forbid")


class SearchRequest(_Request):
    query: QueryText
    top: Top = 10
    offset: int = Field(default=0, ge=0, le=MAX_RANK, description="The number of hits to skip.")
    mode: Mode = "blend"
    where: Conditions = ()
    min_score: MinScore = None
    plain: bool = Field(default=False, description="Treat quotes, - and * as plain text.")


class SimilarRequest(_Request):
    id: DocumentId
    top: Top = 10
    mode: Mode = "blend"
    where: Conditions = ()
    min_score: MinScore = None
    distinct: bool = Field(default=False, description="Group near copies under `copies`.")


class ListRequest(_Request):
    top: Top = 10
    offset: int = Field(default=0, ge=0, description="The number of documents to skip.")
    where: Conditions = ()


class CompareItem(_Request):
    """Either an indexed document's `id` or a `text`."""

    id: DocumentId | None = None
    text: str | None = Field(None, max_length=MAX_BODY_BYTES)

    @model_validator(mode="after")
    def check_one_field(self) -> CompareItem:
        if (self.id is None) == (self.text is None):
            raise ValueError('give either "id" or "text"')
        return self


class CompareRequest(_Request):
    rows: list[CompareItem] = Field(min_length=1, max_length=MAX_TOP)
    columns: list[CompareItem] | None = Field(
        None, min_length=1, max_length=MAX_TOP, description="Default: the rows."
    )
    mode: Mode = "blend"


class HitResult(BaseModel):
    """The fields of `lsa.Hit`. `highlights` are (start, end) code point offsets in `snippet`."""

    rank: int
    id: str
    score: float
    title: str
    path: str | None
    location: str
    anchor: str
    snippet: str
    highlights: list[tuple[int, int]]
    passage: str
    metadata: dict[str, FieldValue]


class SearchResponse(BaseModel):
    """One page of hits. `notices` report corrected and unknown words."""

    hits: list[HitResult]
    has_more: bool
    notices: list[str]


class SimilarHit(HitResult):
    copies: list[str] = []


class SimilarResponse(BaseModel):
    """The nearest documents. With `distinct`, `copies` has the near copies of the document."""

    hits: list[SimilarHit]
    copies: list[str] = []


class CompareResponse(BaseModel):
    """`scores[i][j]` is the cosine similarity of row i and column j."""

    scores: list[list[float]]


class DocumentResponse(BaseModel):
    """A part of a document's text. `next_offset` is null at the end of the document or section."""

    id: str
    title: str
    path: str | None
    metadata: dict[str, FieldValue]
    text: str
    next_offset: int | None


class DocumentSummary(BaseModel):
    id: str
    title: str


class ListResponse(BaseModel):
    documents: list[DocumentSummary]
    total: int


class InfoResponse(BaseModel):
    """The index's size. `fields` maps each field that `where` can use to its type."""

    documents: int
    terms: int
    components: int
    languages: list[str]
    fields: dict[str, str]


class ErrorResponse(BaseModel):
    detail: str
