"""What a user's SQL is made of: the other tables' columns that it names, and its conditions."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from apriori_db.databases.user_sql import tokens_of

_QUOTES = '"`['


@dataclass(frozen=True)
class Reference:
    """A TABLE.COLUMN, and where it stands in the SQL."""

    table: str
    column: str
    start: int
    end: int


@dataclass
class _Scope:
    """A subquery, or the whole expression. Any name in a subquery may be that of a table."""

    outer: "_Scope | None" = None
    names: set[str] = field(default_factory=set)

    def hides(self, name: str) -> bool:
        return self.outer is not None and (name.casefold() in self.names or self.outer.hides(name))


def references_in(sql: str) -> list[Reference]:
    """Find each dotted name, but for those that a subquery around it has a table or alias for."""
    tokens = tokens_of(sql)
    words = [*(token[0] for token in tokens), ""]
    scopes, parts, found = [_Scope()], [], []
    for place, token in enumerate(tokens):
        word, following = words[place : place + 2]
        if word == "(":
            is_query = following.lower() in ("select", "with", "from")
            scopes.append(_Scope(scopes[-1]) if is_query else scopes[-1])
        elif word == ")":
            scopes.pop()
        elif word[0] in _QUOTES or word.isidentifier():
            parts.append(token)
        if parts and "." not in (word, following):
            *table, last = (_unquoted(part[0]) for part in parts)
            if not table or words[place - 2 * len(table) - 1].lower() in ("from", "join", ","):
                scopes[-1].names.add(last.casefold())
            if table and following != "(":
                reference = Reference(".".join(table), last, parts[0].start(), token.end())
                found.append((reference, scopes[-1]))
            parts = []
    return [each for each, scope in found if not scope.hides(each.table.rpartition(".")[2])]


def conditions_in(sql: str) -> Iterator[str]:
    """Cut a condition at its outermost ANDs, where that is sure to keep its meaning."""
    depth, start, outermost = 0, 0, []
    for token in tokens_of(sql):
        depth += (token[0] in ("(", "[")) - (token[0] in (")", "]"))
        if not depth:
            outermost.append((token[0].lower(), token))
    if not any(word in ("or", "case") for word, _ in outermost):
        awaited = 0
        for word, token in outermost:
            if word == "and" and not awaited:
                yield sql[start : token.start()]
                start = token.end()
            elif word in ("and", "between"):
                awaited += 1 if word == "between" else -1
    yield sql[start:]


def _unquoted(name: str) -> str:
    return name[1:-1].replace(name[-1] * 2, name[-1]) if name[0] in _QUOTES else name
