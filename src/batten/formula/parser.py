"""Tokens to a tree, by precedence climbing with the precedences of R's `?Syntax`."""

import math

from batten.errors import BattenError
from batten.formula.deparse import Value, call_label
from batten.formula.expr import Call, Constant, Expr, Name
from batten.formula.tokens import Token, error_at, tokenize, unquoted

MAX_DEPTH = 50

COMPARISON, POWER = 4, 10
BINARY = {
    **dict.fromkeys(["|", "||"], 1),
    **dict.fromkeys(["&", "&&"], 2),
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], COMPARISON),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/"], 6),
    **dict.fromkeys(["%in%", "%%", "%/%"], 7),
    ":": 8,
    "^": POWER,
}
UNARY = {"!": 3, "+": 9, "-": 9}
LITERALS: dict[str, Value] = {
    **dict.fromkeys(["TRUE", "True"], True),
    **dict.fromkeys(["FALSE", "False"], False),
    **dict.fromkeys(["NULL", "None"], None),
    **dict.fromkeys(["NA", "NaN"], math.nan),
    "Inf": math.inf,
}
# A keyword in these only names an element, so their arguments keep the order that they were written in.
SEQUENCES = frozenset({"c", "cbind", "list"})


def expression_tree(text: str) -> Expr:
    parser = Parser(text)
    tree = parser.expression()
    parser.expect("")
    return tree


def formula_trees(text: str) -> tuple[Expr | None, Expr]:
    """The two sides of the `~`, of which the left may be absent."""
    parser = Parser(text)
    left = None if parser.next.text == "~" else parser.expression()
    parser.expect("~")
    right = parser.expression()
    parser.expect("")
    return left, right


class Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = tokenize(text)[::-1]
        self.nesting = 0
        self.heights: dict[int, int] = {}  # Of each Call, by its id.

    @property
    def next(self) -> Token:
        return self.tokens[-1]

    def accept(self, symbol: str) -> bool:
        found = self.next.text == symbol
        if found:
            self.tokens.pop()
        return found

    def expect(self, symbol: str) -> None:
        """Step over `symbol`, where the empty one is the end of the text."""
        if self.accept(symbol):
            return
        token = self.next
        if token.kind == "end":
            problem = f"A `{symbol}` is missing." + (" Write `response ~ terms`." if symbol == "~" else "")
        elif token.kind != "symbol":
            problem = (
                f"An operator or a comma is missing before `{token.text[:40]}`. "
                "A name that has a space, or starts with a digit, goes in backticks."
            )
        elif token.text == "=":
            problem = "Unexpected `=`. Write `~` after the response, and `==` to compare."
        else:
            problem = f"Unexpected `{token.text}`." + (f" A `{symbol}` is missing." if symbol else "")
        raise error_at(self.text, token.position, problem)

    def expression(self, floor: int = 0) -> Expr:
        """Read for as long as the operators bind more tightly than `floor`."""
        self.nesting += 1
        if self.nesting > MAX_DEPTH:
            raise self.too_deep(self.next.position)
        left = self.operand()
        while (level := BINARY.get(self.next.text, 0)) > floor:
            position, operands, operators = self.next.position, [left], list[str]()
            while BINARY.get(self.next.text) == level:
                if operators and level == COMPARISON:
                    problem = "Comparisons do not chain. Write `a < x & x < b`."
                    raise error_at(self.text, self.next.position, problem)
                operators.append(self.tokens.pop().text)
                operands.append(self.expression(level - 1 if level == POWER else level))
            left = self.operation(operators, operands, position)
        self.nesting -= 1
        return left

    def operand(self) -> Expr:
        token = self.tokens.pop()
        kind, text, position = token
        if kind == "number":
            digits = text.removesuffix("L")
            number = float(int(digits, 16) if "x" in digits.lower() else digits)
            return Constant(number, f"{number:.15g}" if text.endswith("L") else "", position)
        if kind == "string":
            return Constant(unquoted(token), position=position)
        if kind == "name" and text in LITERALS:
            return Constant(LITERALS[text], "NaN" if text == "NaN" else "", position)
        if kind == "name" and self.accept("("):
            return self.call(text, ")", position)
        if kind in ("name", "quoted"):
            return Name(unquoted(token), position)
        if text == "[":
            return self.call("c", "]", position)
        if text in UNARY:
            return self.operation([text], [self.expression(UNARY[text])], position)
        if text == "(":
            inner = self.expression()
            self.expect(")")
            return self.operation(["("], [inner], position)
        place = "at the end" if kind == "end" else f"before `{text}`"
        raise error_at(self.text, position, f"A name, a number or a call is missing {place}.")

    def call(self, written: str, closing: str, position: int) -> Call:
        function = written.rpartition("::")[2]
        arguments: dict[str | int, Expr] = {}  # By keyword, or else by place.
        while not self.accept(closing):
            if arguments and not self.accept(","):
                self.expect(closing)
            key: str | int = len(arguments)
            if self.next.kind in ("name", "quoted", "string") and self.tokens[-2].text == "=":
                keyword, _ = self.tokens.pop(), self.tokens.pop()
                key = unquoted(keyword) or key
                if key in arguments:
                    raise error_at(self.text, keyword.position, f"`{key}` is given twice.")
            arguments[key] = self.expression()
        pairs = [(key if isinstance(key, str) else "", each) for key, each in arguments.items()]
        label = call_label(written, [(keyword, each.label) for keyword, each in pairs])
        if function in SEQUENCES and any(keyword for keyword, _ in pairs):
            return self.measured(Call(function, (), tuple(pairs), (), label, position))
        args = tuple(each for keyword, each in pairs if not keyword)
        keywords = tuple(pair for pair in pairs if pair[0])
        return self.measured(Call(function, args, keywords, (), label, position))

    def operation(self, operators: list[str], operands: list[Expr], position: int) -> Call:
        return self.measured(Call(operators[0], tuple(operands), (), tuple(operators), "", position))

    def measured(self, call: Call) -> Call:
        """Bound the tree's height, so that everything downstream may recurse."""
        height = 1 + max((self.heights.get(id(each), 0) for _, each in call.arguments), default=0)
        if height > MAX_DEPTH:
            raise self.too_deep(call.position)
        self.heights[id(call)] = height
        return call

    def too_deep(self, position: int) -> BattenError:
        problem = f"This is nested more than {MAX_DEPTH} deep. Compute part of it as a column of the data."
        return error_at(self.text, position, problem)
