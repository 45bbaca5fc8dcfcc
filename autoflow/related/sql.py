"""Writes the features of a model as one DuckDB query. Users' names and values stay quoted text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from autoflow.related import sql_cells
from autoflow.related.batches import DIGITS, NEGLIGIBLE, NEGLIGIBLE_TREND
from autoflow.related.feature_set import RelatedFeatures
from autoflow.related.features import Age, Aggregate
from autoflow.related.links import MAIN, owner_of, path_to
from autoflow.related.sql_cells import cell, identifier
from autoflow.related.times import SECONDS_IN_A_DAY

# No table's name has a comma, so these and the names of the query's parts are free.
_NUMBERED, _ROW = '"main, numbered"', '"main, row"'


def to_sql(made: RelatedFeatures | None) -> str:
    """The query gives the columns of `main` and then the features, in the order of its rows."""
    if made is None or not made.features:
        return f"SELECT * FROM {MAIN}"
    return _Query(made).text()


class _Query:
    def __init__(self, made: RelatedFeatures) -> None:
        self._made, self._links = made, made.needed_links
        self._parts: list[str] = []

    def text(self) -> str:
        self._add(
            _NUMBERED, f"SELECT *, row_number() OVER () AS {_ROW} FROM {MAIN}", "MATERIALIZED "
        )
        joins = [f"FROM {_NUMBERED} AS {identifier(MAIN)}", *self._lookup_joins(MAIN)]
        source, results = "\n".join(joins), dict[Aggregate, str]()
        aggregates = [f for f in self._made.features.values() if isinstance(f, Aggregate)]
        for table, features in _by_table(aggregates).items():
            name = self._add_for_main_rows(table, features, source)
            joins.append(f"LEFT JOIN {name} ON {name}.row = {identifier(MAIN)}.{_ROW}")
            results |= {feature: f"{name}.feature_{at}" for at, feature in enumerate(features)}
        columns = [f"{identifier(MAIN)}.* EXCLUDE ({_ROW})"]
        for name, feature in self._made.features.items():
            if isinstance(feature, Aggregate):
                value = f"printf('%.{DIGITS - 1}e', {results[feature]}::DOUBLE)::DOUBLE"
            elif isinstance(feature, Age):
                time = self._made.readers[feature.column.table].dates[feature.column.label]
                date = sql_cells.time(feature.column.table, time)
                value = f"({self._cutoff} - {date}) / {SECONDS_IN_A_DAY}"
            else:
                value = cell(*feature)
            columns.append(f"{value} AS {identifier(name)}")
        last = _select(columns, *joins, f"ORDER BY {identifier(MAIN)}.{_ROW}")
        return "WITH " + ",\n".join(self._parts) + "\n" + last

    def _add_for_main_rows(self, table: str, features: Sequence[Aggregate], source: str) -> str:
        """Add the parts that aggregate `table` for each main row, and return the last's name."""
        path = path_to(table, self._links)
        path = path[next(at for at, step in enumerate(path) if not self._links[step].is_lookup) :]
        keys = self._keys(path[0], of_parent=True)
        has_time = self._links[table].time is not None
        owners = identifier(f"{table}, main rows")
        columns = [f"{identifier(MAIN)}.{_ROW} AS row", *_numbered("key", keys)]
        self._add(
            owners, _select([*columns, f"{self._cutoff if has_time else 0} AS cutoff"], source)
        )
        rows, inputs = self._add_rows(path, features)
        key_names = ", ".join(f"key_{at}" for at in range(len(keys)))
        # Joining would repeat each row of a shared table for all its main rows.
        slides = has_time and table in self._made.shared_tables
        results = [
            self._aggregate(feature, inputs, key_names if slides else None) for feature in features
        ]
        columns = ["row", *_numbered("feature", results)]
        if slides:
            # A main row is sorted just before its cut-off, so that its frame ends there.
            just_before = "nextafter(cutoff::DOUBLE, '-infinity'::DOUBLE)"
            main_rows = f"SELECT *, {just_before} AS time FROM {owners}"
            both = f"{main_rows} UNION ALL BY NAME SELECT * FROM {rows}"
            query = _select(columns, f"FROM ({both})", "QUALIFY row IS NOT NULL")
        else:
            conditions = [f"{owners}.key_{at} = {rows}.key_{at}" for at in range(len(keys))]
            on = " AND ".join(conditions + ["time < cutoff"] * has_time)
            query = _select(
                columns, f"FROM {owners} LEFT JOIN {rows} ON {on}", "GROUP BY row, cutoff"
            )
        return self._add(identifier(f"{table}, features"), query)

    def _add_rows(
        self, path: Sequence[str], features: Sequence[Aggregate]
    ) -> tuple[str, dict[object, str]]:
        """Add the rows of the path's last table, read and under the keys of its first.

        Returns the part's name, and its column for each value, category and distinct count.
        """
        table = path[-1]
        joins = [f"FROM {identifier(path[0])}"]
        joins += [f"JOIN {identifier(step)} ON {self._same_key(step)}" for step in path[1:]]
        joins += self._lookup_joins(table)
        inner = [feature.value for feature in features if isinstance(feature.value, Aggregate)]
        inner_results = {}
        for child, aggregates in _by_table(inner).items():
            name = self._add_for_each_key(child, aggregates)
            own_keys = enumerate(self._keys(child, of_parent=True))
            on = " AND ".join(f"{name}.key_{at} = {key}" for at, key in own_keys)
            joins.append(f"LEFT JOIN {name} ON {on}")
            for at, aggregate in enumerate(aggregates):
                result = f"{name}.feature_{at}"
                is_total = aggregate.statistic in ("count", "sum")
                inner_results[aggregate] = f"coalesce({result}, 0)" if is_total else result
        expressions: dict[object, str] = {}
        for feature in features:
            value, category = feature.value, feature.category
            if isinstance(value, Aggregate):
                expressions[value] = f"{inner_results[value]}::DOUBLE"
            elif value is not None and _input_of(feature) != value:
                expressions[_input_of(feature)] = sql_cells.text(cell(*value))
            elif value is not None:
                profile = self._made.readers[value.table].profiles[value.label]
                expressions[value] = sql_cells.number(cell(*value), profile)
            if category is not None:
                codebook = self._made.readers[category.table].categories[category.label]
                is_level = sql_cells.is_level(cell(*category), codebook, feature.level)
                expressions[category, feature.level] = is_level
        keys = self._keys(path[0], of_parent=False)
        columns = [
            *_numbered("key", keys),
            "1.0::DOUBLE AS one",
            *_numbered("input", expressions.values()),
        ]
        needed = list(keys)
        if self._links[table].time:
            times = [
                sql_cells.time(step, time) for step in path if (time := self._links[step].time)
            ]
            columns.append(f"greatest({', '.join(times)}) AS time")
            needed += times
        where = "WHERE " + " AND ".join(f"{expression} IS NOT NULL" for expression in needed)
        name = self._add(identifier(f"{table}, rows"), _select(columns, *joins, where))
        return name, {key: f"input_{at}" for at, key in enumerate(expressions)}

    def _add_for_each_key(self, table: str, features: Sequence[Aggregate]) -> str:
        """Add the aggregates of a table with no time, which are the same for every main row."""
        rows, inputs = self._add_rows([table], features)
        keys = [f"key_{at}" for at in range(len(self._links[table].keys))]
        results = _numbered("feature", [self._aggregate(f, inputs, None) for f in features])
        query = _select([*keys, *results], f"FROM {rows}", f"GROUP BY {', '.join(keys)}")
        return self._add(identifier(f"{table}, features"), query)

    def _aggregate(
        self, feature: Aggregate, inputs: dict[object, str], partition: str | None
    ) -> str:
        """One feature: grouped, or over a sliding frame within each `partition`."""
        in_window, frame = [], ""
        if partition:
            start = "UNBOUNDED" if feature.window is None else repr(feature.window)
            frame = (
                f" OVER (PARTITION BY {partition} ORDER BY time "
                f"RANGE BETWEEN {start} PRECEDING AND CURRENT ROW)"
            )
        elif feature.window is not None:
            in_window = [f"time >= cutoff - {feature.window!r}"]
        in_level = [] if feature.category is None else [inputs[feature.category, feature.level]]
        value = "one" if feature.value is None else inputs[_input_of(feature)]
        x = _only_if(in_window + in_level, value)
        time = _only_if([f"{x} IS NOT NULL"], "time")
        any_time = _only_if([*in_window, "one IS NOT NULL"], "time")
        unit = SECONDS_IN_A_DAY if self._made.in_dates else 1.0

        def of(function: str, argument: str = x) -> str:
            return f"{function}({argument}){frame}"

        def zero_if_negligible(result: str, size: str, share: float = NEGLIGIBLE) -> str:
            magnitude = of("max", f"abs({x})")
            return f"CASE WHEN abs({size}) <= {share} * {magnitude} THEN 0 ELSE {result} END"

        def age(moment: str) -> str:
            return f"((cutoff - {moment}) / {unit})"

        total = (
            of("count")
            if feature.value is None
            else zero_if_negligible(f"coalesce({of('sum')}, 0)", of("avg"))
        )
        if feature.function:
            return _users_aggregate(feature, x) + frame
        match feature.statistic:
            case "count" | "min" | "max":
                return of(feature.statistic)
            case "sum":
                return total
            case "mean":
                return zero_if_negligible(of("avg"), of("avg"))
            case "std":
                return zero_if_negligible(of("stddev_samp"), of("stddev_samp"))
            case "first" | "last":
                pair = _only_if([f"{x} IS NOT NULL"], f"{{'time': time, 'value': {value}}}")
                return f"({of('min' if feature.statistic == 'first' else 'max', pair)}).value"
            case "trend":
                span = _not_zero(f"{of('max', time)} - {of('min', time)}")
                # Smaller numbers lose fewer digits, but a sliding frame has no one cut-off.
                pairs = f"{x}, time" if partition else f"{x}, time - cutoff"
                slope = f"{of('regr_slope', pairs)} * sign({span})"
                return zero_if_negligible(
                    f"{slope} * {unit}", f"{slope} * {span}", NEGLIGIBLE_TREND
                )
            case "rate":
                return f"{total} / {age(of('min', any_time))}"
            case "share":
                return f"{of('count')} / {_not_zero(of('count', _only_if(in_window, 'one')))}"
            case "distinct":
                return of("count", f"DISTINCT {x}")
            case "distinct times":
                return of("count", f"DISTINCT {time}")
            case "since first":
                return age(of("min", time))
            case "since last":
                return age(of("max", time))
        return f"coalesce({of('max', time)} = {of('max', any_time)}, false)"

    def _lookup_joins(self, owner: str) -> list[str]:
        return [
            f"LEFT JOIN {identifier(name)} ON {self._same_key(name)}"
            for name, link in self._links.items()
            if link.is_lookup and owner_of(name, self._links) == owner
        ]

    def _keys(self, table: str, of_parent: bool) -> list[str]:
        link = self._links[table]
        return [
            sql_cells.key(
                cell(link.parent, key.parent_label) if of_parent else cell(table, key.label),
                key.kind,
            )
            for key in link.keys
        ]

    def _same_key(self, table: str) -> str:
        pairs = zip(self._keys(table, of_parent=False), self._keys(table, of_parent=True))
        return " AND ".join(f"{own} = {parent}" for own, parent in pairs)

    @property
    def _cutoff(self) -> str:
        assert self._made.cutoff is not None
        return sql_cells.time(MAIN, self._made.cutoff)

    def _add(self, name: str, query: str, keyword: str = "") -> str:
        self._parts.append(f"{name} AS {keyword}(\n{query}\n)")
        return name


