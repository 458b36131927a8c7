"""Notes, findings and errors as data: a code, a template and its fields.

A `Message` is a string that reads in the library's terms. The command and the page each have a
`Voice` that words the same message in theirs, so nothing ever parses or patches a sentence.
An error carries its message as its argument. `bad_value` and `bad_type` make the usual ones.

A template is a format string, with these additions:

    {@times}          the argument of that name: `times` in the library, --at in the command
    {name:argument}   a field that holds an argument's name, or an `Argument`
    {name:column}     the same, where the argument stands for its values
    {rows:rows}       a field that holds row positions, which only the library counts from 0
    {times:horizons}  a field that holds ascending horizons, to follow "at"
    {codes:list}      a field that holds values, of which the first few are quoted
    {count:s}         "s", unless the field is 1
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from string import Formatter
from types import MappingProxyType
from typing import Any, ClassVar, Self

SHOWN = 8
_LONGEST = 60
_HORIZONS_LISTED = 4


class Argument(str):
    """One column of an argument that has several, such as `scores['age']`."""

    name: str
    key: str

    def __new__(cls, name: str, key: str) -> Self:
        argument = super().__new__(cls, f"{name}[{key!r}]")
        argument.name, argument.key = name, key
        return argument

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.key)


class Message(str):
    """`code` says what happened, and `fields` hold the particulars."""

    code: str
    template: str
    fields: dict[str, Any]

    def __new__(cls, code: str, template: str, /, **fields: Any) -> Self:
        message = super().__new__(cls, LIBRARY.vformat(template, (), fields))
        message.code, message.template, message.fields = code, template, fields
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str, str], dict[str, Any]]:
        return (self.code, self.template), self.fields


class Voice(Formatter):
    """The library's wording. A subclass overrides terms, and whole `templates` by their code."""

    templates: ClassVar[Mapping[str, str]] = MappingProxyType({})

    def say(self, message: object) -> str:
        """Word a message, or the one that an error or a warning carries."""
        if isinstance(message, BaseException) and len(message.args) == 1:
            message = message.args[0]
        if not isinstance(message, Message):
            return str(message)
        return self.vformat(self.templates.get(message.code, message.template), (), message.fields)

    def argument(self, name: str) -> str:
        return f"`{name}`"

    def column(self, name: str) -> str:
        return self.argument(name)

    def rows(self, rows: Sequence[int]) -> str:
        """`rows` may stop at one more than `SHOWN`."""
        more = ", ..." * (len(rows) > SHOWN)
        listed = ", ".join(map(str, rows[:SHOWN]))
        return f"row{'s' * (len(rows) > 1)} {listed}{more}, counting from 0"

    def horizons(self, times: Sequence[float]) -> str:
        *first, last = (f"{time:g}" for time in times)
        if len(first) >= _HORIZONS_LISTED:
            return f"{len(times):,} horizons from {first[0]} to {last}"
        return f"horizons {', '.join(first)} and {last}" if first else f"horizon {last}"

    def get_value(self, key: int | str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        name = str(key)
        return self.argument(name[1:]) if name.startswith("@") else kwargs[name]

    def format_field(self, value: Any, format_spec: str) -> str:
        match format_spec:
            case "argument" | "column" | "rows" | "horizons":
                return str(getattr(self, format_spec)(value))
            case "list":
                return listing(value)
            case "joined":
                return "; ".join(map(self.say, value))
            case "s":
                return "s" * int(value != 1)
        return format(self.say(value) if isinstance(value, Message) else value, format_spec)


LIBRARY = Voice()


def bad_value(template: str, /, **fields: Any) -> ValueError:
    """An error that needs no code of its own, since no `Voice` gives it another template."""
    return ValueError(Message("refusal", template, **fields))


def bad_type(template: str, /, **fields: Any) -> TypeError:
    return TypeError(Message("refusal", template, **fields))


def joined(notes: Iterable[str]) -> str:
    """Several notes as one, each once. Empty ones are left out."""
    found = tuple(dict.fromkeys(part for note in notes for part in parts(note)))
    if len(found) < 2:
        return found[0] if found else ""
    return Message("several", "{parts:joined}", parts=found)


def parts(note: str) -> tuple[str, ...]:
    """The messages that `joined` made this note from."""
    if isinstance(note, Message) and note.code == "several":
        return tuple(note.fields["parts"])
    return (note,) if note else ()


def by_code(note: str) -> dict[str, Message]:
    return {part.code: part for part in parts(note) if isinstance(part, Message)}


def quoted(value: Any) -> str:
    """A user's value, short enough for a message."""
    long = isinstance(value, str) and len(value) > _LONGEST
    return repr(value[:_LONGEST] + "..." if long else value)


def listing(values: Collection[Any]) -> str:
    more = f" and {len(values) - SHOWN:,} more" if len(values) > SHOWN else ""
    return ", ".join(map(quoted, islice(values, SHOWN))) + more
