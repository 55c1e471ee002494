"""Split a shell script into simple commands, without running or expanding anything."""

from __future__ import annotations

from .words import HOME, PWD, UNKNOWN, quote_wildcards, unquote_wildcards

_MAX_DEPTH = 24
_WORD_ENDS = frozenset(" \t\n;&|<>()")
_NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
_RESERVED = {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac"}
_REDIRECTIONS = ("<<<", "<<-", "&>>", "<<", ">>", ">|", ">&", "<&", "<>", "&>", "<", ">")
_SEPARATORS = (";;&", ";;", ";&", "&&", "||", "|&", ";", "&", "|", "\n", ")")
_VARIABLES = {"PWD": PWD, "HOME": HOME}
_C_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}


class ShellCommand:
    """A simple command. Its words are in the form that words.py describes."""

    def __init__(self, piped_from: ShellCommand | None = None) -> None:
        self.words: list[str] = []
        self.outputs: list[str] = []  # the targets of its output redirections
        self.inputs: list[str] = []  # the sources of its input redirections
        self.in_background = False
        self.stdin = ""  # its here-document or here-string
        self.subshells: list[list[ShellCommand]] = []  # its groups and substitutions
        self.piped_from = piped_from
        self.is_forked = piped_from is not None  # in a pipeline or the background, where `cd` has no effect

    def get_stdin_text(self) -> str:
        """Return the command's standard input if the script has it as literal text, or else ""."""
        source = self.piped_from
        if self.stdin or not source:
            return self.stdin
        if source.words[:1] == ["echo"]:
            return " ".join(source.words[1:])
        return source.stdin if source.words == ["cat"] else ""


def parse_script(script: str, depth: int = 0) -> list[ShellCommand]:
    """List the commands of `script` in order, without the keywords of `if`, loops and `case`."""
    return _ScriptParser(script, depth).read_commands()