def _input_of(feature: Aggregate) -> object:
    """A column whose distinct values are counted is read as text, and any other as numbers."""
    is_distinct = feature.statistic == "distinct" and not feature.function
    return ("distinct", feature.value) if is_distinct else feature.value


def _users_aggregate(feature: Aggregate, argument: str) -> str:
    if not feature.sql:
        raise ValueError(
            f"The aggregator {feature.statistic!r} has no SQL form. Give aggregate.custom one, as "
            "in sql='median({})', and fit again."
        )
    return feature.sql.replace("{}", argument)


def _by_table(features: Iterable[Aggregate]) -> dict[str, list[Aggregate]]:
    grouped: dict[str, list[Aggregate]] = {}
    for feature in dict.fromkeys(features):
        grouped.setdefault(feature.table, []).append(feature)
    return grouped


def _not_zero(value: str) -> str:
    # `nullif` and `if` are macros, to which DuckDB 1 cannot pass a window function.
    return f"(CASE WHEN {value} <> 0 THEN {value} END)"


def _only_if(conditions: Sequence[str], value: str) -> str:
    return f"if({' AND '.join(conditions)}, {value}, NULL)" if conditions else value


def _numbered(stem: str, expressions: Iterable[str]) -> list[str]:
    return [f"{expression} AS {stem}_{at}" for at, expression in enumerate(expressions)]


def _select(columns: Sequence[str], *clauses: str) -> str:
    return "\n".join(["SELECT\n  " + ",\n  ".join(columns), *clauses])
