"""The Jinja templates of templates/generated/."""

from collections.abc import Callable
from functools import cache

lazy import jinja2

from maestro_gen.support.cache import load_entry, save_entry
from maestro_gen.support.formats.markdown import escape_table_cell, escape_text, format_code, format_link
from maestro_gen.support.layout import BUNDLE_DIRECTORY


@cache
def create_environment(**filters: Callable[..., str]) -> jinja2.Environment:
    class UserBytecodeCache(jinja2.BytecodeCache):
        def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
            bucket.bytecode_from_string(load_entry("templates", bucket.key, jinja2.__version__) or b"")

        def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
            save_entry("templates", bucket.key, bucket.bytecode_to_string(), jinja2.__version__)

    environment = jinja2.Environment(
        bytecode_cache=UserBytecodeCache(),
        loader=jinja2.FileSystemLoader(f"{BUNDLE_DIRECTORY}/templates/generated"),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(filters)
    return environment


def render_template(template: str, /, **values: object) -> str:
    environment = create_environment(literal=escape_text, code=format_code, cell=escape_table_cell, link=format_link)
    return environment.get_template(template).render(values)