class _ScriptParser:
    def __init__(self, text: str, depth: int) -> None:
        self._text, self._offset, self._depth = text, 0, depth
        self._command = ShellCommand()
        self._heredocs: list[tuple[ShellCommand, str, str]] = []  # those whose bodies begin on the next line

    def read_commands(self) -> list[ShellCommand]:
        """Read up to an unmatched `)` or the end."""
        outer = self._command
        command = self._command = ShellCommand()
        commands = [command]
        self._increase_depth()
        while self._skip_blanks():
            if self._read_redirection():
                continue
            separator = self._consume_token(*_SEPARATORS)
            if not separator:
                self._read_argument()
                continue
            if separator == ")":
                break
            if separator == "\n":
                self._read_heredocs()
                if not (command.words or command.outputs or command.subshells):
                    continue  # a pipeline continues after a line break
            command.in_background = separator == "&"
            command.is_forked |= separator in ("|", "|&", "&")
            command = self._command = ShellCommand(command if separator in ("|", "|&") else None)
            commands.append(command)
            if separator in (";;", ";&", ";;&"):
                self._skip_until(")", "esac")
        self._depth -= 1
        self._command = outer
        return commands

    def _read_argument(self) -> None:
        words = self._command.words
        if self._consume_token("(("):
            self._skip_arithmetic()
        elif self._consume_token("("):
            words.clear()  # they were a function's name, or `time`
            self._command.subshells.append(self.read_commands())
        else:
            word = self._read_word()
            if word.isdigit() and self._text.startswith(("<", ">"), self._offset):
                return  # a file descriptor
            if word == "[[" and words in ([], ["time"]):
                self._skip_until("]]")
            elif word == "in" and len(words) == 2 and words[0] == "case":
                words.clear()
                self._skip_until(")", "esac")
            elif word == "{" and words[:1] in (["function"], ["time"]):
                words.clear()
            elif words or word not in _RESERVED:
                words.append(word)

    def _read_redirection(self) -> bool:
        if self._text.startswith(("<(", ">("), self._offset):
            return False
        operator = self._consume_token(*_REDIRECTIONS)
        if not operator:
            return False
        self._skip_blanks()
        start = self._offset
        word = self._read_word()
        if operator == "<<<":
            self._command.stdin = word
        elif operator in ("<<", "<<-"):
            self._heredocs.append((self._command, operator, self._text[start : self._offset]))
        elif operator == "<":
            self._command.inputs.append(word)
        elif ">" in operator and not (operator == ">&" and (word == "-" or word.rstrip("-").isdigit())):
            self._command.outputs.append(word)
        return True

    def _read_heredocs(self) -> None:
        text = self._text
        pending, self._heredocs = self._heredocs, []
        for command, operator, raw_delimiter in pending:
            delimiter = raw_delimiter.replace("'", "").replace('"', "").replace("\\", "")
            lines = []
            while self._offset < len(text):
                line = self._read_until("\n")
                line = line.lstrip("\t") if operator == "<<-" else line
                if line == delimiter:
                    break
                lines.append(line + "\n")
            if delimiter != raw_delimiter:
                command.stdin = quote_wildcards("".join(lines))
            else:
                body = _ScriptParser("".join(lines), self._depth)
                body._command = command
                command.stdin = body._read_interpolated("")

    def _read_word(self) -> str:
        text, start = self._text, self._offset
        parts = []
        while self._offset < len(text):
            char = text[self._offset]
            if char in _WORD_ENDS:
                if self._consume_token("<(", ">("):
                    self._command.subshells.append(self.read_commands())
                elif char == "(" and self._offset > start and text[self._offset - 1] in "=?*+@":
                    self._skip_list()  # an array or an extended glob
                else:
                    break
                parts.append(UNKNOWN)
                continue
            self._offset += 1
            if char == "'":
                parts.append(quote_wildcards(self._read_until("'")))
            elif char == '"':
                parts.append(self._read_interpolated('"'))
            elif char == "\\":
                parts.append(quote_wildcards(self._read_char().replace("\n", "")))
            elif char == "$" and self._consume_token("'"):
                parts.append(self._read_c_string())
            elif char in "$`":
                parts.append(self._read_expansion(char))
            else:
                parts.append(char)
        return "".join(parts)

    def _read_interpolated(self, terminator: str) -> str:
        """Read the inside of double quotes, of `${...}` or of a here-document."""
        parts = []
        self._increase_depth()
        while (char := self._read_char()) not in (terminator, ""):
            if char == "\\":
                escaped = self._read_char()
                parts.append("" if escaped == "\n" else escaped if escaped in "$`\\" + terminator else char + escaped)
            elif char in "$`":
                parts.append(self._read_expansion(char))
            elif char == '"' and terminator == "}":
                self._read_interpolated('"')
            elif char == "'" and terminator == "}":
                self._read_until("'")
            else:
                parts.append(char)
        self._depth -= 1
        return quote_wildcards("".join(parts))

    def _read_c_string(self) -> str:
        parts = []
        while (char := self._read_char()) not in ("'", ""):
            parts.append(_C_ESCAPES.get(self._read_char(), UNKNOWN) if char == "\\" else char)
        return quote_wildcards("".join(parts))

    def _read_expansion(self, sigil: str) -> str:
        if sigil == "`":
            parts = []
            while (char := self._read_char()) not in ("`", ""):
                parts.append((self._consume_token("`", "$", "\\") or char) if char == "\\" else char)
            return self._evaluate_substitution(parse_script("".join(parts), self._depth))
        if self._consume_token("(("):
            self._skip_arithmetic()
            return UNKNOWN
        if self._consume_token("["):
            self._read_until("]")  # the old syntax for arithmetic
            return UNKNOWN
        if self._consume_token("("):
            return self._evaluate_substitution(self.read_commands())
        if self._consume_token("{"):
            return _VARIABLES.get(self._read_interpolated("}"), UNKNOWN)
        if self._consume_token(*"@*#?$!-"):
            return UNKNOWN
        start = self._offset
        while self._text[self._offset : self._offset + 1] in _NAME_CHARACTERS:
            self._offset += 1
        return _VARIABLES.get(self._text[start : self._offset], UNKNOWN) if self._offset > start else "$"

    def _evaluate_substitution(self, commands: list[ShellCommand]) -> str:
        """Return the output of `commands` for `$(pwd)` and `$(cat <<EOF)`, and UNKNOWN for any other."""
        self._command.subshells.append(commands)
        first = commands[0]
        if first.outputs or any(command.words or command.subshells for command in commands[1:]):
            return UNKNOWN
        if first.words == ["cat"] and first.stdin:
            return quote_wildcards(unquote_wildcards(first.stdin).rstrip("\n"))
        return PWD if first.words == ["pwd"] else UNKNOWN

    def _skip_until(self, *terminators: str) -> None:
        """Skip words up to one of `terminators`. They are no command, and `>` among them is no redirection."""
        while self._skip_blanks():
            token = self._read_char() if self._text[self._offset] in _WORD_ENDS else self._read_word()
            if token in terminators:
                return
            if token == "\n":
                self._read_heredocs()

    def _skip_list(self) -> None:
        self._increase_depth()
        self._skip_until(")")
        self._depth -= 1

    def _skip_arithmetic(self) -> None:
        unclosed = 2
        while unclosed and (char := self._read_char()):
            unclosed += (char == "(") - (char == ")")
            if char in "$`":
                self._increase_depth()
                self._read_expansion(char)
                self._depth -= 1

    def _skip_blanks(self) -> bool:
        """Skip spaces and a comment, and return whether any text remains."""
        while self._consume_token(" ", "\t", "\\\n"):
            pass
        if self._text.startswith("#", self._offset):
            self._offset = self._find_offset("\n")
        return self._offset < len(self._text)

    def _increase_depth(self) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            self._offset = len(self._text)  # no realistic script nests this deep, so skip the rest

    def _consume_token(self, *choices: str) -> str:
        """Consume and return the first of `choices` that comes next, or ""."""
        if not self._text.startswith(choices, self._offset):
            return ""
        choice = next(choice for choice in choices if self._text.startswith(choice, self._offset))
        self._offset += len(choice)
        return choice

    def _read_char(self) -> str:
        char = self._text[self._offset : self._offset + 1]
        self._offset += len(char)
        return char

    def _read_until(self, terminator: str) -> str:
        start, end = self._offset, self._find_offset(terminator)
        self._offset = min(end + 1, len(self._text))
        return self._text[start:end]

    def _find_offset(self, char: str) -> int:
        index = self._text.find(char, self._offset)
        return len(self._text) if index < 0 else index
