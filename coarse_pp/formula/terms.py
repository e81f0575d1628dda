"""The algebra of a formula's right side, such as ``a * b`` for ``a + b + a:b``.

formulaic's parser has the same rules, but it expands powers and products without a bound.
"""

from collections import deque
from collections.abc import Iterable
from itertools import chain

from coarse_pp.errors import DataError
from coarse_pp.formula import limits
from coarse_pp.formula.syntax import Expression, Token, bracket_step, parse_expression

type Term = tuple[Expression, ...]
# Keyed by their sets of factors, since a:b is b:a. The intercept has no factors.
type _Terms = dict[frozenset[Expression], Term]

_END = Token("end", "the end")


def term_label(term: Term) -> str:
    """Name a term as a formula spells it, such as ``age:sex``."""
    return ":".join(factor.label for factor in term)


def parse_terms(tokens: list[Token], unused_columns: list[str]) -> list[Term]:
    """Expand a right side into terms, ordered by degree. A dot stands for the unused columns."""
    parser = _Parser(tokens, unused_columns)
    terms = parser.sum(is_outermost=True)
    parser.expect(_END.text)
    return sorted(terms.values(), key=len)


def _collect(terms: Iterable[Term]) -> _Terms:
    found: _Terms = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
        limits.refuse_over(len(found), limits.TERMS, "terms")
        limits.refuse_over(len(term), limits.FACTORS_IN_A_TERM, "factors in one term")
    return found


class _Parser:
    """Recursive descent, with a method for each level of precedence."""

    def __init__(self, tokens: list[Token], unused_columns: list[str]) -> None:
        self.tokens = deque([*tokens, _END])
        self.unused_columns = unused_columns
        self.products = 0

    def take(self, *texts: str) -> str | None:
        return self.tokens.popleft().text if self.tokens[0].text in texts else None

    def expect(self, text: str) -> None:
        if not self.take(text):
            raise self.unexpected()

    def unexpected(self) -> DataError:
        token = self.tokens[0]
        if token.text == "|":
            return DataError(
                "Add a group term to the formula's right side in brackets, as in x + (1 | g)."
            )
        if token == _END:
            return DataError("The formula ends where a term is needed. For no predictors, use ~ 1.")
        return DataError(
            f"The formula has an unexpected {token.text!r}. Join terms with +, put arithmetic "
            "inside I(...), and put a column's name in `backticks` if it has spaces or symbols."
        )

    def sum(self, is_outermost: bool = False) -> _Terms:
        terms = _collect([()] if is_outermost else [])
        sign = self.take("+", "-") or "+"
        while sign:
            adds = sign == "+"
            while sign := self.take("+", "-") or "":
                adds ^= sign == "-"
            if self.take("0"):
                operand, adds = _collect([()]), not adds
            else:
                operand = self.product()
            if adds:
                terms |= {key: term for key, term in operand.items() if key not in terms}
                limits.refuse_over(len(terms), limits.TERMS, "terms")
            else:
                if not is_outermost and frozenset() in operand and not self.has_bar():
                    raise DataError("Write the formula's 0 or - 1 outside any brackets.")
                if all(operand) and operand and not operand.keys() & terms.keys():
                    label = term_label(next(iter(operand.values())))
                    raise DataError(
                        f"The formula removes {label}, which is not among the terms before it. "
                        "For a difference, write I(a - b)."
                    )
                for key in operand:
                    terms.pop(key, None)
            sign = self.take("+", "-") or ""
        return terms

    def has_bar(self) -> bool:
        return Token("symbol", "|") in self.tokens

    def product(self) -> _Terms:
        terms = self.interaction()
        while operator := self.take("*", "/", "%in%"):
            other = self.interaction()
            if operator == "*":
                more = chain(other.values(), self.cross(terms, other).values())
            else:
                terms, nested = (terms, other) if operator == "/" else (other, terms)
                parents = _collect([tuple(dict.fromkeys(chain(*terms.values())))])
                more = chain(self.cross(parents, nested).values())
            terms = _collect(chain(terms.values(), more))
        return terms

    def interaction(self) -> _Terms:
        terms = self.power()
        while self.take(":"):
            terms = self.cross(terms, self.power())
        return terms

    def power(self) -> _Terms:
        terms = base = self.atom()
        if self.take("**", "^"):
            kind, text = self.tokens.popleft()
            if kind != "number" or not text.isdigit() or float(text) < 1:
                raise DataError("A power of terms must be a whole number from 1. Try I(x ** 0.5).")
            if len(base) == 1 and float(text) > 1:
                raise DataError(
                    f"A power of one term is that term again. For arithmetic, use I(x ** {text})."
                )
            for _ in range(int(min(float(text), len(base))) - 1):
                terms = self.cross(terms, base)
        return terms

    def cross(self, left: _Terms, right: _Terms) -> _Terms:
        self.products += len(left) * len(right)
        limits.refuse_over(self.products, limits.PRODUCTS_OF_TERMS, "products of terms to expand")
        return _collect(tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())

    def atom(self) -> _Terms:
        if self.take("("):
            terms = self.sum()
            self.expect(")")
            return terms
        if self.take("1"):
            return _collect([()])
        if self.take("."):
            self.products += len(self.unused_columns)
            limits.refuse_over(self.products, limits.PRODUCTS_OF_TERMS, "terms to expand")
            return _collect((Expression.for_column(name),) for name in self.unused_columns)
        if self.tokens[0].text == "{":
            tokens = self.bracketed()[1:-1]
        elif self.tokens[0].kind in ("name", "quoted"):
            tokens = [self.tokens.popleft()]
            if self.tokens[0].text == "(":
                tokens += self.bracketed()
        else:
            raise self.unexpected()
        return _collect([(parse_expression(tokens),)])

    def bracketed(self) -> list[Token]:
        tokens = [self.tokens.popleft()]
        depth = 1
        while depth:
            tokens.append(self.tokens.popleft())
            depth += bracket_step(tokens[-1])
        return tokens
