"""Regression formulas, checked so that they can run no code."""

import ast

from lirt_bayes.errors import InputError

FUNCTIONS = ("C", "I", "log", "log10", "exp", "center", "scale", "poly", "bs")
_ARITHMETIC = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.operator, ast.USub, ast.Load)


def formula_columns(formula: str, computed: bool = False) -> list[str]:
    """The columns that a formula uses, or only those that it computes with.

    Refuses anything but arithmetic and `FUNCTIONS`.
    """
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        terms = Formula(formula)
    except (FormulaicError, SyntaxError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"Cannot read the formula '{formula}'. {cause}") from None
    if not isinstance(terms, SimpleFormula) or "1" not in map(str, terms):
        raise InputError(
            f"The formula '{formula}' must list only covariates, as in 'age + sex'. The trait is "
            "its left side, and the intercept is always there."
        )
    columns: list[str] = []
    for factor in (factor for term in terms for factor in term.factors):
        if factor.eval_method.value == "lookup" and not computed:
            columns.append(factor.expr)
        elif factor.eval_method.value == "python":
            columns += _names_in(factor.expr)
    return list(dict.fromkeys(columns))


def require_no_idle_power(formula: str) -> None:
    """In a formula age^2 is age crossed with itself, which is age. Users mean its square."""
    from formulaic.parser.algos import tokenize

    tokens = list(tokenize(formula))
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if str(token) in ("^", "**") and str(before) != ")":
            raise InputError(
                f"In the formula '{formula}', {before}{token}{after} would be read as {before} "
                f"alone. For its power, write I({before}**{after})."
            )


def _names_in(expression: str) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(expression, mode="eval")))
    except SyntaxError:
        nodes = [ast.Pass()]
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    known = all(isinstance(name, ast.Name) and name.id in FUNCTIONS for name in called)
    if not known or not all(map(_is_harmless, nodes)):
        raise InputError(
            f"The formula term '{expression}' is not allowed. Use columns, numbers, arithmetic "
            f"and {', '.join(FUNCTIONS)}, or compute the column beforehand."
        )
    return [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]


def _is_harmless(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow | ast.LShift):
        # Powers of bare integers are exact in Python, and can exhaust time and memory.
        return any(isinstance(part, ast.Name) for part in ast.walk(node.left))
    return isinstance(node, (*_ARITHMETIC, ast.Name, ast.Call, ast.keyword))
