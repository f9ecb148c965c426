"""Divides a filter between DataFusion, which can skip data, and pyarrow, whose meaning it has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from . import _arrow, _fletch

Term: TypeAlias = tuple[str, str, Any]
Predicate: TypeAlias = "str | pc.Expression | Sequence[Term] | Sequence[Sequence[Term]]"

_COMPARISONS = ("=", "==", "!=", "<", "<=", ">", ">=")
_AS_OFFSETS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


@dataclass
class Filter:
    """What `Session.scan` takes.

    Attributes:
        sql: A predicate in SQL.
        terms: Alternatives, of which each needs all its terms to hold.
        mask: Says which of the rows that are left to keep. Its batch has `mask_columns`, at least.
    """

    sql: str | None = None
    terms: list[list[Term]] = field(default_factory=list)
    mask: Callable[[_fletch.Exported], pa.BooleanArray] | None = None
    mask_columns: list[int] = field(default_factory=list)


def translate(predicate: "Predicate | None", schema: pa.Schema, origin: str) -> Filter:
    if predicate is None or isinstance(predicate, str):
        return Filter(sql=predicate)
    if isinstance(predicate, pc.Expression):
        return _masked(predicate, schema, origin, [])

    alternatives = _alternatives(predicate)
    pushed = [[_push(term, schema, origin) for term in terms] for terms in alternatives]
    # Nothing negates a term, so leaving one out only lets more rows through to the mask.
    terms = [[term for term in terms if term] for terms in pushed]
    # To SQL, NaN is greater than any number, and to pyarrow it is not.
    if all(term and not pa.types.is_floating(term[2].type) for terms in pushed for term in terms):
        return Filter(terms=terms)
    import pyarrow.parquet as pq

    return _masked(pq.filters_to_expression(alternatives), schema, origin, terms)


def columns_of(predicate: Predicate, schema: pa.Schema) -> list[int]:
    """The columns that a predicate uses, and perhaps some more.

    An expression does not list its columns, so this goes by its text.
    """
    if not isinstance(predicate, str | pc.Expression):
        names = {term[0] for terms in _alternatives(predicate) for term in terms}
        return [at for at, name in enumerate(schema.names) if name in names]
    text = str(predicate).lower().replace('"', "").replace("`", "")
    names_in_text = (name.lower().replace('"', "").replace("`", "") for name in schema.names)
    return [at for at, name in enumerate(names_in_text) if name in text or "fieldpath(" in text]


def _alternatives(predicate: object) -> list[list[Term]]:
    def is_term(term: object) -> bool:
        return isinstance(term, list | tuple) and len(term) == 3 and isinstance(term[0], str)

    def are_terms(terms: object) -> bool:
        return isinstance(terms, list | tuple) and bool(terms) and all(map(is_term, terms))

    if isinstance(predicate, list | tuple):
        alternatives = [predicate] if are_terms(predicate) else predicate
        if alternatives and all(map(are_terms, alternatives)):
            return [list(terms) for terms in alternatives]
    raise TypeError(
        "filter must be SQL, a pyarrow.compute.Expression, or a list of "
        f"(column, operator, value), not {predicate!r}"
    )


def _push(term: Term, schema: pa.Schema, origin: str) -> Term | None:
    """The term with its values in the column's type, if that is sure to lose no row."""
    name, operator, value = term
    kind = schema.field(_arrow.position(schema, name, origin)).type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if operator in _COMPARISONS and (_compares_alike(kind) or kind in (pa.float32(), pa.float64())):
        values = [value]
    elif operator in ("in", "not in") and _compares_alike(kind):
        values = list(value) if isinstance(value, list | tuple | set | frozenset | range) else []
    else:
        return None
    try:
        array = pa.array(values, kind)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return None
    is_exact = values and not array.null_count and array.to_pylist() == values
    return (name, operator, array) if is_exact else None


def _compares_alike(kind: pa.DataType) -> bool:
    types = pa.types
    tests = (types.is_integer, types.is_boolean, types.is_date32, types.is_timestamp)
    others = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), *_AS_OFFSETS)
    return any(test(kind) for test in tests) or types.is_decimal128(kind) or kind in others


def _masked(
    expression: pc.Expression, schema: pa.Schema, origin: str, terms: list[list[Term]]
) -> Filter:
    from pyarrow import acero

    columns = columns_of(expression, schema)
    names = [schema.field(column).name for column in columns]

    def mask(batch: _fletch.Exported | pa.RecordBatch) -> pa.BooleanArray:
        table = pa.Table.from_batches([pa.record_batch(batch).select(names)])
        # Most of pyarrow's functions lack kernels for views.
        for at, kind in enumerate(table.schema.types):
            if kind in (pa.string_view(), pa.binary_view()):
                table = table.set_column(at, names[at], table[at].cast(_AS_OFFSETS[kind]))
        steps = [
            acero.Declaration("table_source", acero.TableSourceNodeOptions(table)),
            acero.Declaration("project", acero.ProjectNodeOptions([expression])),
        ]
        return (
            acero.Declaration.from_sequence(steps).to_table(use_threads=False)[0].combine_chunks()
        )

    empty = _arrow.project(schema, columns).empty_table()
    try:
        kind = mask(pa.record_batch([array.combine_chunks() for array in empty], empty.schema)).type
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise ValueError(f"{origin}: filter {expression}: {error}") from None
    if not pa.types.is_boolean(kind):
        raise TypeError(f"{origin}: filter {expression} gives {kind}, not booleans")
    return Filter(terms=terms, mask=mask, mask_columns=columns)
