"""Find the references to a global name that no binding in the script shadows."""

from __future__ import annotations

from collections.abc import Iterator

from .javascript import TOP_LEVEL, TokenList

_DECLARATIONS = ("const", "let", "var")
_MAX_PATTERN_DEPTH = 16


def find_global_references(tokens: TokenList, name: str) -> Iterator[int]:
    """The index of each `name` token that no declaration, parameter or assignment shadows, in source order."""
    references = [index for index, text in enumerate(tokens.texts) if text == name]
    resolver = _ScopeResolver(tokens)
    scopes: list[range] = []
    for reference in references:
        # A reference inside the last scope changes nothing, and skipping it keeps the time linear.
        if not (scopes and reference < scopes[-1].stop) and (scope := resolver.find_binding_scope(reference)):
            scopes.append(scope)
    scopes.sort(key=lambda scope: scope.start, reverse=True)
    shadowed_until = 0
    for reference in references:
        while scopes and scopes[-1].start <= reference:
            shadowed_until = max(shadowed_until, scopes.pop().stop)
        if reference >= shadowed_until:
            yield reference


class _ScopeResolver:
    """Each `find` method returns the token range in which a binding applies, or None if the code binds nothing."""

    def __init__(self, tokens: TokenList) -> None:
        self._tokens = tokens
        self._list_scopes: dict[int, range | None] = {}  # by opening bracket, which may contain many references

    def find_binding_scope(self, index: int) -> range | None:
        tokens = self._tokens
        keyword = index - 2 if tokens[index - 1] == "*" and tokens[index - 2] == "function" else index - 1
        if tokens.get_keyword(keyword) in ("function", "class"):
            return self._find_definition_scope(keyword, index)
        previous, following = tokens[index - 1], tokens[index + 1]
        if previous == ".":
            return None
        if following == "=>":
            return range(index, tokens.find_body_end(index + 2))
        if previous in ("import", "as"):
            return self._find_block_scope(TOP_LEVEL)
        if following == "(" and previous not in _DECLARATIONS:
            return None
        return self._find_target_scope(index, depth=0)

    def _find_definition_scope(self, keyword: int, name: int) -> range:
        tokens = self._tokens
        if not tokens.is_expression_start(keyword - 1 if tokens[keyword - 1] == "async" else keyword):
            return self._find_block_scope(tokens.parents[name])
        # The name of a function or class expression is visible only inside it.
        return range(name, tokens.find_body_end(tokens.skip_group(name + 1) if tokens[name + 1] == "(" else name + 1))

    def _find_target_scope(self, index: int, depth: int) -> range | None:
        """`index` is a name, or the opening bracket of a destructuring pattern that contains the name."""
        tokens = self._tokens
        parent, previous, following = tokens.parents[index], tokens[index - 1], tokens[tokens.skip_group(index)]
        if tokens.get_keyword(index - 1) in _DECLARATIONS:
            return self._find_function_scope(parent) if previous == "var" else self._find_block_scope(parent)
        if previous == "import":
            return self._find_block_scope(TOP_LEVEL)
        is_item = previous in ("(", "[", "{", ",", ":", "...") and following in (")", "]", "}", ",", "=")
        if is_item and parent in tokens.partners and depth < _MAX_PATTERN_DEPTH:
            if parent not in self._list_scopes:
                self._list_scopes[parent] = self._find_list_scope(parent, depth)
            if self._list_scopes[parent]:
                return self._list_scopes[parent]
        if following == "=":  # `const a = 1, name = 2`, or an assignment that replaces the global
            is_subscript = tokens[index] == "[" and tokens.is_after_value(index)
            is_class_field = tokens[parent - 1] == "class" or tokens[parent - 2] in ("class", "extends")
            return None if is_subscript or is_class_field else self._find_block_scope(parent)
        is_declarator = previous == "," and (following == ";" or (following == "," and parent == TOP_LEVEL))
        return self._find_block_scope(parent) if is_declarator and depth == 0 else None  # `let a, name;`

    def _find_list_scope(self, opener: int, depth: int) -> range | None:
        """The scope of the comma-separated items in the bracket at `opener`."""
        tokens, end = self._tokens, self._tokens.skip_group(opener)
        if tokens[opener] != "(":
            return self._find_target_scope(opener, depth + 1)
        if tokens[end] == "=>":
            return range(opener, tokens.find_body_end(end + 1))
        if tokens[end] == "{" and not tokens.is_control_head(opener):
            return range(opener, tokens.find_body_end(end))
        return None

    def _find_block_scope(self, opener: int) -> range:
        tokens = self._tokens
        if opener == TOP_LEVEL:
            return range(len(tokens.texts))
        is_loop_head, end = tokens[opener] == "(" and tokens.is_control_head(opener), tokens.skip_group(opener)
        return range(opener, tokens.find_body_end(end) if is_loop_head else end)

    def _find_function_scope(self, opener: int) -> range:
        """The nearest enclosing function, which is the scope of a `var`."""
        while opener != TOP_LEVEL and not self._is_function_body(opener):
            opener = self._tokens.parents[opener]
        return self._find_block_scope(opener)

    def _is_function_body(self, opener: int) -> bool:
        tokens = self._tokens
        if tokens[opener - 1] != ")":
            return tokens[opener - 1] == "=>"
        head = tokens.partners.get(opener - 1, 0)
        return not tokens.is_control_head(head) and tokens.get_keyword(head - 1) != "catch"
